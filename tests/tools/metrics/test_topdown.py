"""The top-down tree and PERF_METRICS on the simulator, with planted rates. It proves logic, not silicon."""

import functools

import pytest
from harness import accesses, needs_data, run, run_json
from planted_counts import PERFMON, events_of, intel_metrics, totals

CHASE = ["-C", "1", "--workload", "chase:256M", "--duration", "0.5"]
SHARES = "topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound"


@functools.cache
def skylake_with(*planted):
    """Every event of the tree counts nothing, but for the cycles and those planted as CODE:SIGNAL."""
    names = events_of(metric for metric in intel_metrics("SKX") if "ParentCategory" in metric)
    events = run_json("events", "encode", "--model", "skylake-sp", "--perfmon", PERFMON, *names)["events"]
    codes = {int(event["config"], 16) & 0xffff for event in events} - {0x003c, 0x00c0, 0x0300}
    return ",".join(["sim:skylake-sp,sockets=1,cores=2", *(f"dead=r{code:04x}" for code in sorted(codes)),
                     *(f"also={one}" for one in planted)])


def topdown(machine, level, *arguments):
    return run_json("stat", "--machine", machine, "--perfmon", PERFMON, "--topdown", level, *arguments)


# Stalls in all, with a load, and with a miss of L1, L2 and L3; reads outstanding; and loads that pass L1.
WAITS_FOR_DRAM = (*(f"r{umask}a3:stall_cycles" for umask in ("04", "14", "0c", "05", "06")), "r0860:cycles",
                  "r08d1:loads", "r02d1:loads")
# Slots that the front end left empty, and the cycles of misses of the instruction cache.
WAITS_FOR_CODE = (*["r019c:cycles"] * 4, "r0480:cycles")


@needs_data
@pytest.mark.parametrize("planted, path, unseen", [
    (WAITS_FOR_DRAM, ["Backend_Bound", "Memory_Bound", "DRAM_Bound"], "ICACHE_16B.IFDATA_STALL"),
    (WAITS_FOR_CODE, ["Frontend_Bound", "Fetch_Latency", "ICache_Misses"], "CYCLE_ACTIVITY.STALLS_L3_MISS"),
])
def test_auto_descends_to_the_planted_bottleneck_in_one_run(planted, path, unseen):
    result = topdown(skylake_with(*planted), "auto", *CHASE)
    assert result["bottleneck"]["path"][:3] == path and result["seconds"] == pytest.approx(0.5, rel=0.1)
    assert result["bottleneck"]["record"].endswith("-C 1 --workload chase:256M --duration 0.5")
    assert unseen not in {row["event"] for row in result["totals"]}
    assert not any("SKL089" in note for note in result["notes"])  # Its event is on no path here.
    whole = topdown(skylake_with(*planted), "3", *CHASE)
    for name in path:
        assert totals(result)[name] == pytest.approx(totals(whole)[name], rel=0.05)
    nodes = [row for row in whole["metrics"] if row["scope"] == "total" and row["value"] is not None]
    assert len(nodes) > 20 and all(row["low"] <= row["value"] <= row["high"] for row in nodes)


@needs_data
@pytest.mark.parametrize("model, most", [("skylake-sp", 13), ("sapphirerapids", 12)])
def test_three_levels_take_few_passes(model, most):
    trace = run("stat", "--machine", f"sim:{model}", "--perfmon", PERFMON, "--topdown", "3", "-C", "1", "--dry-run",
                "--duration", "1").stdout
    assert 5 < trace.count("# next pass") + 1 <= most


def test_tma_takes_both_threads_of_a_core_together():
    machine = "sim:skylake-sp,sockets=1,cores=2,dead=r010e,dead=r02c2,dead=r010d,also=r019c:cycles"
    result = run_json("stat", "--machine", machine, "-g", "TMA", "-e", "instructions", "-C", "1",
                      "--workload", "chase:1M")
    front_end = {row["scope"]: row["value"] for row in result["metrics"] if row["name"] == "frontend_bound"}
    assert front_end == pytest.approx({"socket0/core1": 25, "total": 25}, rel=0.02)
    instructions = {row["scope"]: row["value"] for row in result["readings"] + result["totals"]
                    if row["event"] == "instructions"}
    assert set(instructions) == {"cpu1", "cpu3", "total"} and instructions["total"] == instructions["cpu1"]


