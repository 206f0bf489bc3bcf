"""Grouping, ranking and filters, against sums made here and against perf."""

import json
import math

import pytest
from harness import PMUKIT, run, run_json
from profiles import (DRAM, HITM, L1, L3, STORE, Profile, counts, load_profile, make_mem_profile, needs_perf, perf,
                      perf_counts, rows, samples)


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "mem.data"
    options = ("-n", 6000, "--ips", 500, "--lines", 500, "--stores", 0.25, "--weight-struct", "--round", 800)
    return path, json.loads(make_mem_profile(PMUKIT, path, *options))["events"]


def test_totals_are_the_generators(synthetic):
    path, expected = synthetic
    events = run_json("report", path)["events"]
    assert {e["name"]: (e["samples"], e["weight"]) for e in events} == {
        name: (event["samples"], event["weight"]) for name, event in expected.items()}
    loads = next(iter(expected.values()))["sources"]
    got = counts(path, "-e", "*loads*", "--by", "source,snoop")
    assert (got["L3 | HITM"], got["remote DRAM | miss"], got["local DRAM | miss"], got["LFB | none"]) == (
        loads["L3 HITM"], loads["remote RAM"], loads["local RAM"], loads["LFB"])


@needs_perf
def test_every_sample_is_as_perf_script_has_it(synthetic):
    text = perf("script", "-f", "-i", synthetic[0], "--ns", "-F", "tid,cpu,time,addr,ip,phys_addr").decode()
    theirs = [(int(tid), int(cpu[1:-1]), int(time[:-1].replace(".", "")), *(int(x, 16) for x in rest))
              for tid, cpu, time, *rest in map(str.split, text.splitlines())]
    ours = [tuple(int(s[field], 0) for field in ("tid", "cpu", "time", "address", "ip", "physical"))
            for s in samples(synthetic[0])]
    assert sorted(ours) == sorted(theirs) and [s[2] for s in ours] == [s[2] for s in theirs]
    assert counts(synthetic[0], "--by", "thread") == perf_counts(synthetic[0], "pid")


@pytest.mark.parametrize("key, value", [
    ("cacheline", lambda s: hex(int(s["address"], 16) & -64)),
    ("page:2M", lambda s: hex(int(s["address"], 16) & -2**21)),
    ("node", lambda s: str(int(s["physical"], 16) >> 36)), ("cpu,source", lambda s: f"{s['cpu']} | {s['source']}")])
def test_rows_are_the_sums_of_their_samples(synthetic, key, value):
    latencies = {}
    for sample in samples(synthetic[0], "-e", "*loads*", "--by", "dso"):
        latencies.setdefault(value(sample), []).append(int(sample["weight"]))
    got = rows(synthetic[0], "-e", "*loads*", "--by", key)
    assert {r["key"]: [r[f] for f in ("samples", "weight", "p50", "p90", "p99")] for r in got} == {
        name: [len(v), sum(v), *(sorted(v)[math.ceil(len(v) * p / 100) - 1] for p in (50, 90, 99))]
        for name, v in latencies.items()}
    assert [r["weight"] for r in got] == sorted((r["weight"] for r in got), reverse=True)


def test_percentiles_survive_very_many_rows(tmp_path):
    profile = load_profile()
    for line in range(140_000):
        profile.sample(1, address=64 * (line + 2), weight=5)
    for latency in range(1, 2001):
        profile.sample(1, address=64, weight=latency)
    path = profile.write(tmp_path / "many.data")
    report = run_json("report", path, "--by", "cacheline", "--top", 2)
    assert [(r["key"], r["p50"], r["p99"]) for r in report["rows"]] == [("0x40", 1000, 1980), ("0x80", 5, 5)]
    assert report["distinct_keys"] == 140_001


def test_long_reports_are_whole_in_every_format(tmp_path):
    profile = Profile()
    for n in range(3000):
        profile.sample(n + 1, period=n + 1)
    path = profile.write(tmp_path / "long.data")
    assert counts(path, "--by", "pc", field="period") == {hex(n): n for n in range(1, 3001)}
    lines = run("report", path, "--by", "pc", "--top", 0, "--format", "csv").stdout.splitlines()
    assert lines[0].startswith("key,event,samples,period,weight")
    assert [line.split(",")[0] for line in lines[1:]] == [hex(n) for n in range(3000, 0, -1)]
    assert "first 30 of 3000 rows" in run("report", path, "--by", "pc", "--format", "csv").stderr


def test_mappings_count_in_the_order_of_time_not_of_the_file(tmp_path):
    profile = Profile()
    for time, pid in [(15, 1), (25, 1), (35, 1), (35, 2), (45, 2), (55, 2), (5, 1)]:
        profile.sample(0x1800, time, pid)
    profile.sample(0x1100, 35)
    profile.map("/third", 0x1000, 0x1000, pid=2, time=50)
    profile.comm("other", pid=2, time=40, execs=True)
    profile.map("/second", 0x1800, 0x100, time=30)
    profile.fork(2, 1, time=20)
    profile.map("/first", 0x1000, 0x1000, time=10)
    got = [(s["time"], s["pid"], s["dso"]) for s in samples(profile.write(tmp_path / "moving.data"))]
    assert got == [("5", "1", "[unknown]"), ("15", "1", "first"), ("25", "1", "first"), ("35", "1", "second"),
                   ("35", "2", "first"), ("35", "1", "first"), ("45", "2", "[unknown]"), ("55", "2", "third")]


