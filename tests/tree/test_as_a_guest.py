"""The library lives in someone else's process, and the program in someone else's pipeline."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest
from built import PYTHON_PATH, needs_module, needs_perf
from harness import PMUKIT, environment, wait_until

PRELUDE = """import fcntl, multiprocessing, os, pmukit, signal, sys, threading, time
def count(): return pmukit.count('r00c4', root=sys.argv[1], cpus=1)
"""


def python(tree, script):
    started = subprocess.Popen([sys.executable, "-c", PRELUDE + script, tree.root], text=True, cwd=tree.run_folder,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(PYTHONPATH=PYTHON_PATH))
    tree.started.append(started)
    return started


def output_of(tree, script):
    started = python(tree, script)
    text = started.communicate(timeout=60)[0]
    assert started.returncode == 0
    tree.started.remove(started)
    return text.split()


@needs_module
def test_exec_inside_a_count_restores_the_machine(tree):
    before = tree.state()
    became_cat = python(tree, """with count():
    if os.fork() == 0: os.read(0, 1); os._exit(0)
    os.execvp('sh', ['sh', '-c', 'echo; exec cat'])""")
    became_cat.stdout.readline()
    wait_until(lambda: not tree.journals())
    assert became_cat.poll() is None and tree.state() == before


@needs_module
def test_a_forked_child_has_no_part_in_the_count(tree):
    seconds, status = output_of(tree, """with count() as counter:
    if os.fork() == 0: sys.exit(3)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    time.sleep(0.5)
print(counter.result.facts['seconds'], status)""")
    assert float(seconds) >= 0.5 and status == "3"


@needs_module
def test_children_die_of_sigterm_so_a_pool_ends(tree):
    assert output_of(tree, """with count():
    with multiprocessing.get_context('fork').Pool(2) as pool: print(sum(pool.map(abs, [-1, -2])), flush=True)
    child = os.fork()
    if child == 0: time.sleep(60)
    os.kill(child, signal.SIGTERM)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))""") == ["3", "-15"]


@needs_module
def test_a_handler_installed_inside_the_block_stays(tree):
    assert output_of(tree, """with count(): signal.signal(signal.SIGTERM, lambda *_: print('handled'))
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.01)""") == ["handled"]


@needs_module
def test_threads_started_inside_do_not_stay_pinned(tree):
    assert output_of(tree, """before = os.sched_getaffinity(0)
with count(): (thread := threading.Thread(target=time.sleep, args=[60], daemon=True)).start()
print(os.sched_getaffinity(thread.native_id) == os.sched_getaffinity(0) == before)""") == ["True"]


@needs_module
def test_the_guardian_holds_none_of_the_callers_locks(tree):
    counting = python(tree, """lock = open('lock', 'w')
fcntl.flock(lock, fcntl.LOCK_EX)
with count():
    lock.close()
    print(flush=True)
    sys.stdin.read()""")
    counting.stdout.readline()
    with open(tree.run_folder / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert tree.journals()


@needs_module
@needs_perf
def test_a_counter_of_one_thread_says_that_it_left_others_out(tree):
    assert output_of(tree, """for others in (0, 1):
    with pmukit.count('page-faults') as counter:
        for _ in range(others): threading.Thread(target=bytearray, args=[1 << 24]).start()
    print(any('only the calling thread' in note for note in counter.result.notes))""") == ["False", "True"]


@pytest.mark.parametrize("ending", ["duration", "signal"])
def test_a_pipe_that_nobody_reads_does_not_hold_the_machine(tree, ending):
    before = tree.state()
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.write(writer, bytes(4096))
    stat = subprocess.Popen([PMUKIT, "stat", "--root", tree.root, "-C", "1", "-e", "r00c4", "-I", "5", "--duration",
                             "1" if ending == "duration" else "600"], stdout=writer, env=environment())
    tree.started.append(stat)
    wait_until(lambda: tree.rdmsr(1, 0x186) == 0x4300C4 or tree.rdmsr(1, 0x189) == 0x4300C4)
    if ending == "signal":
        stat.terminate()
        assert stat.wait(timeout=20) == 128 + signal.SIGTERM
    wait_until(lambda: not tree.journals())
    assert tree.state() == before
    os.close(reader)
    os.close(writer)
