"""Sweeps on the simulated machines, and their writes against Intel's recipes."""

import csv
import io

import pytest
from harness import accesses, run, run_json

SLOW = ["--workload", "chase:64M"]


def writes(*arguments):
    """The MSR writes of a dry run, as (address, value)."""
    lines = accesses(run(*arguments, "--dry-run").stdout)
    return [(line[3], line[4]) for line in lines if line[:2] == ("W", "msr")]


@pytest.mark.parametrize(
    "model, cpu, counter, code, pebs_enable, aux",
    [
        ("nehalem-ep", 1, 3, 0x100B, 0x800000008, False),
        ("westmere-ep", 1, 3, 0x100B, 0x800000008, False),
        ("sandybridge", 1, 3, 0x01CD, 0x800000008, False),
        ("ivybridge-ep", 1, 3, 0x01CD, 0x800000008, False),
        ("haswell-ep", 1, 3, 0x01CD, 0x800000008, False),
        ("broadwell-ep", 1, 3, 0x01CD, 0x800000008, False),
        ("skylake-sp", 1, 2, 0x01CD, 0x400000004, False),
        ("icelake-sp", 1, 1, 0x01CD, 0x2, False),
        ("sapphirerapids", 1, 1, 0x01CD, 0x2, True),
        ("graniterapids", 1, 1, 0x01CD, 0x2, False),
        ("alderlake", 1, 1, 0x01CD, 0x2, True),
        ("alderlake", 16, 0, 0x05D0, 0x1, False),
    ],
)
def test_each_generation_gets_its_whole_recipe_in_order(model, cpu, counter, code, pebs_enable, aux):
    machine = ["--machine", f"sim:{model}", "-C", cpu]
    made = writes("stat", *machine, "-e", f"cpu/config={code:#x},ldlat=32/")
    recipe = [
        (0x186 + counter, 0x30000 | code),
        (0xC1 + counter, 0),
        (0x390, 1 << counter),
        (0x3F6, 32),
        (0x3F1, pebs_enable),
        (0x186 + counter, 0x430000 | code),
    ]
    start = made.index(recipe[0])
    assert made[start:start + len(recipe)] == recipe
    assert ((0x186, 0x438203) in made) == aux
    assert (0x38F, 1 << counter | aux) in made[start:]
    assert all(address != 0x600 for address, _ in made)
    # The simulator counts nothing unless the recipe is whole.
    shares = [point["share"] for point in run_json("sweep", *machine, "--thresholds", "3,32,2000", *SLOW)["points"]]
    assert shares == pytest.approx([1, 1, 0], abs=0.02)


def test_nehalem_is_reset_before_it_counts():
    made = writes("stat", "--machine", "sim:nehalem-ep", "-C", 1, "-e", "r010b")
    selects = [0x4300B5, 0x4300D2, 0x4300B1, 0x4300B1]
    sequence = [
        (0x3F1, 0),
        (0x38F, 0),
        *(w for n in range(4) for w in [(0x186 + n, selects[n]), (0xC1 + n, 0)]),
        (0x38F, 0xF),
        (0x38F, 0),
        *(w for n in range(4) for w in [(0x186 + n, 0), (0xC1 + n, 0)]),
    ]
    assert made[1:1 + len(sequence)] == sequence


def test_sandy_bridge_ep_turns_its_fast_paths_off_everywhere_and_back_on():
    machine = ["--machine", "sim:sandybridge-ep", "-C", 1, "--thresholds", 32, *SLOW]
    lines = [line for line in accesses(run("sweep", *machine, "--dry-run").stdout) if line[0] == "W"]
    assert {line[2] for line in lines if line[3:] == (0x39C, 1)} == {str(cpu) for cpu in range(32)}
    for function, offset in [("0e.0", 0x84), ("08.0", 0x80), ("09.0", 0x80)]:
        values = [line[4] for line in lines if line[2].endswith(function) and line[3] == offset]
        assert values[:2] == [2, 2] and values[-2:] == [0, 0]
    assert run_json("sweep", *machine)["points"][0]["share"] == pytest.approx(1, abs=0.02)


