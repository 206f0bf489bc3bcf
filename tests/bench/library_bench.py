"""Times the C++ and Python interfaces. The events are software events, so no figure here is that of rdpmc."""

import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from built import PYTHON_PATH, compile_program
from harness import PMUKIT
from profile_bench import synthetic

HERE = Path(__file__).parent


def pairs(program, kind, count, under=()):
    """The best of three; nothing if the peer is not installed."""
    outputs = [subprocess.check_output([*under, program, kind, str(count)], text=True).split() for _ in range(3)]
    return min(float(output[0]) for output in outputs) if outputs[0] else None


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def cpp_rows(program, by_hand):
    counted = [PMUKIT, "stat", "--regions", "-e", "page-faults:u", "-o", "/dev/null", "--"]
    yield "1 M regions, not counted", "likwid markers", pairs(program, "likwid", 10**8), pairs(program, "region", 10**8)
    yield "1 M regions, counted", "perf ioctl and read", by_hand, pairs(program, "region", 200_000, counted)
    yield "1 M EventCounter start and stop", "perf ioctl and read", by_hand, pairs(program, "counter", 200_000)


def python_rows(by_hand):
    sys.path.insert(0, str(PYTHON_PATH))
    import pandas
    import pmukit

    counter = pmukit.count("page-faults:u")
    fastest = min(timeit.repeat("start(); stop()", number=200_000, repeat=3,
                                globals={"start": counter.start, "stop": counter.stop}))
    yield "1 M start and stop in Python", "perf ioctl and read, in C", by_hand, 5 * fastest

    profile = synthetic(10**7)

    def through_perf():
        script = ["perf", "script", "-i", profile, "-F", "tid,cpu,time,period,addr,weight,ip,phys_addr"]
        with subprocess.Popen(script, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as perf:
            chunks = pandas.read_csv(perf.stdout, sep=r"\s+", header=None, dtype=str, chunksize=10**5)
            assert sum(map(len, chunks)) == 10**7

    ours = seconds(lambda: pmukit.samples(profile))
    theirs = seconds(through_perf) if shutil.which("perf") else None
    yield "10 M samples as NumPy columns", "perf script, read_csv", theirs, ours


def rows():
    """(job, peer, the peer's seconds or None, our seconds)"""
    with tempfile.TemporaryDirectory() as folder:
        program = compile_program(HERE / "library_bench.cc", Path(folder), "-O2")
        by_hand = pairs(program, "ioctl", 200_000)
        return [*cpp_rows(program, by_hand), *python_rows(by_hand)]