def test_busy_siblings_do_not_inflate_the_back_end(tmp_path):
    path = tmp_path / "counts.csv"
    counts = {"CPU_CLK_UNHALTED.THREAD_ANY": 1000, "IDQ_UOPS_NOT_DELIVERED.CORE": 200, "UOPS_ISSUED.ANY": 1200,
              "UOPS_RETIRED.RETIRE_SLOTS": 1200, "INT_MISC.RECOVERY_CYCLES_ANY": 0}
    path.write_text("".join(f"CPU{cpu},{count},,{name},5,100.00,,\n"
                            for cpu in (0, 1) for name, count in counts.items()))
    assert totals(run_json("stat", "--from", path, "--model", "haswell", "-g", "TMA"))["backend_bound"] == 30


@pytest.mark.parametrize("route", ["msr", "perf"])
def test_the_shares_of_perf_metrics_add_up_to_the_slots(route):
    result = run_json("stat", "--machine", "sim:sapphirerapids,sockets=1,cores=2", "--access", route, "-I", "20",
                      "-e", f"{SHARES},slots,r01ae", "-C", "1", "--workload", "chase:16K", "--duration", "0.1")
    counts = {row["event"]: row["value"] for row in result["totals"]}
    assert sum(counts[name] for name in SHARES.split(",")) == pytest.approx(counts["slots"], rel=0.01)
    assert counts["topdown-retiring"] == pytest.approx(counts["r01ae"], abs=counts["slots"] / 255)


@needs_data
@pytest.mark.parametrize("model", ["icelake-sp", "sapphirerapids", "alderlake"])
@pytest.mark.parametrize("options", [["auto"], ["3", "-I", "100"]])
def test_perf_metrics_beside_turns_disturb_nothing(model, options):
    result = topdown(f"sim:{model},cores=2", *options, *CHASE)
    assert {row["status"] for row in result["totals"]} <= {"ok", "estimated", "unmodelled"}
    assert all(row["low"] is not None for row in result["metrics"] if row["status"] == "estimated")


def test_the_slots_are_cleared_before_perf_metrics():
    trace = run("stat", "--machine", "sim:icelake-sp", "-e", "topdown-retiring", "-C", "1", "--dry-run",
                "--duration", "1").stdout
    writes = [row[3:] for row in accesses(trace) if row[0] == "W"]
    assert writes.index((0x30c, 0)) + 1 == writes.index((0x329, 0))
    assert (0x38f, 1 << 48 | 1 << 35) in writes
    assert "umask 0x84" in run("events", "encode", "--model", "icelake-sp", "r8400", status=2).stderr


def test_a_roofline_is_drawn(tmp_path):
    path = tmp_path / "counts.csv"
    counts = {"FP_ARITH_INST_RETIRED.SCALAR_DOUBLE": 0, "FP_ARITH_INST_RETIRED.128B_PACKED_DOUBLE": 0,
              "FP_ARITH_INST_RETIRED.256B_PACKED_DOUBLE": 0, "FP_ARITH_INST_RETIRED.512B_PACKED_DOUBLE": 10**9,
              "UNC_M_CAS_COUNT.RD": 25 * 10**7, "UNC_M_CAS_COUNT.WR": 0, "duration_time": 10**9}
    path.write_text("".join(f"{count},,{name},5,100.00,,\n" for name, count in counts.items()))
    run("stat", "--from", path, "--model", "skylake-sp", "-g", "MEM_DP", "--plot", tmp_path / "roofline.svg")
    assert "0.5 FLOP/B, 8 GFLOP/s" in (tmp_path / "roofline.svg").read_text()


@needs_data
def test_an_experiment_takes_intels_metrics(tmp_path):
    (tmp_path / "e.toml").write_text('workload = "chase:16K"\nevents = "instructions,cycles"\nmetrics = "cpi"\n')
    rows = run_json("run", "e.toml", "--machine", "sim:sapphirerapids", "--perfmon", PERFMON, cwd=tmp_path)["results"]
    values = {row["event"]: row["value"] for row in rows}
    assert values["cpi"] == pytest.approx(values["cycles"] / values["instructions"], rel=0.01)
