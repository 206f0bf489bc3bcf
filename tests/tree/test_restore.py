"""Real processes, ended in every way, leave the served machine as they found it."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import SOURCE, run, run_json, wait_until

LATENCY = "cpu/event=0xcd,umask=1,ldlat=32/"


def guardian_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    candidates = children.read_text().split() if children.exists() else filter(str.isdigit, os.listdir("/proc"))
    for pid in candidates:
        try:
            if f"(pmu-guardian) S {process.pid} " in Path(f"/proc/{pid}/stat").read_text():
                return int(pid)
        except OSError:
            pass
    raise AssertionError("there is no guardian")


def kill_with_guardian(tree, *arguments):
    process = tree.counting(1, "-e", LATENCY, *arguments)
    os.kill(guardian_of(process), signal.SIGKILL)
    process.kill()
    process.wait()
    wait_until(lambda: "stale" in run("doctor", "--root", tree.root).stdout)


@pytest.mark.parametrize(
    "watchdog, options",
    [
        (0, ["-C", "0-1", "-e", f"{LATENCY},instructions"]),
        (
            1,
            [
                "-C",
                "1",
                "-e",
                "r81d0,cpu/event=0xb7,umask=1,offcore_rsp=0x10001/,cycles",
                "--isolate",
                "single-thread,no-prefetch",
            ],
        ),
    ],
)
def test_a_kill_after_every_single_write_is_restored(tree, watchdog, options):
    tree.set("proc/sys/kernel/nmi_watchdog", watchdog)
    for address, value in [(0x3F6, 7), (0xC4, 1234), (0x186, 0x1300C0)] + [(0x38F, 0xF)] * (not watchdog):
        tree.wrmsr(1, address, value)
    tree.kill_after_each_write(options, tree.state, 20)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGALRM"])
def test_a_signal_ends_the_command_restores_and_gives_the_counts(tree, name):
    before = tree.state()
    process = tree.counting(1, "-e", "r81d0", "--", "sleep", "60")
    process.send_signal(getattr(signal, name))
    output, _ = process.communicate(timeout=20)
    assert process.returncode == 128 + getattr(signal, name)
    assert tree.state() == before and json.loads(output)["totals"][0]["status"] == "ok"


@pytest.mark.parametrize("name", ["SIGKILL", "SIGABRT"])
def test_the_guardian_outlives_the_process_group(tree, name):
    before = tree.state()
    os.killpg(tree.counting(1, "-e", LATENCY, "--", "sleep", "60").pid, getattr(signal, name))
    wait_until(lambda: not tree.journals())
    assert tree.state() == before


@pytest.mark.parametrize("command", [["restore"], ["stat", "-C", "0", "--duration", "0.01"]])
def test_without_its_guardian_restore_or_the_next_run_does_it(tree, command):
    before = tree.state()
    kill_with_guardian(tree)
    assert tree.state() != before
    done = run(*command, "--root", tree.root)
    assert "left by a run that died" in done.stdout + done.stderr
    assert tree.state() == before and "nothing to restore" in run("restore", "--root", tree.root).stdout


def test_a_journal_from_before_a_reboot_is_discarded(tree):
    kill_with_guardian(tree)
    tree.set("proc/sys/kernel/random/boot_id", "second-boot")
    left = tree.rdmsr(1, 0x3F6)
    assert "before the last reboot" in run("restore", "--root", tree.root).stdout
    assert (tree.rdmsr(1, 0x3F6), tree.journals()) == (left, [])


def test_a_torn_journal_is_used_as_far_as_it_goes(tree):
    before = tree.state()
    kill_with_guardian(tree)
    with open(tree.journals()[0], "a") as journal:
        journal.write('0badc0de register 9 "IA32_PE')
    run("restore", "--root", tree.root)
    assert tree.state() == before


def test_a_journal_that_others_could_write_is_not_trusted(tree):
    kill_with_guardian(tree)
    tree.journals()[0].chmod(0o666)
    assert "not trusted" in run("restore", "--root", tree.root, status=3).stderr
    assert tree.rdmsr(1, 0x3F6) == 32


def test_a_restore_that_fails_stays_in_the_journal(tree):
    before = tree.state()
    process = tree.counting(1, "-e", "r81d0")
    tree.set("sys/module/msr/parameters/allow_writes", "off")
    process.terminate()
    assert "could not be undone" in process.communicate()[1] and process.returncode == 4
    run("restore", "--root", tree.root, status=3)
    tree.set("sys/module/msr/parameters/allow_writes", "on")
    run("restore", "--root", tree.root)
    assert tree.state() == before and not tree.journals()


def test_a_register_that_someone_has_taken_since_is_left_to_them(tree):
    kill_with_guardian(tree)
    tree.wrmsr(1, 0x189, 0x432724)
    assert "left to them" in run("restore", "--root", tree.root).stdout
    assert [tree.rdmsr(1, address) for address in (0x189, 0x3F1, 0x3F6)] == [0x432724, 0, 0]


def test_two_runs_share_a_machine_and_the_last_restores_the_watchdog(tree):
    before = tree.state()
    first, second = tree.counting(0, "-e", "r0151"), tree.counting(1, "-e", "r0151")
    for access in ("auto", "perf"):
        refused = run("stat", "--root", tree.root, "-C", "1", "--access", access, "--duration", 0.01, status=3)
        assert f"PID {second.pid}" in refused.stderr
    first.terminate()
    assert json.loads(first.communicate()[0])["totals"][0]["status"] == "ok"
    assert tree.watchdog() == "0"
    second.kill()
    wait_until(lambda: not tree.journals())
    assert tree.state() == before


def test_locks_follow_a_registers_scope(tree):
    holder = tree.counting(1, "-e", "r0151", "--isolate", "no-prefetch")
    assert f"PID {holder.pid}" in run("msr", "write", "0x1a4=0", "--root", tree.root, "-C", 3, status=3).stderr
    assert run_json("msr", "write", "0x1a4=0", "--root", tree.root, "-C", 2)["registers"][0]["status"] == "ok"


def test_a_cpu_that_another_run_holds_is_not_taken_offline(tree):
    holder = tree.counting(3, "-e", "r0151")
    done = run("isolate", "--root", tree.root, "--isolate", "single-thread", "-C", 1, "--", "true", status=3)
    assert f"PID {holder.pid}" in done.stderr


def test_a_closed_pipe_restores_and_lets_the_command_save_its_work(tree, tmp_path):
    before = tree.state()
    script = f"trap 'touch {tmp_path}/saved; exit' TERM PIPE; while :; do sleep 0.02; done"
    process = tree.counting(1, "-I", "100", "--", "sh", "-c", script)
    process.stdout.close()
    process.stdout = None
    assert process.wait(timeout=20) != 0 and tree.state() == before
    wait_until((tmp_path / "saved").exists)


def test_a_journal_of_0_1_1_is_restored(tree):
    before = tree.state()
    tree.set("proc/sys/kernel/nmi_watchdog", 0)
    tree.set("sys/devices/system/cpu/cpu3/online", 0)
    for address, value in {0x186: 0x4300C4, 0x38D: 0x3, 0x38F: 0x100000001, 0x1A4: 0xF}.items():
        tree.wrmsr(1, address, value)
    (tree.run_folder / "pmukit").mkdir(0o755)
    shutil.copy(SOURCE / "tests/release/0.1.1/stored/killed.journal", tree.run_folder / "pmukit")
    run("restore", "--root", tree.root)
    assert tree.state() == before and not tree.journals()
