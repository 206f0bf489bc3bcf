"""Times `report` and `record` beside perf on the same input, and checks that both give the same results.

Run it by itself as: python3 tests/bench/profile_bench.py build/pmukit [SAMPLES]
The peer is $PMUKIT_BENCH_PERF, or perf. A fair one is built with LLVM: others ask an outside addr2line for each line.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Sequence, Union

HERE = Path(__file__).resolve().parent
PMUKIT = Path(os.environ.get("PMUKIT_BUILD", HERE.parents[1] / "build")).resolve() / "pmukit"
FOLDER = Path(tempfile.gettempdir()) / "pmukit-bench"
PERF = os.environ.get("PMUKIT_BENCH_PERF", "perf")
REPEATS = 5
# No look-ups on debuginfod servers, and nothing from or into either tool's cache of binaries.
ENVIRONMENT = {**os.environ, "DEBUGINFOD_URLS": "", "PERF_CONFIG": "/dev/null", "HOME": "/nonexistent",
               "XDG_CACHE_HOME": "/nonexistent", "PMUKIT_CACHE_SIZE": "0"}
Word = Union[str, int, Path]


class Row(NamedTuple):
    job: str
    peer: str
    peer_seconds: float
    seconds: float
    peak_mib: float


class Run(NamedTuple):
    seconds: float
    peak_mib: float


def timed(command: Sequence[Word], output: Path = Path(os.devnull), repeats: int = 1) -> Run:
    """The fastest of some runs."""
    runs = []
    for _ in range(repeats):
        with open(output, "wb") as out, tempfile.NamedTemporaryFile("r") as memory:
            start = time.perf_counter()
            # A child of this process would be charged with our own memory, up to its exec.
            subprocess.run(["/usr/bin/time", "-f", "%M", "-o", memory.name, *map(str, command)], stdout=out,
                           stderr=subprocess.DEVNULL, env=ENVIRONMENT, check=True)
            runs.append(Run(time.perf_counter() - start, int(memory.read()) / 1024))
    return min(runs)


def large_binary() -> Path:
    """A program of real size with debug information: $PMUKIT_BENCH_BINARY, or the C library with its debug package."""
    maps = Path("/proc/self/maps").read_text()
    return Path(os.environ.get("PMUKIT_BENCH_BINARY") or re.findall(r"/\S+/libc\.so\.6", maps)[0])


def synthetic(samples: int) -> Path:
    FOLDER.mkdir(exist_ok=True)
    binary = large_binary()
    path = FOLDER / f"{binary.name}-{samples}.data"
    if not path.exists() or path.stat().st_mtime < binary.stat().st_ctime:
        part = path.with_suffix(".part")
        timed([sys.executable, HERE / "make-mem-profile", binary, "-n", samples, "-o", part])
        part.rename(path)
    timed(["cat", path])  # Neither tool waits for the disk.
    return path


def our_counts(path: Path, name: Callable[[str], str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            counts[name(row["key"])] += int(row["samples"])
    return counts


def perf_counts(path: Path, name: Callable[[str], str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for samples, key in re.findall(r"^ *(\d+) *\x01(?:\[.\] )?(.*?) *$", path.read_text(errors="replace"), re.M):
        counts[name(key)] += int(samples)
    return counts


def expect_same(job: str, ours: Counter[str], theirs: Counter[str]) -> None:
    differing = sum((ours - theirs).values())
    if not ours or ours != theirs:
        raise AssertionError(f"{job}: {differing} of {ours.total()} samples differ from perf's {theirs.total()}: "
                             f"{(ours - theirs).most_common(3)} against {(theirs - ours).most_common(3)}")


def plain_name(name: str) -> str:
    """Without the file that tells a static function from its namesakes."""
    return re.sub(r" \(\S+\)$", "", name)


def source_name(name: str) -> str:
    starts = {"Local RAM": "local DRAM", "RAM": "local DRAM", "Remote RAM": "remote DRAM",
              "Remote Remote RAM": "remote DRAM", "Remote": "remote cache",
              "L1": "L1", "LFB": "LFB", "L2": "L2", "L3": "L3"}
    return next((ours for start, ours in starts.items() if name.startswith(start)), name)


def line_number(name: str) -> str:
    """Without the file: perf asks addr2line, which for DWARF 5 may name the file that includes the right one."""
    found = re.search(r":([1-9]\d*)$", name)
    return found[1] if found else ""


def compare_report(pmukit: Path, job: str, path: Path, ours: str, theirs: str,
                   name: Callable[[str], str] = plain_name, memory: bool = False, repeats: int = REPEATS) -> Row:
    """Both print all their rows."""
    output = FOLDER / "output"
    own = timed([pmukit, "report", path, "--by", ours, "--top", 0, "--format", "csv"], output, repeats)
    counts = our_counts(output, name)
    peer = timed([PERF, "report", "-f", "-i", path, "--stdio", "-q", "-t", "\x01", "-F", f"sample,{theirs}",
                  "--sort", theirs, *(["--mem-mode"] if memory else [])], output, repeats)
    expect_same(job, counts, perf_counts(output, name))
    return Row(job, "perf report", peer.seconds, *own)


def digest(samples: Iterable[tuple[int, ...]]) -> tuple[int, int]:
    """Their number, and a sum that does not depend on their order."""
    count = total = 0
    for sample in samples:
        count, total = count + 1, total + hash(sample)
    return count, total


def compare_text(pmukit: Path, path: Path, small: Path, job: str) -> Row:
    """The text goes nowhere while it is timed; it is compared on a smaller file."""
    def commands(file: Path) -> tuple[list[Word], list[Word]]:
        return ([pmukit, "report", file, "--samples"],
                [PERF, "script", "-f", "-i", file, "--ns", "-F",
                 "event,time,pid,tid,cpu,period,ip,sym,dso,addr,phys_addr,weight,data_src"])

    output = FOLDER / "output"
    timed(commands(small)[0], output)
    with open(output, newline="") as file:
        ours = digest((int(s["tid"]), int(s["time"]), int(s["address"], 16)) for s in csv.DictReader(file))
    timed(commands(small)[1], output)
    fields = re.findall(r"/(\d+) +\[\d+\] +(\d+)\.(\d+): +\d+ \S+ +(\w+)", output.read_text(errors="replace"))
    if ours != digest((int(tid), int(whole + part), int(address, 16)) for tid, whole, part, address in fields):
        raise AssertionError(f"{job}: the samples differ from perf's")
    own, peer = commands(path)
    return Row(job, "perf script", timed(peer).seconds, *timed(own))


def compare_recording(pmukit: Path) -> list[Row]:
    """Start and end; then the program's own running time, at a rate that makes any difference show."""
    data, output = FOLDER / "recorded.data", FOLDER / "output"
    options: list[Word] = ["-e", "cpu-clock", "-F", 20_000, "-o", data, "--"]
    peer: list[Word] = [PERF, "record", "-N", *options]
    own: list[Word] = [pmukit, "record", *options]
    results = [Row("record: start and end", "perf record", timed([*peer, "true"], repeats=REPEATS).seconds,
                   *timed([*own, "true"], repeats=REPEATS))]
    work = ("import time; start = time.perf_counter(); sorted(str(n) for n in range(4_000_000));"
            "print(time.perf_counter() - start)")
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for is_ours in (True, False) * 4:
        timed([*(own if is_ours else peer), sys.executable, "-c", work], output)
        seconds[is_ours].append(float(output.read_text()))
    results.append(Row("record: the program's time at 20 kHz", "perf record", min(seconds[False]), min(seconds[True]),
                       results[0].peak_mib))
    return [*results, compare_report(pmukit, "by library, a real recording", data, "dso", "dso")]


def rows(pmukit: Path = PMUKIT, samples: int = 10_000_000) -> list[Row]:
    """Rows of job, peer, the peer's seconds, our seconds and our peak memory. At full size perf takes some minutes."""
    small, large = synthetic(min(samples, 100_000)), synthetic(samples)
    size = f"{samples:,} samples"
    results = [
        compare_report(pmukit, f"by function, {size}", large, "function", "sym", repeats=1),
        compare_report(pmukit, f"by data source, {size}", large, "source", "mem", source_name, memory=True,
                       repeats=1),
        compare_report(pmukit, f"by cache line, {size}", large, "cacheline", "dcacheline",
                       lambda name: hex(int(name, 16)), memory=True, repeats=1),
        compare_report(pmukit, f"by line, {min(samples, 100_000):,} samples", small, "line", "srcline", line_number),
        compare_text(pmukit, large, small, f"every sample as text, {size}"),
        *compare_recording(pmukit),
    ]
    (FOLDER / "output").unlink()
    return results


if __name__ == "__main__":
    for result in rows(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:])):
        print("{:<44} {:<12} {:8.3f} s  ours {:7.3f} s {:6.0f} MiB".format(*result))
