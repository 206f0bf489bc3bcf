"""A machine's device files, served with FUSE from the simulator."""

import os
import signal
import subprocess

import pytest
from harness import BUILD, PMUKIT, accesses, environment, run, wait_until

REGISTERS = [*range(0x186, 0x18A), *range(0xC1, 0xC5), 0x309, 0x38D, 0x38F, 0x3F1, 0x3F6, 0x1A4, 0x1A6, 0x1A7]
WATCHDOG = "proc/sys/kernel/nmi_watchdog"


class Tree:
    def __init__(self, root, run_folder):
        self.root, self.run_folder, self.started = root, run_folder, []

    def rdmsr(self, cpu, address):
        with open(self.root / f"dev/cpu/{cpu}/msr", "rb", buffering=0) as device:
            return int.from_bytes(os.pread(device.fileno(), 8, address), "little")

    def wrmsr(self, cpu, address, value):
        with open(self.root / f"dev/cpu/{cpu}/msr", "wb", buffering=0) as device:
            os.pwrite(device.fileno(), value.to_bytes(8, "little"), address)

    def set(self, path, value):
        (self.root / path).write_text(f"{value}\n")

    def watchdog(self):
        return (self.root / WATCHDOG).read_text().strip()

    def state(self):
        online = (self.root / "sys/devices/system/cpu/online").read_text()
        if online != "0-3\n":
            return {"online": online}
        return {"watchdog": self.watchdog(), **{(c, hex(a)): self.rdmsr(c, a) for c in range(4) for a in REGISTERS}}

    def journals(self):
        return list(self.run_folder.glob("pmukit/*.journal"))

    def kill_after_each_write(self, options, state, least_writes):
        """Kills `stat` after its first write, then after its second, and so on; `state()` must come back each time."""
        before, trace = state(), self.run_folder / "trace"
        arguments = ["stat", "--root", self.root, *options, "--duration", 0.002]
        run(*arguments, "--trace", trace, status=None)
        writes = sum(line[0] == "W" for line in accesses(trace.read_text()))
        assert writes > least_writes
        for write in range(1, writes + 1):
            self.set("kill_after", write)
            run(*arguments, status=-signal.SIGKILL)
            wait_until(lambda: not self.journals())
            assert state() == before, f"after write {write}"

    def counting(self, cpu, *arguments):
        """A run in the background, once it counts on `cpu`."""
        command = [PMUKIT, "stat", "--root", self.root, "-C", str(cpu), "--format", "json", *arguments]
        if "--" not in arguments:
            command += ["--duration", "60"]
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment(),
            start_new_session=True,
        )
        self.started.append(process)
        if any("ldlat=32" in str(word) for word in arguments):  # Its self-check comes first.
            wait_until(lambda: self.rdmsr(cpu, 0x3F6) == 32)
        wait_until(lambda: self.rdmsr(cpu, 0x38F) not in (0, 0x70000000F, 0xF))
        return process


@pytest.fixture
def tree(tmp_path):
    """A Haswell-EP with two cores: CPUs 0 and 2 are siblings, as are 1 and 3."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse is not available")
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the tests on a served tree run commands on CPUs 0 and 1")
    served = Tree(tmp_path / "root", tmp_path / "run")
    served.root.mkdir()
    served.run_folder.mkdir()
    server = subprocess.Popen(
        [BUILD / "tests/serve_tree", "haswell-ep,sockets=1,cores=2", served.root, served.run_folder]
    )
    wait_until(lambda: (served.root / "dev").exists() or server.poll() is not None)
    if server.poll() is not None:
        pytest.skip("FUSE cannot mount here")
    yield served
    for process in served.started:
        process.terminate()
        process.communicate()
    server.terminate()
    server.wait()
