"""Intel's metrics against Python's reading of their files, and against real recordings."""

import json
import shutil

import pytest
from harness import needs_data, run, run_json
from planted_counts import (PERFMON, SECONDS, events_of, from_file, intel_metrics, planted, python_value, store, totals)

pytestmark = needs_data
PLATFORMS = {"HSX": "haswell-ep", "BDX": "broadwell-ep", "SKX": "skylake-sp", "ICX": "icelake-sp",
             "SPR": "sapphirerapids", "GNR": "graniterapids", "ADL": "alderlake", "LNL": "lunarlake",
             "GRR": "grandridge", "CWF": "clearwaterforest"}
WITHOUT_SMT = ("LNL", "GRR", "CWF")


def retire_latency(platform):
    files = list(PERFMON.glob(f"{platform}/metrics/*retire_latency.json"))
    means = json.loads(files[0].read_text())["Data"] if files else {}
    return lambda event: means.get(event, {}).get("MEAN")


def sim_stat(model, *arguments, **options):
    return run_json("stat", "--machine", f"sim:{model}", "--perfmon", PERFMON, *arguments, **options)


@pytest.mark.parametrize("platform, smt", [(platform, smt) for platform in PLATFORMS for smt in (False, True)
                                           if not (smt and platform in WITHOUT_SMT)])
