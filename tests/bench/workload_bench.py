"""Holds the workloads' own clocks against other programs: each ratio should be within 10% of 1.

workload_bench.py
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import run_json  # noqa: E402

TRIES = 3
CPU = max(os.sched_getaffinity(0))


def own(workload: str, key: str) -> float:
    return run_json("stat", "-e", "task-clock", "-C", CPU, "--workload", workload, "--duration", 0.5)["workload"][key]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def show(job: str, peer: str, ours: float, theirs: float, unit: str) -> None:
    print(f"{job:<28}{ours:>9.2f} {unit:<6}{peer:<24}{theirs:>9.2f} {unit:<6}{ours / theirs:>6.2f}x", flush=True)


def chases() -> None:
    with tempfile.TemporaryDirectory() as folder:
        output_of("c++", "-O2", Path(__file__).with_name("plain_chase.cc"), "-o", f"{folder}/chase")
        for size, pages in [(16 << 10, "4K"), (128 << 10, "2M"), (4 << 20, "2M"), (512 << 20, "2M"), (512 << 20, "4K")]:
            workload = f"chase:{size >> 10}K,pages={pages}"
            times = [(own(workload, "ns_per_access"),
                      float(output_of("taskset", "-c", CPU, f"{folder}/chase", size, pages)))
                     for _ in range(TRIES)]
            show(workload, "plain_chase.cc", *map(min, zip(*times)), "ns")


def streams() -> None:
    """likwid-bench's clload reads one word of each line, as `stream` does, and its load reads every word."""
    def likwid(kernel: str) -> float:
        text = output_of("likwid-bench", "-t", kernel, "-i", 10, "-w", "N:1GB:1")
        return float(re.findall(r"MByte/s:\s*([\d.]+)", text)[0]) / 1e3

    for kernel in ("clload", "load"):
        rates = [(own("stream:1G", "bytes_per_second") / 1e9, likwid(kernel)) for _ in range(TRIES)]
        show("stream:1G", f"likwid-bench -t {kernel}", *map(max, zip(*rates)), "GB/s")


def workloads() -> None:
    chases()
    if shutil.which("likwid-bench"):
        streams()


if __name__ == "__main__":
    workloads()
