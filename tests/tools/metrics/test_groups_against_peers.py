"""Built-in groups against likwid's groups, Intel's metrics and Intel's event lists, on equal counts."""

import functools
import json
import re

import pytest
from harness import DATA, needs_data, run_json
from planted_counts import (BOXES, PERFMON, SECONDS, SOCKETS, TSC_HZ, events_of, intel_metrics, planted, python_value,
                            store)
from planted_counts import totals

pytestmark = needs_data
LIKWID = {"CLX": "cascadelake", "GNR": "graniterapids", "SRF": "sierraforest", "haswellEP": "haswell-ep"}

# Other names for the same event: likwid's, and perf's for Intel's.
SAME = {
    "instructions": "INST_RETIRED_ANY", "INSTR_RETIRED_ANY": "INST_RETIRED_ANY", "cycles": "CPU_CLK_UNHALTED_THREAD",
    "CPU_CLK_UNHALTED_CORE": "CPU_CLK_UNHALTED_THREAD", "CPU_CLOCK_UNHALTED_TOTAL_CYCLES": "CPU_CLK_UNHALTED_THREAD",
    "ref-cycles": "CPU_CLK_UNHALTED_REF_TSC", "CPU_CLK_UNHALTED_REF": "CPU_CLK_UNHALTED_REF_TSC",
    "branches": "BR_INST_RETIRED_ALL_BRANCHES", "branch-misses": "BR_MISP_RETIRED_ALL_BRANCHES",
    "CYCLE_ACTIVITY_CYCLES_NO_EXECUTE": "CYCLE_ACTIVITY_STALLS_TOTAL", "L2_TRANS_ALL_REQUESTS": "L2_RQSTS_REFERENCES",
    "ARITH_DIVIDER_COUNT": "ARITH_DIVIDER_ACTIVE:e1", "ARITH_DIV_COUNT": "ARITH_DIV_ACTIVE:e1",
    "FP_ARITH_INST_RETIRED2_SCALAR": "FP_ARITH_INST_RETIRED2_SCALAR_HALF", "PMM_CMD1_RD": "PMM_RPQ_INSERTS",
    "PMM_CMD1_WR": "PMM_WPQ_INSERTS", "TXL_FLITS_ALL_DATA": "TxL_FLITS_ALL_DATA",
    "DTLB_LOAD_MISSES_CAUSES_A_WALK": "DTLB_LOAD_MISSES_WALK_COMPLETED",
    "ITLB_MISSES_CAUSES_A_WALK": "ITLB_MISSES_WALK_COMPLETED",
}
# likwid and Intel's metrics leave complex instructions of half precision out, or count them as two.
IDLE = {"FP_ARITH_INST_RETIRED2_COMPLEX_SCALAR_HALF"}

