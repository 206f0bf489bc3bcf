"""Times each job beside its peer in the same run, and prints the ratios.

bench.py [start] [accesses] [growth] [unmatched] [profile] [everyday] [library] [metrics] [workloads] [guest]
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import everyday_bench  # noqa: E402
import guest_bench  # noqa: E402
import library_bench  # noqa: E402
import profile_bench  # noqa: E402
import workload_bench  # noqa: E402
from harness import DATA, PMUKIT, accesses, run, run_json  # noqa: E402

SEVEN_EVENTS = "r81d0,r82d0,r0151,r00c4,cycles,instructions,ref-cycles"


def median_seconds(command):
    with tempfile.NamedTemporaryFile() as report:
        subprocess.run(
            [
                "hyperfine",
                "-N",
                "--warmup",
                "5",
                "--min-runs",
                "30",
                "--max-runs",
                "300",
                "--style",
                "none",
                "--export-json",
                report.name,
                command,
            ],
            check=True,
            stderr=subprocess.DEVNULL,
        )
        return json.load(report)["results"][0]["median"]


def show_ratio(job, peer, peer_seconds, our_seconds, mebibytes=None):
    line = f"{job:<52}{our_seconds * 1000:>10.2f} ms  "
    line += (
        f"{peer:<26}{peer_seconds * 1000:>11.1f} ms{peer_seconds / our_seconds:>8.1f}x" if peer_seconds else " " * 49
    )
    print(line + (f"{mebibytes:>7.0f} MiB" if mebibytes else ""), flush=True)


def start():
    """Whole processes, whose time is mostly their start."""
    lists = f"--perfmon {DATA}/perfmon"
    jobs = [
        ("topology", ["likwid-topology", "lstopo-no-graphics", "lstopo-no-graphics --no-io"]),
        ("stat -e task-clock -- true", ["perf stat -e task-clock -- true"]),
        ("stat -e task-clock --repeat 20 -- true", ["perf stat -e task-clock -r 20 -- true"]),
        ("events list", ["perf list"]),
        ("events encode --model haswell-ep L1D.REPLACEMENT", ["perf list"]),
    ]
    if DATA.exists():
        jobs += [
            (f"events encode --model haswell-ep L1D.REPLACEMENT {lists}", ["perf list"]),
            (f"events encode --model icelake-sp UNC_M2M_RxC_AD_INSERTS {lists}", ["perf list"]),
        ]
    for job, peers in jobs:
        ours = median_seconds(f"{shlex.quote(str(PMUKIT))} {job}")
        for peer in (peer for peer in peers if shutil.which(peer.split()[0])):
            show_ratio(
                job.replace(lists, "(lists)").replace("events ", "").replace("--model ", ""),
                peer.split(" -e")[0],
                median_seconds(peer),
                ours,
            )


def traced(*arguments):
    with tempfile.NamedTemporaryFile("r") as trace:
        run("stat", "--machine", "sim:haswell-ep", "-C", "0-11", "-e", SEVEN_EVENTS, "--trace", trace.name, *arguments)
        return Path(trace.name).read_text()


def register_accesses():
    """Counted in traces of the simulated machine, which makes the same accesses as a real one."""

    def between_start_and_stop(text):
        return text.split("# start\n")[1].split("# stop\n")[0]

    intervals = ["--duration", 1.05, "-I", 100]
    reads = sum(line[0] == "R" for line in accesses(between_start_and_stop(traced(*intervals))))
    print(f"accesses per CPU in one interval of 4 + 3 events: {reads // 10 // 12}")
    batches = between_start_and_stop(traced(*intervals, "--access", "msr-safe")).count("one msr-safe batch")
    print(f"system calls in one interval of 12 CPUs, by msr-safe: {batches // 10}")
    lines = accesses(traced("--duration", 1).split("# start\n")[1])
    windows = [
        [i for i, line in enumerate(lines) if line[:4] == ("W", "msr", str(cpu), 0x38F)][:2] for cpu in range(12)
    ]
    print(f"accesses between the first start and the last stop, 12 CPUs: {windows[-1][1] - windows[0][0] - 1}")


def growth():
    """Each job at a usual size and at ten times that, on the simulator, whose own work is included."""

    def experiment(cells):
        path = Path(folder) / f"cells{cells}.toml"
        path.write_text(f'machine = "sim:haswell-ep"\nworkload = "chase:16K"\nevents = "cycles"\nrepeat = {cells}\n')
        return ["run", path, "-o", path.with_suffix(".csv")]

    boxes = run_json("topology", "--uncore", "--machine", "sim:sapphirerapids")["boxes"]
    types = {box["unit"] for box in boxes if box["status"] != "absent"}
    clocks = [f"uncore_{name}/event=1/" for name in sorted(types) if "free_running" not in name]
    haswell = ["--machine", "sim:haswell-ep", "--format", "csv"]
    jobs = {
        "CPUs, with all boxes": (
            (256, 2048),
            lambda n: [
                "stat",
                "--machine",
                f"sim:sapphirerapids,sockets={n // 128},cores=64",
                "--format",
                "csv",
                "--duration",
                1,
                "-e",
                ",".join(["cycles", "instructions", *clocks]),
            ],
        ),
        "events": (
            (50, 500),
            lambda n: [
                "stat",
                *haswell,
                "-C",
                1,
                "--workload",
                "chase:16K",
                "--duration",
                2,
                "-e",
                ",".join(f"cpu/event=0xc4,cmask={i % 250},inv={i // 250}/" for i in range(n)),
            ],
        ),
        "thresholds": (
            (100, 1000),
            lambda n: ["sweep", *haswell, "--thresholds", f"4..{n + 3}", "--slice", 0.1, "--workload", "mixed"],
        ),
        "intervals": ((8640, 86400), lambda n: ["stat", *haswell, "-C", "0-3", "-I", 1000, "--duration", n]),
        "runs of an experiment": ((1000, 10000), experiment),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (sizes, command) in jobs.items():
            for size in sizes:
                seconds, mebibytes = profile_bench.timed([PMUKIT, *command(size)])
                show_ratio(f"{size} {name}", "", None, seconds, mebibytes)


def unmatched():
    """Jobs that no peer does on a machine without a PMU."""
    small, large = profile_bench.synthetic(10**5), profile_bench.synthetic(10**7)
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "doctor, simulated": ["doctor", "--machine", "sim:skylake-sp"],
            "validate page-faults": ["validate", "-e", "page-faults"],
            "validate every claim, simulated": ["validate", "--machine", "sim:skylake-sp"],
            "scan 4,080 codes, simulated": ["validate", "--machine", "sim:skylake-sp", "--scan",
                                            "event=1..255,umask=0..15"],
        }
        for size, profile in (("100,000", small), ("10 M", large)):
            jobs[f"chart of {size} samples"] = ["report", profile, "--plot", f"{folder}/chart.svg"]
            jobs[f"page of {size} samples"] = ["report", profile, "--html", f"{folder}/page.html"]
        for name, arguments in jobs.items():
            show_ratio(name, "", None, *profile_bench.timed([PMUKIT, *arguments], repeats=3))


def metrics():
    """Whole dry runs, which end after the last write; and other tools' files."""
    lists = f"--perfmon {DATA}/perfmon"
    plan = f"stat {lists} -C 1 --dry-run --machine"
    jobs = {
        "plan 3 levels of top-down, Skylake-SP": f"{plan} sim:skylake-sp --topdown 3",
        "plan 3 levels of top-down, Sapphire Rapids": f"{plan} sim:sapphirerapids --topdown 3",
        "plan all 308 metrics, Sapphire Rapids": f"{plan} sim:sapphirerapids -M all",
        "count them for 10 s, simulated": f"stat {lists} -C 1 --machine sim:sapphirerapids -M all --duration 10",
        "plan likwid's MEM_DP.txt": f"{plan} sim:cascadelake -g {DATA}/likwid-groups/CLX/MEM_DP.txt",
        "encode nanoBench's 1,000 offcore events":
            f"events encode {lists} --model cascadelake @{DATA}/nanobench/cfg_CascadeLakeX_all_offcore.txt",
        "list the claims of Sapphire Rapids": f"validate {lists} --list-claims --model sapphirerapids",
    }
    for job, arguments in jobs.items():
        show_ratio(job, "", None, *profile_bench.timed([PMUKIT, *arguments.split()], repeats=5))


def show_rows(rows):
    for row in rows():
        show_ratio(*row)


JOBS = {
    "start": start,
    "accesses": register_accesses,
    "growth": growth,
    "unmatched": unmatched,
    "profile": lambda: show_rows(profile_bench.rows),
    "everyday": lambda: show_rows(everyday_bench.rows),
    "library": lambda: show_rows(library_bench.rows),
    "metrics": metrics,
    "workloads": workload_bench.workloads,
    "guest": guest_bench.register_accesses,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(JOBS):
        sys.exit(__doc__)
    for name in sys.argv[1:] or JOBS:
        print(f"\n{name}", flush=True)
        JOBS[name]()
