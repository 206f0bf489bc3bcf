"""compare, conditions in experiment files, and the charts of both."""

import csv
import json
import re
import shutil

import pytest
from harness import SOURCE, run, run_json

SIM = ["--machine", "sim:haswell-ep"]


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    for name, node, seed in [("local", "local", 1), ("again", "local", 2), ("remote", "remote", 3)]:
        run("sweep", *SIM, "--workload", f"chase:256M,pages=2M,node={node}", "--thresholds", "160..416:16", "--seed",
            seed, "--duration", 0.5, "-o", folder / f"{name}.json")
    return folder


def lines_of(script):
    """The lines of a chart's gnuplot script, as {title: [(x, y), ...]}."""
    text = script.read_text()
    blocks = re.findall(r"^\$line\d+ << END\n(.*?)^END", text, re.M | re.S)
    return {title: [tuple(map(float, row.split()[:2])) for row in block.splitlines()]
            for title, block in zip(re.findall(r'\$line\d+ using .* title "(.*)"', text), blocks)}


def test_compare_finds_the_difference_and_its_cause(sweeps):
    result = run_json("compare", "local.json", "again.json", "remote.json", "--plot", "all.gp", cwd=sweeps)
    medians = {row["file"]: row for row in result["differences"] if (row["name"], row["unit"]) == ("p50", "ns")}
    assert medians["remote.json"]["low"] < (350 - 220) / 2.5 < medians["remote.json"]["high"]
    assert [row["verdict"] for row in medians.values()] == ["not-told-apart", "higher"]
    assert {row["condition"] for row in result["conditions"]} == {"workload.name", "workload.node"}
    assert result["simulated"] and list(lines_of(sweeps / "all.gp")) == ["local.json", "again.json", "remote.json"]
    assert lines_of(sweeps / "all.gp")["remote.json"][0][0] == pytest.approx(160 / 2.5, rel=0.01)


@pytest.mark.parametrize("thresholds, verdict", [("128,512", "not-told-apart"), ("auto", "higher")])
def test_compare_says_when_the_bins_hide_a_difference_and_its_advice_works(thresholds, verdict, tmp_path):
    for node in ("local", "remote"):
        run("sweep", *SIM, "--workload", f"chase:1G,node={node}", "--thresholds", thresholds, "-o", f"{node}.json",
            cwd=tmp_path)
    done = run("compare", "local.json", "remote.json", cwd=tmp_path)
    assert ("--thresholds auto" in done.stderr) == (thresholds != "auto")
    assert verdict in next(line for line in done.stdout.splitlines() if " p50 " in line)


def test_compare_reads_sweeps_from_before_there_were_summaries(sweeps, tmp_path):
    old = json.loads((sweeps / "local.json").read_text())
    del old["summary"], old["workload"], old["version"], old["machine"]["core_hz"]
    (tmp_path / "old.json").write_text("\ufeff" + json.dumps(old, indent=1).replace("\n", "\r\n"))
    rows = run_json("compare", tmp_path / "old.json", sweeps / "local.json")["differences"]
    assert [(row["unit"], row["difference"]) for row in rows] == [("cycles", pytest.approx(0))] * 4


def test_compare_takes_the_intervals_of_counts_from_their_repeats(tmp_path):
    for name, value, deviation in [("a", 1000, 30), ("b", 1100, 40)]:
        totals = [{"event": "cycles", "scope": "total", "value": value, "stddev": deviation}]
        (tmp_path / f"{name}.json").write_text(json.dumps({"schema": 1, "repeats": 9, "totals": totals}))
    row = run_json("compare", "a.json", "b.json", cwd=tmp_path)["differences"][0]
    half = 2.306 * 50 / 3  # Student's t for 8 degrees of freedom, from a table.
    assert [row[key] for key in ("difference", "low", "high", "change")] == pytest.approx(
        [100, 100 - half, 100 + half, 0.1], rel=1e-3)