# Their group and metric, our group and metric, and where both have it.
LIKE_LIKWID = [
    ("BRANCH", "Branch rate", "BRANCH", "branches_per_instruction", "CLX GNR SRF"),
    ("CLOCK", "Clock [MHz]", "CLOCK", "clock", "CLX GNR SRF"),
    ("DATA", "Load to store ratio", "DATA", "loads_per_store", "CLX GNR SRF"),
    ("FLOPS_DP", "DP [MFLOP/s]", "FLOPS_DP", "dp_rate", "CLX GNR"),
    ("FLOPS", "DP [MFLOP/s]", "FLOPS_DP", "dp_rate", "SRF"),
    ("FLOPS_DP", "Vectorization ratio [%]", "FLOPS_DP", "dp_packed_share", "CLX GNR"),
    ("FLOPS_SP", "SP [MFLOP/s]", "FLOPS_SP", "sp_rate", "CLX GNR SRF"),
    ("FLOPS_HP", "HP [MFLOP/s]", "FLOPS_HP", "hp_rate", "GNR"),
    ("FLOPS_AVX", "Packed DP [MFLOP/s]", "FLOPS_AVX", "avx_double_rate", "CLX GNR"),
    ("MEM", "Memory bandwidth [MBytes/s]", "MEM", "memory_bandwidth", "CLX GNR SRF"),
    ("MEM_DP", "Operational intensity [FLOP/Byte]", "MEM_DP", "operational_intensity", "CLX GNR"),
    # On Granite Rapids and Sierra Forest, likwid's formula leaves out the second half of each channel.
    ("MEM_SP", "Operational intensity [FLOP/Byte]", "MEM_SP", "operational_intensity", "CLX"),
    ("PMM", "PMM bandwidth [MBytes/s]", "PMM", "pmm_bandwidth", "CLX"),
    ("UPI", "Sent data bandwidth [MByte/s]", "UPI", "upi_data_sent_bandwidth", "CLX"),
    ("L2", "L2D load bandwidth [MBytes/s]", "L2", "l2_load_bandwidth", "CLX GNR"),
    ("L3", "L3 bandwidth [MBytes/s]", "L3", "l3_bandwidth", "CLX GNR"),
    ("CACHES", "L2 to/from L3 bandwidth [MBytes/s]", "CACHES", "l2_l3_bandwidth", "CLX"),
    ("CACHES", "Memory bandwidth [MBytes/s]", "CACHES", "l3_dram_bandwidth", "CLX"),
    ("L2CACHE", "L2 miss ratio", "L2CACHE", "l2_miss_share / 100", "CLX GNR"),
    ("L3CACHE", "L3 miss ratio", "L3CACHE", "l3_miss_share / 100", "CLX"),
    ("CYCLE_ACTIVITY", "Cycles without execution [%]", "CYCLE_ACTIVITY", "cycles_without_execution", "CLX GNR"),
    ("CYCLE_ACTIVITY", "Cycles without execution due to L2 [%]", "CYCLE_ACTIVITY", "cycles_with_an_l2_miss", "GNR"),
    ("CYCLE_STALLS", "Stalls caused by L1D misses [%]", "CYCLE_STALLS", "stalls_with_an_l1_miss", "GNR"),
    ("CYCLE_STALLS", "Execution stall rate [%]", "CYCLE_ACCOUNTING", "stalled_share", "CLX GNR"),
    ("DIVIDE", "Avg. divide unit usage duration", "DIVIDE", "cycles_per_divider_period", "CLX GNR SRF"),
    ("TLB_DATA", "L1 DTLB load miss duration [Cyc]", "TLB_DATA", "cycles_per_load_walk", "CLX GNR"),
    ("TLB_INSTR", "L1 ITLB miss duration [Cyc]", "TLB_INSTR", "cycles_per_code_walk", "CLX GNR"),
    ("UOPS_EXEC", "Unused cycles ratio [%]", "UOPS_EXEC", "execute_stall_share", "CLX"),
    ("UOPS_ISSUE", "Unused cycles ratio [%]", "UOPS_ISSUE", "issue_stall_share", "CLX"),
    ("UOPS_RETIRE", "Unused cycles ratio [%]", "UOPS_RETIRE", "retire_stall_share", "CLX"),
    ("TMA", "Speculation [%]", "TMA", "bad_speculation", "CLX SRF"),
    ("TMA", "Back End [%]", "TMA", "backend_bound", "CLX SRF"),
    ("SPECI2M", "SpecI2M data volume [GBytes]", "SPECI2M", "speci2m_bytes / 1e9", "GNR"),
]
# Intel's metric, our group and metric, and where both have it.
LIKE_INTEL = [
    ("Frontend_Bound", "TMA", "frontend_bound", "HSX SKX"),
    ("Bad_Speculation", "TMA", "bad_speculation", "HSX SKX"),
    ("Backend_Bound", "TMA", "backend_bound", "HSX SKX"),
    ("Port_0", "PORT_USAGE", "port_0_busy", "HSX SKX ICX SPR GNR"),
    ("Port_6", "PORT_USAGE", "port_6_busy", "HSX SKX ICX SPR GNR"),
    ("Load_Op_Utilization", "PORT_USAGE", "ports_2_3_10_busy", "SPR GNR"),
    ("Divider", "DIVIDE", "divider_busy_share", "SKX ICX SPR GNR"),
    ("ICache_Misses", "ICACHE", "icache_stall_share", "SPR GNR"),
    ("l1_i_code_read_misses_with_prefetches_per_instr", "ICACHE", "code_requests_per_instruction", "SPR GNR"),
    ("Info_Thread_UopPI", "UOPS", "uops_per_instruction", "SKX"),
    ("Info_Memory_L2MPKI_All", "L2CACHE", "1000 * l2_misses_per_instruction", "SKX SPR GNR"),
    ("Load_STLB_Miss", "TLB_DATA", "load_walk_cycle_share", "SKX ICX SPR GNR"),
    ("uncore_frequency", "UNCORE_CLOCK", "uncore_clock / 1000", "HSX SKX ICX SPR GNR"),
    ("Info_System_MEM_Read_Latency", "MISS_LATENCY", "l3_miss_latency", "SKX ICX SPR"),
    ("llc_demand_data_read_miss_latency", "MISS_LATENCY", "l3_miss_latency", "SPR GNR"),
    ("llc_miss_local_memory_bandwidth_read", "HA", f"home_read_bytes / 1e6 / {SECONDS} / 2", "SKX ICX SPR GNR"),
    ("upi_data_transmit_bw", "UPI", "upi_data_sent_bandwidth", "SKX ICX SPR GNR"),
    ("pmem_memory_bandwidth_total", "PMM", "pmm_bandwidth", "ICX SPR"),
    ("iio_bandwidth_read", "PCIE", "pcie_device_read_bandwidth", "SPR GNR"),
    ("iio_bandwidth_write", "PCIE", "pcie_device_write_bandwidth", "SPR GNR"),
    # Intel's formula holds for a run of one second only.
    ("Info_System_MEM_DRAM_Read_Latency", "DRAM_QUEUE", f"dram_read_queue_time / {SECONDS}", "SKX"),
]
INTEL = {"HSX": "haswell-ep", "SKX": "skylake-sp", "ICX": "icelake-sp", "SPR": "sapphirerapids", "GNR": "graniterapids"}