def test_fixed_counters_have_their_rings_the_other_way_round():
    assert (0x38D, 0x312) in writes(
        "stat", "--machine", "sim:haswell-ep", "-C", 1, "-e", "instructions:u,cycles:k,ref-cycles"
    )


def test_the_watchdog_is_paused_first_and_restored_last():
    lines = accesses(run("sweep", "--machine", "sim:haswell-ep", "-C", 2, "--dry-run", "--", "./app").stdout)
    made = [line for line in lines if line[0] == "W"]
    assert [made[0][3:], made[-1][3:]] == [
        ("/proc/sys/kernel/nmi_watchdog", "0"),
        ("/proc/sys/kernel/nmi_watchdog", "1"),
    ]
    assert {line[4] for line in made if line[3] == 0x3F6} >= {3, 4, 8, 16, 32, 64, 128, 256, 512, 1024}


@pytest.mark.parametrize(
    "options",
    [
        ["--access", "msr"],
        ["--access", "msr-safe"],
        ["--access", "perf"],
        ["--access", "perf", "-C", "2-3"],
        ["--method", "rerun", "--repeat", 2],
    ],
)
def test_every_route_and_method_finds_the_same_shares(options):
    result = run_json(
        "sweep", "--machine", "sim:haswell-ep", "--thresholds", "8,20,100", "--workload", "mixed", *options
    )
    assert [point["share"] for point in result["points"]] == pytest.approx([0.75, 0.5, 0.25], abs=0.02)
    assert [(b["from"], b["to"]) for b in result["bins"]] == [(3, 8), (8, 20), (20, 100), (100, None)]
    assert sum(b["share"] for b in result["bins"]) == pytest.approx(1)
    assert all(p["low"] < p["share"] < p["high"] for p in result["points"])
    assert result["machine"]["simulated"] and result["schema"] == 1


@pytest.mark.parametrize(
    "model, latencies",
    [("haswell-ep", [4, 12, 45, 245]), ("nehalem-ep", [4, 10, 40, 205]), ("skylake-sp", [4, 14, 70, 230])],
)
@pytest.mark.parametrize("seed", [1, 2])
def test_auto_names_the_modes_within_ten_percent(model, latencies, seed):
    """The latencies are those in the simulator's description; memory's includes a page walk."""
    modes = run_json(
        "sweep", "--machine", f"sim:{model}", "--thresholds", "auto", "--workload", "mixed", "--seed", seed
    )["modes"]
    assert [mode["name"] for mode in modes] == ["L1", "L2", "L3", "memory"]
    assert [mode["latency"] for mode in modes] == pytest.approx(latencies, rel=0.1)


def test_a_run_too_short_says_so_and_gives_no_number():
    done = run("sweep", "--machine", "sim:haswell-ep", *SLOW, "--duration", 0.03, "--format", "csv", status=4)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert {(row["share"], row["status"], row["simulated"]) for row in rows} == {("", "too-short", "true")}
    assert "too short" in done.stderr


@pytest.mark.parametrize("method", ["slice", "rerun"])
def test_over_sweeps_a_field_as_separate_counts_would(method):
    machine = ["--machine", "sim:haswell-ep", "--workload", "mixed", "--duration", 1]
    points = run_json("sweep", *machine, "-e", "r010e", "--over", "cmask=1..3", "--method", method)["points"]
    alone = [
        run_json("stat", *machine, "-e", f"cpu/event=0xe,umask=1,cmask={c}/u")["totals"][0]["value"] for c in (1, 2, 3)
    ]
    assert [point["count"] for point in points] == pytest.approx(alone, rel=0.01)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--thresholds", "2"], "from 3 to 65535"),
        (["--thresholds", "65536"], "from 3 to 65535"),
        (["--over", "cmask=1..4"], "go together"),
        (["-e", "r010e", "--over", "cmask=250..256"], "cmask"),
        (["-e", "r010e", "--over", "nonsense=1"], "nonsense"),
        (["-C", "0,16"], "several types"),
        (["-C", "99"], "does not exist"),
    ],
)
def test_bad_input_is_named(options, message):
    assert (
        message
        in run(
            "sweep", "--machine", "sim:alderlake", *SLOW, *options, *(["-C", 1] * ("-C" not in options)), status=2
        ).stderr
    )
