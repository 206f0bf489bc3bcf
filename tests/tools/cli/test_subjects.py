"""A count is of a whole run of the command, or it says why not. These run for real, with software events."""

import os
import signal
import subprocess
import sys

import pytest
from built import needs_cpu_events, needs_perf
from harness import PMUKIT, environment, run, run_json, wait_until

pytestmark = needs_perf
BURN = f"{sys.executable} -c 'bytearray(100 << 20)'"


def faults(*arguments, **options):
    result = run_json("stat", "-e", "page-faults", *arguments, **options)
    return result["totals"][0], " ".join(result["notes"]), result


@needs_cpu_events
@pytest.mark.parametrize("command", [f"exec taskset -c 1 {BURN}", f"taskset -c 1 {BURN}; true"])
def test_a_command_that_leaves_its_cpus_has_no_count(command):
    total, notes, result = faults("-C", 0, "--", "sh", "-c", command, status=4)
    assert (total["value"], total["status"]) == (None, "subject-lost")
    assert "ran elsewhere" in notes and "cpu_time" not in result


@needs_cpu_events
def test_a_command_may_move_among_its_cpus():
    assert faults("-C", "0-1", "--", "sh", "-c", f"taskset -c 1 {BURN}")[0]["status"] == "ok"


@pytest.mark.parametrize("child", [BURN, "sleep 1"])
def test_a_child_that_outlives_the_command_is_noticed(child):
    total, notes, _ = faults("--", "sh", "-c", f"{child} >/dev/null 2>&1 &", status=4)
    assert total["value"] is None and "still running" in notes


def test_children_that_are_waited_for_are_counted():
    assert faults("--", "sh", "-c", f"{BURN} & {BURN} & wait")[0]["value"] > 100


def test_a_command_that_was_paused_has_no_count():
    total, notes, _ = faults("--", "sh", "-c", "(sleep 0.1; kill -CONT $$) & kill -STOP $$; wait; sleep 0.1", status=4)
    assert total["status"] == "subject-lost" and "paused" in notes


def test_the_status_is_true_where_sigchld_is_ignored():
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    assert faults("--", "false", status=1, preexec_fn=ignore)[2]["exit_status"] == 1
    shown = run("stat", "-e", "page-faults", "--", "grep", "SigIgn", "/proc/self/status", preexec_fn=ignore).stdout
    assert int(shown.split()[1], 16) >> signal.SIGCHLD - 1 & 1


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_repeat_that_fails_stays_out_of_the_mean(tmp_path, failing):
    script = f"echo >>runs; [ $(wc -l <runs) = {failing} ] && exit 7; exec {BURN}"
    whole = faults("--", "sh", "-c", script.replace(f"= {failing}", "= 0"), cwd=tmp_path)[0]["value"]
    (tmp_path / "runs").unlink()
    total, notes, result = faults("--repeat", 3, "--", "sh", "-c", script, cwd=tmp_path, status=7)
    assert total["value"] == pytest.approx(whole, rel=0.15)
    assert result["repeats"] == 2 and "1 of 3 repeats" in notes


def test_a_program_that_always_fails_alike_is_measured():
    total, _, result = faults("--repeat", 3, "--", "false", status=1)
    assert total["status"] == "ok" and result["repeats"] == 3


def test_running_processes_are_counted_with_all_their_threads(tmp_path):
    program = """import mmap, os, threading, time
def touch():
    while not os.path.exists('go'): time.sleep(0.01)
    pages = mmap.mmap(-1, 5000 * 4096)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    pages[::4096] = b'x' * 5000
for _ in range(3): threading.Thread(target=touch).start()
print(flush=True)"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        command = [PMUKIT, "stat", "-e", "page-faults", "-p", str(running.pid), "--format", "csv"]
        with subprocess.Popen([*command, "--trace", tmp_path / "trace"],
                              stdout=subprocess.PIPE, text=True, env=environment()) as counting:
            wait_until(lambda: (tmp_path / "trace").exists() and (tmp_path / "trace").read_text().count("enable") == 4)
            (tmp_path / "go").touch()
            total = counting.communicate(timeout=60)[0].splitlines()[-1].split(",")
    assert total[:2] == ["page-faults", "total"] and 15000 <= int(total[2]) < 16000


def test_a_process_that_does_not_exist_is_bad_input():
    assert "no running process" in run("stat", "-e", "page-faults", "-p", 2**22 + 1, status=2).stderr
    assert "-p cannot go with" in run("stat", "-e", "page-faults", "-p", os.getpid(), "-C", 0, status=2).stderr
