"""`stat --regions` on a C program whose page faults are known."""

import csv
import subprocess
from pathlib import Path

import pytest
from built import CACHE, SANITIZED, compile_program, needs_cpu_events, needs_perf
from harness import run, run_json

HERE = Path(__file__).parent
pytestmark = needs_perf


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return compile_program(HERE / "marked.c", tmp_path_factory.mktemp("marked"))


def regions(marked, *arguments, options=(), status=0):
    return run_json("stat", "--regions", "-e", "page-faults", *options, "--", marked, *arguments, status=status)


def totals(result):
    return {row["region"]: (row["calls"], row["value"]) for row in result["region_totals"]}


def faults(count):
    return pytest.approx(count + 20, abs=20)


def test_regions_nest_and_include_those_inside(marked):
    result = regions(marked, "nested")
    assert totals(result) == {"outer": (1, faults(1600)), "outer/inner": (3, faults(600)), "inner": (1, faults(400))}
    assert result["totals"][0]["value"] > 7000


def test_each_thread_has_its_own_counts(marked):
    result = regions(marked, "threads")
    assert sorted(row["value"] for row in result["regions"]) == [faults(1000), faults(2000), faults(3000)]
    assert len({row["tid"] for row in result["regions"]}) == 3
    assert totals(result)["work"] == (3, sum(row["value"] for row in result["regions"]))


def test_no_short_lived_thread_is_lost(marked):
    assert totals(regions(marked, "many-threads"))["work"][0] == 600


def test_a_forked_child_counts_for_itself(marked):
    found = totals(regions(marked, "fork"))
    assert found["child"] == (1, faults(2000)) and found["parent"][0] == 1 and found["parent"][1] < 500


def test_a_recursion_is_counted_once(marked):
    assert totals(regions(marked, "recursion")) == {"f": (1, faults(600))}


def test_counts_outlive_a_killed_program_and_an_open_region_is_null(marked):
    result = regions(marked, "killed", status=137)
    assert totals(result) == {"done": (1, faults(300)), "open": (0, None)}
    assert "never ended its last call of 'open'" in result["notes"][0]


@pytest.mark.parametrize("arguments, cause", [
    (["crossed"], "'a' ends while 'b'"), (["unbegun"], "has not begun"), (["deep"], "at most 64 deep"),
    (["names", ""], "1 to 127 bytes"), (["names", "x" * 128], "1 to 127 bytes"),
    (["names", *map(str, range(4096))], "at most 4095 regions")])
def test_mistakes_are_named_and_make_the_result_invalid(marked, arguments, cause):
    assert cause in regions(marked, *arguments, status=4)["notes"][0]


def test_names_stay_text_in_csv(marked):
    text = run("stat", "--regions", "-e", "page-faults", "--format", "csv", "--", marked, "names", '=1,"2"', "é").stdout
    assert {row["region"] for row in csv.DictReader(text.splitlines())} == {"", "'=1,\"2\"", "é"}


def test_without_pmukit_the_markers_do_nothing(marked):
    done = subprocess.run([marked, "status"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "regions" not in run_json("stat", "-e", "page-faults", "--", marked, "status")
    assert totals(regions(marked, "status"))["a"][0] == 1


def test_a_program_that_outlives_pmukit_goes_on(marked):
    assert subprocess.run([marked, "nested"], env={"PMUKIT_REGIONS": "pmukit-gone"}, timeout=20).returncode == 0


@needs_cpu_events
def test_with_cpus_a_region_counts_those_cpus(marked):
    result = run_json("stat", "--regions", "-C", "0-1", "-e", "cpu-clock", "--", marked, "sleep")
    assert [row["scope"] for row in result["regions"]] == ["cpu0", "cpu1"]
    for row in result["regions"]:
        assert 0.099 < row["value"] / 1e9 < result["seconds"] - 0.19


def test_what_cannot_work_is_refused(marked):
    assert "needs a command" in run("stat", "--regions", "--duration", "1", status=2).stderr
    assert "--repeat" in run("stat", "--regions", "-r", "2", "--", marked, status=2).stderr
    assert "marked no region" in run("stat", "--regions", "-e", "page-faults", "--", "true").stderr


@pytest.mark.skipif(SANITIZED or CACHE["CMAKE_BUILD_TYPE"] != "Release", reason="not an optimized build")
def test_a_counter_is_read_in_under_50_instructions(tmp_path):
    one, nine = map(int, subprocess.check_output([compile_program(HERE / "read_path.cc", tmp_path, "-O1")]).split())
    print(f"1 counter: {one} instructions; 9 counters: {nine}")
    assert 10 < (nine - one) / 8 < one < 50
