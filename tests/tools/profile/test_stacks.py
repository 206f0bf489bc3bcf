"""Callers from frame pointers, from copies of the stack and from branch records, against perf and known programs."""

import re
from collections import Counter

import pytest
from harness import DATA, needs_data, run, run_json
from profiles import (ADDR, BASE, CALLCHAIN, CPU, DATA_SRC, IP, KERNEL, KERNEL_CONTEXT, PERIOD, TID, TIME, USER_CONTEXT,
                      WEIGHT, Profile, compile_program, counts, folded, needs_perf, needs_sampling, perf, rows,
                      samples, symbols)

STACKS = DATA / "perf-data/stacks"
RING = "4M"  # It holds all samples of the program, however late the recorder comes.
SOURCE = """#include <signal.h>
char pages[100][4096];
int used;
#define KEPT extern "C" [[gnu::noipa]]
KEPT void touch(int count) { while (count-- > 0) *(volatile char*)pages[++used] = 1; }
KEPT void rare() { touch(10); asm(""); }
KEPT void nested(int depth) { depth > 0 ? nested(depth - 1) : touch(30); asm(""); }
KEPT void handler(int) { touch(20); asm(""); }
int main() { used = 0; rare(); nested(2); signal(SIGUSR1, handler); raise(SIGUSR1); return 0; }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("stacks") / "program", SOURCE)


def outline(stacks):
    """Without the names of the C library's functions, among whose aliases the tools choose differently."""
    return {re.sub(r"[^;]*(__|raise|gsignal|unknown)[^;]*", "libc", stack): count for stack, count in stacks.items()}


def perf_stacks(path, *options):
    """Function names, from the outermost inward, for each sample."""
    text = perf("script", "-f", "-i", path, "--no-inline", "--max-stack", 1024, "-F", "ip,sym", *options).decode()
    return [re.findall(r"^\s+\w+ (.*)$", block, re.M)[::-1] for block in text.strip("\n").split("\n\n")]


@needs_sampling
@pytest.mark.parametrize("method, flags", [("fp", ["-O0"]), ("dwarf", []), ("dwarf,16K", ["-static"])])
def test_recorded_stacks_are_the_programs_calls(tmp_path, method, flags):
    program = compile_program(tmp_path / "program", SOURCE, *flags)
    run("record", "-e", "page-faults:u", "--buffer", RING, "--call-graph", method, "--", program, cwd=tmp_path)
    path = tmp_path / "perf.data"
    assert counts(path, "--by", "caller", "--where", "function=touch") == {"nested": 30, "handler": 20, "rare": 10}
    stacks = folded(path, "--where", "function=touch")
    assert [n for stack, n in stacks.items() if stack.endswith(";main;nested;nested;nested;touch")] == [30]
    inclusive = {r["key"]: (r["samples"], r["self"]) for r in rows(path, "--inclusive", "--where", "function=touch")}
    assert (inclusive["nested"], inclusive["touch"]) == ((30, 0), (60, 1))
    if method != "fp":  # Also through the signal's frame, and the C library, which keeps no frame pointers.
        assert inclusive["main"] == inclusive["_start"] == (60, 0)


@needs_sampling
@needs_perf
@pytest.mark.parametrize("method", ["fp", "dwarf"])
def test_stacks_equal_those_of_perf(tmp_path, method):
    program = compile_program(tmp_path / "program", SOURCE, "-fno-omit-frame-pointer")
    path = tmp_path / "perf.data"
    perf("record", "-N", "-m", RING, "-e", "page-faults:u", "-c", 1, "--call-graph", method, "-o", path, "--", program)
    theirs = Counter(";".join(stack) for stack in perf_stacks(path) if stack[-1:] == ["touch"])
    ours = folded(path, "--where", "function=touch")
    assert theirs.total() == 60 and outline(ours) == outline(theirs)


@needs_data
@needs_perf
def test_real_chains_pass_through_the_binaries_that_perf_finds():
    path = STACKS / "perf.data.callgraph-3.8"
    text = perf("script", "-f", "-i", path, "--max-stack", 1024, "-F", "ip,dso").decode()
    theirs = Counter(name.split("/")[-1] for block in text.strip("\n").split("\n\n")
                     for name in set(re.findall(r"\((.*)\)$", block, re.M)))
    ours = counts(path, "--by", "dso", "--inclusive")
    assert len(theirs) > 5 and all(ours[name] == theirs[name] for name in theirs if re.match(r"lib|chrome", name))


