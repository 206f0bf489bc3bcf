"""Boxes through the Linux implementation: MSRs on the served tree, PCI functions and memory in regular files."""

import os
import struct
import subprocess
import sys

import pytest
from built import PYTHON_PATH, needs_module
from harness import environment, run, run_json

BOX_MSRS = [*range(0xE00, 0xE07), *range(0xE08, 0xE0C), *range(0x720, 0x725), 0x703, 0x705]
HOME_AGENT = "sys/bus/pci/devices/0000:7f:12.1"


@pytest.fixture
def files(tree, tmp_path):
    """A root with the served CPUs and one home agent."""
    root = tmp_path / "files"
    for path in ("dev/cpu", "sys/devices", "proc", "run"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(tree.root / path)
    (root / HOME_AGENT).mkdir(parents=True)
    for name, content in {"vendor": b"0x8086\n", "device": b"0x2f30\n", "config": bytes(4096)}.items():
        (root / HOME_AGENT / name).write_bytes(content)
    return root


def put(path, offset, value):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<Q", value), offset)


def hardware(path, control, counter, events):
    """A command that prints a control and then adds to a counter."""
    return [sys.executable, "-c", f"import os, struct; f = os.open({str(path)!r}, os.O_RDWR); "
            f"print(hex(*struct.unpack('<I', os.pread(f, 4, {control})))); "
            f"count, = struct.unpack('<Q', os.pread(f, 8, {counter})); "
            f"os.pwrite(f, struct.pack('<Q', count + {events}), {counter})"]


def test_a_pci_counter_is_joined_from_its_halves(files, tmp_path):
    config = files / HOME_AGENT / "config"
    put(config, 0xA0, 0xFFFF_FFFF_FFF0)
    put(config, 0xD8, 0x1234)
    before = config.read_bytes()
    done = run("stat", "--root", files, "--access", "msr", "-e", "UNC_H_RING_AD_USED.CW", "--format", "csv", "--",
               *hardware(config, 0xD8, 0xA0, 2**32 + 32))
    assert "0x40033e" in done.stderr
    assert f"socket0/ha0,{2**32 + 32},ok" in done.stdout and "socket0/ha1,,absent" in done.stdout
    assert config.read_bytes() == before


def test_a_users_box_in_memory(files, tmp_path):
    memory = files / "dev/mem"
    memory.write_bytes(bytes(0x3000))
    (tmp_path / "uncore").mkdir()
    (tmp_path / "uncore/mine.toml").write_text(
        'models = [0x3f]\n[box.mine]\nlike = "mmio_channel"\naddress = 0x2000\n')
    result = run_json("stat", "--root", files, "--access", "msr", "-e", "uncore_mine/event=0x4/", "--",
                      *hardware(memory, 0x2040, 0x2008, 5 << 32), env={"PMUKIT_CONFIG": tmp_path})
    assert result["totals"][0]["value"] == 5 << 32
    assert not any(memory.read_bytes())


def test_a_kill_after_every_single_write_leaves_the_boxes_as_found(tree):
    for address, value in [(0xE05, 0x40003), (0xE06, 0x1), (0xE01, 0x1234), (0xE0B, 77), (0x724, 0x31B)]:
        tree.wrmsr(0, address, value)
    events = "uncore_cbox_0/event=0x35,umask=0x3,opc=DRd/,uncore_sbox_0/event=0x0/,uncore_ubox/clockticks/"
    tree.kill_after_each_write(["--access", "msr", "-e", events], lambda: [tree.rdmsr(0, at) for at in BOX_MSRS], 25)


def test_a_box_that_another_run_holds_is_refused_with_its_pid(tree):
    first = tree.counting(1, "-e", "r81d0,uncore_cbox/event=0x0/")
    second = run("stat", "--root", tree.root, "-e", "uncore_cbox_1/event=0x37/", "--duration", 0.002, status=3)
    assert f"PID {first.pid}" in second.stderr
    assert run_json("stat", "--root", tree.root, "-e", "uncore_pcu/event=0x0/,power/energy-pkg/", "--duration",
                    0.01)["totals"][1]["value"] > 0


def close_standard_streams():
    for descriptor in range(3):
        os.close(descriptor)


def test_with_standard_streams_closed_no_report_is_written_into_registers(files):
    config = files / HOME_AGENT / "config"
    before = config.read_bytes()
    run("stat", "--root", files, "--access", "msr", "-e", "UNC_H_RING_AD_USED.CW", "-I", 50, "--duration", 0.2,
        status=3, preexec_fn=close_standard_streams)
    assert config.read_bytes() == before


@needs_module
def test_the_library_leaves_closed_standard_streams_closed(files):
    script = f"""import os, pmukit
with pmukit.count('UNC_H_RING_AD_USED.CW,r00c4', root={str(files)!r}, cpus=1, access='msr'):
    taken = [number for number in range(3) if os.path.lexists(f'/proc/self/fd/{{number}}')]
os._exit(40 + len(taken))"""
    done = subprocess.run([sys.executable, "-c", script], env=environment(PYTHONPATH=PYTHON_PATH), timeout=60,
                          preexec_fn=close_standard_streams)
    assert done.returncode == 40