def count_of(name):
    plain = re.sub("^UNC_[A-Z]+_", "", name).replace(".", "_").replace("READS_REMOTE", "READS_LOCAL")
    return 0 if plain in IDLE else planted(SAME.get(plain, plain))


@functools.cache
def groups_of(model, *options):
    listed = run_json("events", "list", "--groups", "--model", model, *options)["groups"]
    return {group["name"]: group for group in listed}


def our_metrics(tmp_path, model, groups, smt=False):
    events = {event for group in groups for event in groups_of(model)[group]["events"]}
    if smt:
        events |= {"CPU_CLK_UNHALTED.THREAD_ANY", "CPU_CLK_UNHALTED.DISTRIBUTED", "INT_MISC.RECOVERY_CYCLES_ANY"}
    path = store(tmp_path / "counts.json", model, {event: count_of(event) for event in events}, smt)
    rows = run_json("stat", "--from", path, "-g", ",".join(groups))["metrics"]
    return {group: totals({"metrics": [row for row in rows if row["group"] == group]}) for group in groups}


def likwid_value(platform, group, metric):
    """With each count of boxes in the first of them."""
    text = (DATA / "likwid-groups" / platform / f"{group}.txt").read_text()
    events, metrics = re.search(r"EVENTSET\n(.*?)\nMETRICS\n(.*?)\nLONG", text, re.S).groups()
    values, seen = {"time": SECONDS, "inverseClock": 1 / TSC_HZ}, set()
    for counter, event in (line.split() for line in events.splitlines() if line.strip()):
        values[counter] = 0 if "BOX" in counter and event in seen else count_of(event)
        seen.add(event)
    formulas = dict(line.rsplit(None, 1) for line in metrics.splitlines() if line.strip())
    return eval(next(formula for name, formula in formulas.items() if name.strip() == metric), {}, values)


@pytest.mark.parametrize("platform", ["CLX", "GNR", "SRF"])
def test_groups_give_what_likwids_give(tmp_path, platform):
    pairs = [pair for pair in LIKE_LIKWID if platform in pair[4]]
    ours = our_metrics(tmp_path, LIKWID[platform], {pair[2] for pair in pairs})
    found = {pair: eval(pair[3], {}, ours[pair[2]]) for pair in pairs}
    assert found == pytest.approx({pair: likwid_value(platform, *pair[:2]) for pair in pairs})


@pytest.mark.parametrize("smt", [False, True])
@pytest.mark.parametrize("platform", INTEL)
def test_groups_give_what_intels_metrics_give(tmp_path, platform, smt):
    pairs = [pair for pair in LIKE_INTEL if platform in pair[3]]
    ours = our_metrics(tmp_path, INTEL[platform], {pair[1] for pair in pairs}, smt)
    metrics = {metric["MetricName"]: metric for metric in intel_metrics(platform)}
    counts = {event: count_of(event) for event in events_of(metrics.values())}
    found = {pair: eval(pair[2], {}, ours[pair[1]]) for pair in pairs}
    assert found == pytest.approx({pair: python_value(metrics[pair[0]], counts, smt) for pair in pairs})