def test_compare_refuses_what_does_not_compare(sweeps, tmp_path):
    run("stat", *SIM, "--workload", "loop", "-o", tmp_path / "counts.json")
    (tmp_path / "other.json").write_text("[1]")
    local = sweeps / "local.json"
    for files, message in [([local], "from 2"), ([local, tmp_path / "counts.json"], "nothing to compare"),
                           ([local, tmp_path / "other.json"], "not the JSON")]:
        assert message in run("compare", *files, status=2).stderr
    run("compare", local, sweeps / "again.json", "-o", local, status=2)


def test_conditions_are_parameters_and_the_table_keeps_summaries(tmp_path):
    (tmp_path / "study.toml").write_text("""
        machine = "sim:haswell-ep"
        workload = "chase:256M,pages=2M"
        thresholds = "auto"
        duration = 1
        hold = "core={ghz}GHz"
        msr = ["", "0x1a4[0]=1; 0x1a4[1]=1"]
        [parameters]
        ghz = [1.5, 3]""")
    run("run", "study.toml", "--plot", "study.gp", "--plot-y", "p50", cwd=tmp_path)
    rows = list(csv.DictReader((tmp_path / "study.csv").open()))
    assert {row["hold"] for row in rows} == {"core=1.5GHz", "core=3GHz"} and "load" not in rows[0]
    kept = {row["event"] for row in rows}
    assert {"mean", "p99_ns", "mode_memory", "mode_memory_share", "ns_per_access", "core_hz"} <= kept
    lines = lines_of(tmp_path / "study.gp")
    assert len(lines) == 2
    for points in lines.values():
        assert [x for x, _ in points] == [1.5, 3] and [y for _, y in points] == pytest.approx([132, 264], rel=0.05)
    assert "they have" in run("run", "study.toml", "--plot", "x.gp", "--plot-y", "p51", cwd=tmp_path, status=2).stderr


def test_a_mistaken_condition_is_named_with_its_line(tmp_path):
    (tmp_path / "bad.toml").write_text('workload = "chase"\nhold = ["core=2GHz",\n  "core=9GHz"]\n')
    assert "bad.toml:3: CPU 1 cannot run at" in run("run", "bad.toml", *SIM, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "bad.csv").exists()


def test_a_parameter_may_be_named_as_a_condition_is(tmp_path):
    (tmp_path / "old.toml").write_text('workload = "chase:{load}"\nevents = "cycles"\n[parameters]\nload = ["4K"]\n')
    assert run_json("run", "old.toml", *SIM, cwd=tmp_path)["results"][0]["load"] == "4K"


def shipped(name, folder):
    """The lines of a shipped experiment, cut to one brief repeat."""
    text = (SOURCE / "docs/examples" / f"{name}.toml").read_text()
    (folder / "e.toml").write_text(text.replace("repeats = 3", "").replace("duration = 2", "duration = 0.4"))
    run("run", "e.toml", *SIM, "--plot", "e.gp", cwd=folder)
    if shutil.which("gnuplot"):
        assert run("run", "e.toml", *SIM, "--plot", "e.svg", cwd=folder) and "<svg" in (folder / "e.svg").read_text()
    return lines_of(folder / "e.gp")


def test_latency_against_working_set(tmp_path):
    lines = shipped("working-set", tmp_path)
    assert list(lines) == ["pages=4K", "pages=2M"]
    times = dict(lines["pages=2M"])
    assert [times[size] for size in (16 << 10, 128 << 10, 8 << 20, 1 << 30)] == pytest.approx([1.6, 4.8, 18, 88], 0.02)


def test_local_against_remote(tmp_path):
    lines = shipped("local-remote", tmp_path)
    assert [lines[f"p50_ns, node={node}"][-1][1] for node in ("local", "remote")] == pytest.approx([88, 140], rel=0.05)


def test_latency_against_load(tmp_path):
    curve = shipped("loaded-latency", tmp_path)["ns_per_access"]
    assert curve[0] == (0, pytest.approx(88, rel=0.01)) and curve[1][0] == pytest.approx(5, rel=0.01)
    assert curve[-1][1] > 2 * curve[0][1]