@needs_data
@needs_perf
def test_branch_records_give_the_calls_that_perf_lists():
    path = STACKS / "perf.lbr.data"
    functions = symbols(STACKS / "vector_static_gcc_v9.1.0")

    def names_at(address):
        return {name for name, (start, size) in functions.items() if start <= address < start + size}

    listed = perf("script", "-f", "-i", path, "-F", "brstack").decode().splitlines()
    theirs = [[int(call, 16) for call in re.findall(r"(0x\w+)/0x", line)][::-1] for line in listed]
    ours = [sample["stack"].split(";") for sample in samples(path, "--by", "stack", "--binaries", STACKS)]
    pairs = [pair for stack, calls in zip(ours, theirs, strict=True) if "main" in stack for pair in zip(stack, calls)]
    assert len(pairs) > 50 and all(name in names_at(call) for name, call in pairs)
    assert {stack[-1] for stack in ours} == counts(path, "--binaries", STACKS).keys()


@pytest.fixture
def loads(program, tmp_path):
    at = {name: BASE + start for name, (start, _) in symbols(program).items()}
    after_rare = at["rare"] + symbols(program)["rare"][1]
    profile = Profile({"loads": (4, 0x1CD)}, IP | TID | TIME | ADDR | CPU | PERIOD | CALLCHAIN | WEIGHT | DATA_SRC)
    profile.load(program, BASE)
    profile.comm("app")
    # A call that ends its function returns to the next one; and a precise sample's interrupt may come in the kernel.
    profile.sample(at["touch"], weight=10, chain=[USER_CONTEXT, at["touch"] + 1, after_rare, at["main"] + 5])
    profile.sample(at["touch"], weight=300, chain=[KERNEL_CONTEXT, 2**64 - 2**30, USER_CONTEXT, 1, at["main"] + 5])
    profile.sample(2**64 - 2**30, weight=5, mode=KERNEL,
                   chain=[KERNEL_CONTEXT, 2**64 - 2**30, USER_CONTEXT, at["rare"]])
    return profile.write(tmp_path / "loads.data")


def test_folded_stacks_weigh_latency(loads):
    assert folded(loads) == {"main;touch": 300, "main;rare;touch": 10, "rare;[unknown]": 5}
    assert folded(loads, "--sort", "samples", "--by", "command", "--where", "stack=main;*") == {
        "app;main;touch": 1, "app;main;rare;touch": 1}
    assert run("report", loads, loads, "--format", "folded", "--top", 1).stdout == "main;touch 300 300\n"


def test_inclusive_rows_have_the_latencies_of_their_callees(loads):
    report = run_json("report", loads, "--inclusive")
    assert report["events"][0]["weight"] == 315
    assert [(row["key"], row["weight"], row["p50"]) for row in report["rows"]] == [
        ("main", 310, 10), ("touch", 310, 10), ("rare", 15, 5), ("[unknown]", 5, 5)]


@needs_sampling
def test_a_copy_that_is_too_short_is_told(program, tmp_path):
    run("record", "-e", "page-faults:u", "--call-graph", "dwarf,16", "--", program, cwd=tmp_path)
    assert "end before their outermost" in run("report", "--inclusive", cwd=tmp_path).stderr


def test_what_record_asks_of_the_kernel():
    dry = ("record", "--machine", "sim:skylake-sp", "-C", 0, "--dry-run")
    assert "branch_sample_type=0xc801" in run(*dry, "--call-graph", "lbr").stdout
    assert "sample_stack_user=65528" in run(*dry, "--call-graph", "dwarf,64K").stdout
    for options, message in [(["--call-graph", "lbr", "-e", "cpu-clock"], "software events"),
                             (["--call-graph", "fp,8"], "only after dwarf"), (["--call-graph", "x"], "dwarf")]:
        assert message in run(*dry, *options, status=2).stderr


def test_bad_requests(loads, tmp_path):
    flat = Profile()
    flat.sample(1)
    for options in (["--by", "caller"], ["--inclusive"], ["--format", "folded"]):
        assert "--call-graph" in run("report", flat.write(tmp_path / "flat.data"), *options, status=2).stderr
    assert "goes with the keys" in run("report", loads, "--inclusive", "--by", "pc", status=2).stderr