def test_contended_lines_are_told_from_busy_ones(tmp_path):
    profile = load_profile(stores=(4, 0x82D0))
    for tid in range(1, 101):
        profile.sample(1, tid=tid, address=0x1000, weight=90, source=L1)
        profile.sample(1, tid=tid, address=0x2000 + tid % 64, weight=80, source=L3 | HITM)
        profile.sample(1, tid=1, address=0x3000, weight=70, source=L3 | HITM)
    profile.sample(1, tid=1, address=0x4000, weight=9, source=L1)
    profile.sample(1, tid=2, address=0x4008, event=1, source=STORE)
    profile.sample(1, pid=7, address=0x3000, weight=9, source=L1)
    report = run_json("report", profile.write(tmp_path / "shared.data"), "--by", "cacheline")
    assert [(r["key"], r["threads"], r["hitm"], r["stores"]) for r in report["contended"]] == [
        ("0x2000", 100, 100, 0), ("0x4000", 2, 0, 1)]
    assert sorted(r["pid"] for r in report["rows"] if r["key"] == "0x3000") == [1, 7]


@pytest.fixture
def small(tmp_path):
    profile = load_profile(threshold=8)
    profile.comm("worker")
    profile.map("/a.so", 0x1000, 0x1000)
    profile.map("/b.so", 0x2000, 0x1000)
    for n in range(10):
        profile.sample(0x1000, 10**9 * n, cpu=n % 4, address=0x5000, weight=10, source=L1)
    profile.sample(0x2000, 10**9, tid=2, cpu=7, address=0x9040, weight=300, source=DRAM)
    return profile.write(tmp_path / "small.data")


@pytest.mark.parametrize("options, expected", [
    (["--where", "dso=a.*"], 10), (["--where", "dso!=a.so"], 1), (["--where", "source=*dram"], 1),
    (["--where", "cpu=0-1,7"], 7), (["--where", "cpu=0", "--where", "cpu=7"], 4), (["--where", "thread=worker"], 10),
    (["--where", "thread=2", "--where", "dso=a.so"], 0), (["--where", "cacheline=0x9047"], 1),
    (["--min-latency", 11], 1), (["--time", "2..4"], 3), (["--time", "..1"], 3), (["-e", "LOADS"], 11)])
def test_filters(small, options, expected):
    assert sum(counts(small, *options).values()) == len(samples(small, *options)) == expected


@pytest.mark.parametrize("order, first", [("share", "b.so"), ("samples", "a.so"), ("mean", "b.so"), ("key", "a.so")])
def test_orders(small, order, first):
    assert [r["key"] for r in run_json("report", small, "--by", "dso", "--sort", order, "--top", 1)["rows"]] == [first]


@pytest.mark.parametrize("options, message", [
    (["--by", "colour"], "cacheline"), (["--by", "bin:48"], "power of two"), (["--by", "dso,dso"], "twice"),
    (["--by", "line:4"], "takes no size"), (["--by", "node"], "physical addresses"), (["--top", "-1"], "--top"),
    (["--where", "dso"], "KEY=PATTERN"), (["-e", "cycles"], "There are: loads"), (["--time", "3..1"], "ends before"),
    (["--by", "pc,bin,address,page"], "too many keys"), (["--samples", "--top", 3], "--top"),
    (["--model", "haswell"], "--raw-pebs"), (["--binaries", "/nonexistent"], "not a folder")])
def test_bad_requests(small, options, message):
    assert message in run("report", small, *options, status=2).stderr


def test_a_report_never_overwrites_its_profile(small):
    before = small.read_bytes()
    assert "overwrite" in run("report", small, "-o", small, status=2).stderr
    assert small.read_bytes() == before


def test_files_stand_side_by_side(small, tmp_path):
    time = Profile()
    time.map("/b.so", 0x7000, 0x1000)
    time.sample(0x7000, period=250)
    other = time.write(tmp_path / "time.data")
    got = [(r["key"], r["event"], r["period"], r["weight"]) for r in rows(other, small, "--by", "dso")]
    assert got == [("b.so", "cpu-clock", 250, None), ("b.so", "loads", 1, 300), ("a.so", "loads", 10, 100)]
    [line] = [line for line in run("report", other, small, "--by", "dso").stdout.splitlines() if "b.so" in line]
    assert "100.00%" in line and "75.00%" in line
    assert len({e["name"] for e in run_json("report", small, small)["events"]}) == 2


def test_a_sweep_from_recorded_latencies(small):
    sweep = run_json("sweep", "--from", small, "--thresholds", "4,8,10,300")
    assert [(p["threshold"], p["count"], p["share"], p["status"]) for p in sweep["points"]] == [
        (4, None, None, "not_recorded"), (8, 11, 1, "ok"), (10, 1, 1 / 11, "ok"), (300, 0, 0, "ok")]
    # Wilson's interval of 1 in 11, from statistical tables.
    assert (sweep["points"][2]["low"], sweep["points"][2]["high"]) == pytest.approx((0.0162, 0.3774), abs=1e-4)
    assert [(b["from"], b["to"], b["share"]) for b in sweep["bins"]] == [(8, 10, 10 / 11), (10, 300, 1 / 11),
                                                                         (300, None, 0)]
    assert [p["threshold"] for p in run_json("sweep", "--from", small)["points"]][:2] == [8, 16]
    assert "slower than 8" in run("sweep", "--from", small, "--thresholds", "4", status=2).stderr
    assert "--from" in run("sweep", "--from", small, "--workload", "mixed", status=2).stderr


def test_names_stay_text_in_csv(tmp_path):
    profile = Profile({"=cmd|' /C calc'!A0": (1, 0)})
    profile.map('/+a,"b"', 0, 4096)
    profile.sample(16)
    [sample] = samples(profile.write(tmp_path / "names.data"))
    assert (sample["event"], sample["dso"]) == ("'=cmd|' /C calc'!A0", "'+a,\"b\"")
