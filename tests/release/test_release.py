"""What users wrote for 0.1.1, and what it stored, still works. The folder 0.1.1 is from that version, unchanged."""

import csv
import json
import os
import shutil
import subprocess

import pytest
from built import needs_perf
from harness import BUILD, SOURCE, environment, run, run_json

RELEASED = SOURCE / "tests/release/0.1.1"
PAGES = [page.splitlines() for page in (RELEASED / "commands.txt").read_text().split("\n\n")[1:]]
HASWELL = ["--machine", "sim:haswell-ep,sockets=1,cores=2"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASED / "stored", tmp_path / "stored")


@needs_perf
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page[0][2:])
def test_the_commands_of_its_manual_run(page, tmp_path):
    for command in page[1:]:
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True,
                              env=environment(PATH=f"{BUILD}:{os.environ['PATH']}"))
        assert done.returncode == 0, f"{command}\n{done.stderr}"


def keys_of(value, path=""):
    if isinstance(value, dict):
        return {key for name, member in value.items() for key in {f"{path}/{name}", *keys_of(member, f"{path}/{name}")}}
    return {key for item in value for key in keys_of(item, path)} if isinstance(value, list) else set()


@pytest.mark.parametrize("name", ["stat.json", "sweep.json", "validation.json"])
def test_results_keep_every_key(stored, name):
    old = json.loads((stored / name).read_text())
    run(*old["command_line"][1:], cwd=stored)
    assert keys_of(old) <= keys_of(json.loads((stored / name).read_text()))


def test_its_results_open(stored):
    stat, sweep = (json.loads((stored / name).read_text()) for name in ("stat.json", "sweep.json"))
    merged = run_json("merge", stored / "stat.json")
    assert [row["value"] for row in merged["totals"]] == [row["value"] for row in stat["totals"]]
    merged = run_json("merge", stored / "sweep.json")
    assert [row["share"] for row in merged["points"]] == [row["share"] for row in sweep["points"]]
    run("stat", *HASWELL, "-g", "CYCLE_ACCOUNTING", "--penalties", stored / "sweep.json", "--workload", "chase:1M")
    run("sweep", *HASWELL, "--thresholds", "8,32,128,512", "--workload", "mixed", "-o", stored / "new.json")
    assert "p99" in run("compare", stored / "sweep.json", stored / "new.json").stdout
    run("validate", *HASWELL, "-e", "r81d0", "-o", stored / "new.json")
    run("validate", "--compare", stored / "validation.json", stored / "new.json")
    again = run_json("stat", "--from", stored / "stat.json", "--model", "haswell-ep", "-g", "BRANCH")
    totals = [{row["name"]: row["value"] for row in result["metrics"] if row["scope"] == "total"}
              for result in (stat, again)]
    assert totals[0] == pytest.approx({name: totals[1][name] for name in totals[0]})


def test_its_profile_opens(stored):
    old = json.loads((stored / "profile-by-source.json").read_text())["rows"]
    new = run_json("report", stored / "profile.data", "--by", "source")["rows"]
    assert len(old) > 2 and [{key: row[key] for key in old[0]} for row in new] == old


def test_its_experiment_resumes(stored):
    table = stored / "experiment.csv"
    whole = table.read_text().splitlines()
    table.write_text("".join(f"{line}\n" for line in whole if not line.startswith("8,")))
    assert "7 of 8 runs were already done" in run("run", "experiment.toml", cwd=stored).stderr
    resumed = table.read_text().splitlines()
    assert [line for line in resumed if not line.startswith("8,")] == [x for x in whole if not x.startswith("8,")]
    assert {row["run"] for row in csv.DictReader(resumed)} == set("12345678")


def test_its_users_files_load(tmp_path):
    mine = {"env": {"PMUKIT_CONFIG": RELEASED / "config"}}
    walks, = run_json("events", "encode", "--model", "haswell-ep", "MY.WALKS", **mine)["events"]
    assert walks["config"] == "0x1001008"
    assert run_json("events", "encode", "--model", "GenuineIntel-19-01", "r81d0", **mine)["events"][0]["counters"] == [
        0, 1, 2, 3]
    counted = run_json("stat", "--machine", "sim:haswell-ep", "-g", "LOST", "-e", "uncore_agent/event=0x1,umask=0x3/",
                       "--workload", "chase:256M", **mine)
    assert counted["totals"][0]["status"] == "ok" and counted["metrics"][0]["value"] > 50
    assert "hits and misses of L2" in run("validate", *HASWELL, "--list-claims", "--format", "json", **mine).stdout
    run("record", *HASWELL, "--stores", "--workload", "mixed", "-o", tmp_path / "stores.data", **mine)