def test_every_metric_and_threshold_is_what_python_makes_of_it(tmp_path, platform, smt):
    metrics = intel_metrics(platform)
    counts = {name: planted(name) for name in events_of(metrics)}
    result = from_file(store(tmp_path / "counts.json", PLATFORMS[platform], counts, smt), "-M", "all")
    expected = {metric["MetricName"]: python_value(metric, counts, smt, retire_latency(platform)) for metric in metrics}
    # Intel's formula holds for a run of one second only.
    if "Info_System_MEM_DRAM_Read_Latency" in expected:
        expected["Info_System_MEM_DRAM_Read_Latency"] *= SECONDS
    assert totals(result) == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert sum(value is not None for value in expected.values()) > 0.8 * len(metrics)

    above = {row["name"]: row["above_threshold"] for row in result["metrics"] if row["scope"] == "total"}
    by_legacy_name = {metric["LegacyName"]: expected[metric["MetricName"]] for metric in metrics}
    for metric in metrics:
        threshold = metric.get("Threshold", {})
        values = {entry["Alias"]: by_legacy_name[entry["Value"]] for entry in threshold.get("ThresholdMetrics", [])}
        if threshold.get("Formula") and values and None not in (*values.values(), expected[metric["MetricName"]]):
            formula = threshold["Formula"].replace("&", " and ").replace("|", " or ")
            assert above[metric["MetricName"]] == eval(formula, {}, values), metric["MetricName"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_event_of_every_metric_can_be_encoded(platform):
    names = events_of(intel_metrics(platform))
    if platform == "LNL":  # No source has the address of its uncore's clock.
        names = [name for name in names if name != "UNC_CLOCK.SOCKET"]
    events = run_json("events", "encode", "--model", PLATFORMS[platform], "--perfmon", PERFMON, *names)["events"]
    assert len(events) == len(names)


def test_the_limits_of_e_cores_are_fractions(tmp_path):
    slots = {"TOPDOWN_FE_BOUND.ALL_P": 900, "TOPDOWN_BE_BOUND.ALL_P": 900, "CPU_CLK_UNHALTED.CORE": 1000}
    result = from_file(store(tmp_path / "c.json", "grandridge", slots), "-M", "Frontend_Bound,Backend_Bound")
    found = {row["name"]: (row["value"], row["above_threshold"]) for row in result["metrics"]}
    assert found == {"Frontend_Bound": (15, False), "Backend_Bound": (15, True)}


def perf_csv(path, counts):
    path.write_text("".join(f"{count},,{name},1000000,100.00,,\n" for name, count in counts.items()))
    return path


def test_a_recording_of_perf_metrics_gives_what_perf_printed(tmp_path):
    classes = {"retiring": 1554116, "bad-spec": 1289585, "fe-bound": 2810636, "be-bound": 2810636,
               "heavy-ops": 231464, "br-mispredict": 1223453, "fetch-lat": 1884779, "mem-bound": 1454917}
    counts = {"slots": 8431908, **{f"topdown-{name}": count for name, count in classes.items()}}
    printed = {"Retiring": 18.4, "Bad_Speculation": 15.2, "Frontend_Bound": 33.2, "Backend_Bound": 33.2,
               "Heavy_Operations": 2.7, "Branch_Mispredicts": 14.5, "Fetch_Latency": 22.3, "Memory_Bound": 17.2}
    # perf leaves out Intel's correction for dropped uops, and so did not count them.
    result = from_file(perf_csv(tmp_path / "c.csv", counts), "--model", "spr", "--topdown", "2")
    assert totals(result)["Frontend_Bound"] is None and "INT_MISC.UOP_DROPPING" in " ".join(result["notes"])
    counts["INT_MISC.UOP_DROPPING"] = 0
    found = totals(from_file(perf_csv(tmp_path / "c.csv", counts), "--model", "spr", "--topdown", "2"))
    assert {name: round(found[name], 1) for name in printed} == printed


def test_a_recording_of_four_slots_gives_what_perf_printed(tmp_path):
    counts = {"cycles": 1361628527, "uops_issued.any": 765949145, "idq_uops_not_delivered.core": 1883830591,
              "int_misc.recovery_cycles": 48237080, "uops_retired.retire_slots": 581798385}
    path = perf_csv(tmp_path / "c.csv", counts)
    found = totals(from_file(path, "--model", "skylake-sp", "-M", "TopdownL1", "-g", "TMA"))
    for name, share in {"Frontend_Bound": 34.59, "Bad_Speculation": 6.92, "Retiring": 10.68,
                        "Backend_Bound": 47.81}.items():
        assert round(found[name], 2) == round(found[name.lower()], 2) == share


def test_a_recording_of_likwid_gives_what_likwid_printed(tmp_path):
    counts = {"instructions": 321342, "cycles": 450498, "ref-cycles": 1118900, "L1D.REPLACEMENT": 6670}
    found = totals(from_file(perf_csv(tmp_path / "c.csv", counts), "--model", "skylake", "-g", "CLOCK,L2",
                             "--set", "time=0.00215778,tsc_hz=4007.79e6"))
    printed = {"cycles_per_instruction": 1.4019, "clock": 1613.64, "l2_load_bandwidth": 197.83}
    assert {name: found[name] for name in printed} == pytest.approx(printed, rel=5e-5)


def test_conditions_on_constants_choose_the_events():
    def counted(options):
        result = sim_stat("skylake-sp" + options, "-C", "1", "-M", "tma_frontend_bound", "--duration", "0.01")
        return {row["event"] for row in result["totals"]} - {"IDQ_UOPS_NOT_DELIVERED.CORE"}

    assert counted("") == {"CPU_CLK_UNHALTED.THREAD_ANY"}
    assert counted(",smt=off") == {"CPU_CLK_UNHALTED.THREAD"}


def test_a_metric_has_only_the_scopes_in_which_it_holds():
    result = sim_stat("skylake-sp", "-C", "1", "--workload", "chase:1M", "-M",
                      "Info_Thread_IPC,Info_Core_CoreIPC,Info_System_Core_Frequency,Info_System_CPUs_Utilized")
    scopes = {}
    for row in result["metrics"]:
        scopes.setdefault(row["name"], []).append(row["scope"])
    assert scopes == {"Info_Thread_IPC": ["cpu1", "total"], "Info_Core_CoreIPC": ["socket0/core1", "total"],
                      "Info_System_Core_Frequency": ["socket0", "total"], "Info_System_CPUs_Utilized": ["total"]}
    assert totals(result)["Info_Core_CoreIPC"] == pytest.approx(totals(result)["Info_Thread_IPC"], rel=0.02)
    assert totals(result)["Info_System_Core_Frequency"] == pytest.approx(2.3)


def test_eight_flops_are_not_counted_as_four_on_skylake():
    result = sim_stat("skylake-sp", "-C", "1", "-M", "Info_System_GFLOPs", "--duration", "0.1")
    assert {"0x18c7", "0x60c7"} <= {event["config"] for event in result["events"]}


def test_an_assumed_retire_latency_is_named_until_it_is_set(tmp_path):
    counts = {name: planted(name) for name in events_of(intel_metrics("GNR"))}
    path = store(tmp_path / "c.json", "graniterapids", counts)
    parameter = "retire_latency.frontend_retired.l2_miss"
    assumed = from_file(path, "-M", "Code_L2_Miss")
    assert assumed["metrics"][-1]["assumes"] == [parameter] and "retire latency" in " ".join(assumed["notes"])
    twice = 2 * retire_latency("GNR")("FRONTEND_RETIRED.L2_MISS")
    given = from_file(path, "-M", "Code_L2_Miss", "--set", f"{parameter}={twice}")
    assert given["metrics"][-1]["assumes"] == [] and given["notes"] == []
    assert given["metrics"][-1]["value"] == pytest.approx(2 * assumed["metrics"][-1]["value"])


def test_names_are_listed_and_a_wrong_one_gets_its_likes():
    listed = run_json("events", "list", "--metrics", "--model", "spr", "--perfmon", PERFMON)["metrics"]
    assert [row["name"] for row in listed] == [metric["MetricName"] for metric in intel_metrics("SPR")]
    options = ["stat", "--machine", "sim:sapphirerapids", "--duration", "0.01"]
    assert "Info_Thread_IPC" in run(*options, "--perfmon", PERFMON, "-M", "IPC", status=2).stderr
    assert "events fetch" in run(*options, "-M", "cpi", status=2).stderr
    assert "1 to 6" in run(*options, "--perfmon", PERFMON, "--topdown", "7", status=2).stderr


def test_fetch_brings_the_metrics_and_does_without_them(tmp_path):
    def fetch(source, folder):
        return run_json("events", "fetch", "--model", "graniterapids", "--from", source, "--perfmon", folder)

    fetch(PERFMON, tmp_path / "whole")
    listed = run_json("events", "list", "--metrics", "--model", "gnr", "--perfmon", tmp_path / "whole")["metrics"]
    assert len(listed) == len(intel_metrics("GNR"))
    assert (tmp_path / "whole/GNR/metrics/graniterapids_retire_latency.json").exists()
    shutil.rmtree(tmp_path / "whole/GNR/metrics")
    assert "graniterapids_metrics.json" in fetch(tmp_path / "whole", tmp_path / "events")["notes"][0]
