"""Times reports of real recordings of an ordinary program beside perf, on first use, and checks that both agree.

Run it by itself as: python3 tests/bench/everyday_bench.py build/pmukit
"""

import csv
import re
import sys
from collections import Counter
from pathlib import Path

from profile_bench import FOLDER, HERE, PERF, PMUKIT, REPEATS, Row, Word, timed

OUTPUT = FOLDER / "output"


def recording(name: str, *options: Word, seconds: float = 1.5) -> Path:
    """10,000 samples a second, made by perf."""
    FOLDER.mkdir(exist_ok=True)
    program, path = FOLDER / "everyday", FOLDER / f"{name}.data"
    if not program.exists():
        timed(["g++", "-O2", "-g", HERE / "everyday.cc", "-o", program])
    if not path.exists():
        timed([PERF, "record", "-N", "-e", "cpu-clock", "-F", 10_000, "-m", "16M", *options, "-o", path, "--",
               program, seconds])
    return path


def compare(job: str, ours: list[Word], theirs: list[Word]) -> tuple[Row, str, str]:
    """With what each printed."""
    own = timed(ours, OUTPUT, REPEATS)
    our_text = OUTPUT.read_text()
    peer = timed([PERF, *theirs], OUTPUT, REPEATS)
    row = Row(f"{job} (perf: {peer.peak_mib:.0f} MiB)", f"perf {theirs[0]}", peer.seconds, *own)
    return row, our_text, OUTPUT.read_text(errors="replace")


def expect_alike(job: str, ours: Counter[str], theirs: Counter[str]) -> None:
    """The tools choose differently among a few aliases and stubs."""
    if not ours or (ours & theirs).total() < 0.98 * max(ours.total(), theirs.total()):
        raise AssertionError(f"{job}: {(ours - theirs).most_common(3)} against perf's {(theirs - ours).most_common(3)}")


def sum_by(pairs: list[tuple[str, str]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for name, count in pairs:
        sums[name] += int(count)
    return sums


def compare_key(pmukit: Path, path: Path, ours: str, theirs: str) -> Row:
    """C++ names are spelled differently, so rows are compared by their sizes, and lines by their numbers."""
    row, our_text, their_text = compare(
        f"everyday, by {ours}", [pmukit, "report", path, "--by", ours, "--top", 0, "--format", "csv"],
        ["report", "-f", "-i", path, "--stdio", "-q", "-t", "\x01", "-F", f"sample,{theirs}", "--sort", theirs])

    def likeness(name: str, samples: str) -> tuple[str, str]:
        line = re.search(r":([1-9]\d*)$", name)
        return samples if ours == "function" else line[1] if line else "", samples

    their_rows = re.findall(r"^ *(\d+) *\x01(.*?) *$", their_text, re.M)
    # Code with no symbol is one row of ours, and a row for each address of perf's.
    expect_alike(row.job, sum_by([likeness(r["key"], r["samples"]) for r in csv.DictReader(our_text.splitlines())
                                  if ours != "function" or "[unknown]" not in r["key"]]),
                 sum_by([likeness(name, samples) for samples, name in their_rows if "] 0x" not in name]))
    return row


def compare_stacks(pmukit: Path, path: Path) -> Row:
    """Stacks are compared by their depths."""
    row, our_text, their_text = compare(
        f"DWARF stacks, {path.stat().st_size / 1e6:.0f} MB",
        [pmukit, "report", path, "--format", "folded", "--sort", "samples"],
        ["report", "-f", "-i", path, "--stdio", "-q", "--no-children", "--no-inline", "--sort", "sym", "-g",
         "folded,0,caller,count"])
    ours = re.findall(r"^(.*) (\d+)$", our_text, re.M)
    theirs = re.findall(r"^(\d+) (.*)$", their_text, re.M)
    expect_alike(row.job, sum_by([(str(stack.count(";")), count) for stack, count in ours]),
                 sum_by([(str(stack.count(";")), count) for count, stack in theirs]))
    return row


def compare_listing(pmukit: Path, path: Path) -> Row:
    row, our_text, their_text = compare(
        "annotate", [pmukit, "report", path, "--annotate", "count_commonest"],
        ["annotate", "-f", "-i", path, "--stdio", "--show-nr-samples", "-s", "count_commonest"])
    ours = re.findall(r"% +([\d,]+) +0x(\w+) ", our_text)
    theirs = re.findall(r"^ *([1-9]\d*) +: +(\w+):", their_text, re.M)
    expect_alike(row.job, sum_by([(address, count.replace(",", "")) for count, address in ours]),
                 sum_by([(address, count) for count, address in theirs]))
    return row


def allocation_rows(pmukit: Path) -> list[Row]:
    """The program's own time, beside that when it is recorded without --allocations; and the report."""
    program, path = FOLDER / "allocations", FOLDER / "allocations.data"
    timed(["g++", "-O2", "-g", HERE / "allocations.cc", "-o", program])
    found = []
    for objects, passes in [(1000, 2_000_000), (10**6, 0), (10**7, 0)]:
        seconds: dict[str, list[float]] = {"--data": [], "--allocations": []}
        for option in [*seconds] * 5:
            timed([pmukit, "record", "-e", "page-faults", option, "-o", path, "--", program, objects, passes], OUTPUT)
            seconds[option].append(float(OUTPUT.read_text()))
        found += [Row(f"a program with {objects:,} allocations", "not followed", *map(min, seconds.values()), 0),
                  Row("  by allocation", "", 0, *timed([pmukit, "report", path, "--by", "allocation"], repeats=3))]
    path.unlink()
    return found


def rows(pmukit: Path = PMUKIT) -> list[Row]:
    plain, stacks = recording("everyday"), recording("stacks", "--call-graph", "dwarf")
    return [compare_key(pmukit, plain, "function", "sym"), compare_key(pmukit, plain, "line", "srcline"),
            compare_stacks(pmukit, stacks),
            compare_stacks(pmukit, recording("long-stacks", "--call-graph", "dwarf", seconds=12)),
            compare_listing(pmukit, plain), *allocation_rows(pmukit)]


if __name__ == "__main__":
    for result in rows(Path(sys.argv[1]).resolve()):
        print("{:<44} {:<14} {:8.3f} s  ours {:7.3f} s {:6.0f} MiB".format(*result))
