"""`stat --from`, with groups, which need none of Intel's files."""

import json

import pytest
from harness import run, run_json
from planted_counts import totals


def from_csv(tmp_path, text, *arguments, **options):
    path = tmp_path / "counts.csv"
    path.write_bytes(text.encode())
    return run_json("stat", "--from", path, "--model", "skylake-sp", *arguments, **options)


def test_stored_counts_give_the_metrics_of_the_run_itself(tmp_path):
    groups = ["-g", "CLOCK,MEM,ENERGY,UNCORE_CLOCK"]
    live = run_json("stat", "--machine", "sim:skylake-sp", "-C", "1,2", "-I", "5", "--workload", "stream:64M", *groups)
    path = tmp_path / "run.json"
    path.write_text(json.dumps(live))
    stored = run_json("stat", "--from", path, *groups)
    assert stored["simulated"] and len(stored["metrics"]) == len(live["metrics"])
    for again, first in zip(stored["metrics"], live["metrics"]):
        assert again == pytest.approx(first)
    assert len(stored["interval_metrics"]) == sum("name" in row for row in live["intervals"])
    assert "other things" in run("stat", "--from", path, "--model", "icelake-sp", *groups, status=2).stderr


@pytest.mark.parametrize("text", [
    "# started on Mon\n\n200,,branches,5,100.00,,\n10,,branch-misses,5,100.00,5.00,of all branches\n",
    "\ufeff200;;branches:u;5;100.00;;\r\n10;;branch-misses:u;5;100.00;;\r\n",
    "200,,cpu/event=0xc4,umask=0x0/,0.10%,5,100.00,,\n10,,r00c5,0.20%,5,100.00,,\n,,,,,1.5,more\n",
    "CPU0,150,,branches,5,100.00,,\nCPU1,50,,branches,5,100.00,,\nCPU0,10,,branch-misses,5,100.00,,\n",
    "S0-D0-C0,2,200,,branches,5,100.00,,\nS0-D0-C0,2,10,,branch-misses,5,100.00,,\n",
    "app-71,120,,branches,5,100.00,,\napp-72,80,,branches,5,100.00,,\napp-71,10,,branch-misses,5,100.00,,\n",
    "<not counted>,,branches,0,0.00,,\n200,,branches,5,100.00,,\n200,,branches,5,100.00,,\n"
    "10,,branch-misses,5,100.00\n",
    "     1.000100000,150,,branches,5,100.00,,\n     1.000100000,9,,branch-misses,5,100.00,,\n"
    "     2.000200000,50,,branches,5,100.00,,\n     2.000200000,1,,branch-misses,5,100.00,,\n",
])
def test_perfs_forms_of_csv_are_read(tmp_path, text):
    assert totals(from_csv(tmp_path, text, "-g", "BRANCH"))["mispredict_share"] == 5


def test_what_perf_scaled_or_lost_keeps_its_status(tmp_path):
    text = "200,,branches,5,50.00,,\n10,,branch-misses,5,100.00,,\n<not supported>,,instructions,0,100.00,,\n"
    rows = {row["name"]: row for row in from_csv(tmp_path, text, "-g", "BRANCH", status=4)["metrics"]}
    assert rows["mispredict_share"]["status"] == "estimated"
    lacking = rows["instructions_per_branch"]
    assert (lacking["value"], lacking["status"]) == (None, "not-counted")


def test_what_a_sum_hides_must_be_given(tmp_path):
    text = "96000000000,,UNC_CHA_CLOCKTICKS,5,100.00,,\n2000000000,ns,duration_time,5,100.00,,\n"
    unknown = from_csv(tmp_path, text, "-g", "UNCORE_CLOCK")
    assert totals(unknown) == {"uncore_clock": None} and "chas_per_socket" in unknown["notes"][0]
    given = from_csv(tmp_path, text, "-g", "UNCORE_CLOCK", "--set", "num_sockets=2,chas_per_socket=12")
    assert totals(given) == {"uncore_clock": 2000}


@pytest.mark.parametrize("text, options, fragment", [
    ("hello\n", ["--model", "skx", "-g", "BRANCH"], "has no counts"),
    ("{}", ["-g", "BRANCH"], "has no readings"),
    ("5,,cycles,5,100.00,,\n", ["-g", "CLOCK"], "--model"),
    ("5,,cycles,5,100.00,,\n", ["--model", "skx"], "-M, -g or --topdown"),
    ("5,,cycles,5,100.00,,\n", ["--model", "skx", "-g", "BRANCH"], "no count of branches"),
    ("5,,cycles,5,100.00,,\n", ["--model", "skx", "-g", "CLOCK", "-C", "1"], "--cpus"),
])
def test_a_mistake_is_named(tmp_path, text, options, fragment):
    (tmp_path / "counts").write_text(text)
    assert fragment in run("stat", "--from", tmp_path / "counts", *options, status=2).stderr


def test_a_file_that_a_spreadsheet_has_saved(tmp_path):
    rows = ['"50","","branch-misses","5","100.00"', '"200","","branches","5","100.00"']
    (tmp_path / "counts.csv").write_text("\ufeff" + "\r\n".join(rows))
    command = ["stat", "--from", tmp_path / "counts.csv", "--model", "skylake", "-g", "BRANCH"]
    assert 25 in [row["value"] for row in run_json(*command)["metrics"]]
    (tmp_path / "counts.csv").write_text("\r".join(rows))
    assert "CR alone" in run(*command, status=2).stderr