def test_dram_pages_and_the_mesh_give_what_is_worked_out_by_hand(tmp_path):
    counts = {"UNC_M_CAS_COUNT.ALL": 6000, "UNC_M_ACT_COUNT.ALL": 2400, "UNC_M_PRE_COUNT.ALL": 2400,
              "UNC_M_PRE_COUNT.PGT": 1800, "UNC_CHA_HORZ_RING_BL_IN_USE.LEFT_EVEN": 1e6 * SOCKETS * BOXES,
              "UNC_CHA_HORZ_RING_BL_IN_USE.LEFT_ODD": 0}
    rows = run_json("stat", "--from", store(tmp_path / "c.json", "icelake-sp", counts), "-g", "DRAM_PAGES,MESH")
    found = {(row["name"], row["scope"]): row["value"] for row in rows["metrics"]}
    assert [found[f"dram_page_{kind}_share", "total"] for kind in ("hit", "empty", "conflict")] == [60, 30, 10]
    assert found["mesh_left_bandwidth", "socket1/box2"] == 32 / SECONDS


@pytest.mark.parametrize("model, least", [("skylake-sp", 25), ("cascadelake", 26), ("icelake-sp", 21),
                                          ("sapphirerapids", 27), ("emeraldrapids", 27), ("graniterapids", 22),
                                          ("sierraforest", 14)])
def test_a_server_has_more_groups_than_in_likwid(model, least):
    asked_for = """FLOPS_DP FLOPS_SP ROOFLINE CYCLE_ACCOUNTING L2CACHE CYCLE_STALLS DIVIDE ICACHE UOPS FALSE_SHARE NUMA
        CACHES MISS_LATENCY DRAM_PAGES DRAM_QUEUE PCIE UNCORE_CLOCK""".split()
    asked_for += ["PORT_USAGE", "CYCLE_ACTIVITY", "MESH"] if model != "sierraforest" else []
    assert set(asked_for) <= set(groups_of(model)) and len(groups_of(model)) > least


# Names that Intel lists only for a relative with the same hardware, or for each port of a stack.
UNLISTED = {"skylake-sp": "OCR.ALL_READS|ALL_PARTS", "cascadelake": "ALL_PARTS",
            "icelake-sp": "ALL_PARTS|ALL_DEMAND_REFERENCES"}


@pytest.mark.parametrize("model, core_type, lists", [
    ("skylake", "p", "SKL/events/*"), ("skylake-sp", "p", "SKX/events/*"), ("cascadelake", "p", "CLX/events/*"),
    ("icelake-sp", "p", "ICX/events/*"), ("sapphirerapids", "p", "SPR/events/*"),
    ("graniterapids", "p", "GNR/events/*"), ("sierraforest", "", "SRF/events/*"),
    ("alderlake", "p", "ADL/events/*goldencove*"), ("alderlake", "e", "ADL/events/*gracemont*"),
    ("meteorlake", "p", "MTL/events/*redwoodcove*"), ("meteorlake", "e", "MTL/events/*crestmont*"),
    ("lunarlake", "p", "LNL/events/*lioncove*"), ("lunarlake", "e", "LNL/events/*skymont*"),
])
def test_the_built_in_codes_of_groups_are_intels(model, core_type, lists):
    choice = ("--core-type", core_type) if model.endswith(("alderlake", "meteorlake", "lunarlake")) else ()
    texts = sorted({text for group in groups_of(model, *choice).values()
                    for text in group["events"] if text[0].isupper()})
    listed = {entry["EventName"] for path in PERFMON.glob(lists) if "core" in path.name
              for entry in json.loads(path.read_text())["Events"]}
    unlisted = [text for text in texts if text.split(":")[0] not in listed]
    assert [text for text in unlisted if not re.search(UNLISTED.get(model, "^$"), text)] == []

    def bits(*options):
        events = run_json("events", "encode", "--model", model, *choice, *options, *texts)["events"]
        return {text: [event[key] for key in ("unit", "config", "extra")] for text, event in zip(texts, events)}

    assert bits() == bits("--perfmon", PERFMON)
