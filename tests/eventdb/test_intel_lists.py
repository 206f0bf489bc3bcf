"""The catalogue against an independent reading of Intel's lists."""

import functools
import json
import re

import pytest
from harness import DATA, needs_data, run, run_json

pytestmark = needs_data
PERFMON = DATA / "perfmon"
PLATFORMS = {
    "nehalem-ep": "NHM-EP/events/*", "westmere-ep": "WSM-EP-DP/events/*", "sandybridge": "SNB/events/*",
    "sandybridge-ep": "JKT/events/*", "haswell": "HSW/events/*", "haswell-ep": "HSX/events/*",
    "broadwell-ep": "BDX/events/*", "skylake": "SKL/events/*", "skylake-sp": "SKX/events/*",
    "icelake": "ICL/events/*", "icelake-sp": "ICX/events/*", "sapphirerapids": "SPR/events/*",
    "graniterapids": "GNR/events/*", "alderlake:p": "ADL/events/*goldencove", "alderlake:e": "ADL/events/*gracemont",
    "cascadelake": "CLX/events/*", "sierraforest": "SRF/events/*", "grandridge": "GRR/events/*",
    "meteorlake:p": "MTL/events/*redwoodcove", "meteorlake:e": "MTL/events/*crestmont",
    "lunarlake:p": "LNL/events/*lioncove", "lunarlake:e": "LNL/events/*skymont",
    "pantherlake:p": "PTL/events/*cougarcove", "pantherlake:e": "PTL/events/*darkmont",
    "clearwaterforest": "CWF/events/*", "novalake:p": "NVL/events/*coyotecove", "novalake:e": "NVL/events/*arcticwolf",
}


def model_options(platform, lists=True):
    model, _, core_type = platform.partition(":")
    return ["--model", model, *(["--core-type", core_type] if core_type else []), *(["--perfmon", PERFMON] * lists)]


def core_entries(platform):
    (path,) = PERFMON.glob(PLATFORMS[platform] + "_core.json")
    return json.loads(path.read_text())["Events"]


@functools.cache
def listed(platform, lists=True):
    events = run_json("events", "list", *model_options(platform, lists))["events"]
    return {event["name"].upper(): event for event in events}


def number(entry, field):
    return int(entry.get(field, "0").split(",")[0], 0)


def config_of(entry):
    shifts = {"EventCode": 0, "UMask": 8, "EdgeDetect": 18, "AnyThread": 21, "Invert": 23, "CounterMask": 24,
              "Equal": 36, "UMaskExt": 40}
    return sum(number(entry, field) << shift for field, shift in shifts.items())


def test_no_core_list_is_left_out():
    covered = {path for pattern in PLATFORMS.values() for path in PERFMON.glob(pattern + "_core.json")}
    assert covered == set(PERFMON.glob("*/events/*_core.json"))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_core_event_encodes_to_its_fields(platform):
    entries = core_entries(platform)
    names = [entry["EventName"].lower() for entry in entries]
    events = run_json("events", "encode", *model_options(platform), *names)["events"]
    assert len(events) == len(entries)
    for entry, event in zip(entries, events):
        name = entry["EventName"]
        assert event["source"] == "intel", name
        if entry["Counter"].startswith("Fixed"):
            assert event["fixed"] == (number(entry, "UMask") or int(entry["Counter"][-1])) - 1, name
            continue
        assert int(event["config"], 16) == config_of(entry), name
        assert event["counters"] and set(event["counters"]) <= set(map(int, entry["Counter"].split(","))), name
        address = number(entry, "MSRIndex")
        assert event["extra"] == ({hex(address): hex(number(entry, "MSRValue"))} if address else {}), name
        assert event["taken_alone"] or not number(entry, "TakenAlone"), name


@pytest.mark.parametrize("platform", [*list(PLATFORMS)[:15], "novalake:p"])
def test_every_core_event_decodes_back(platform):
    entries = [entry for entry in core_entries(platform) if not entry["Counter"].startswith("Fixed")]
    configs = sorted({config_of(entry) for entry in entries})
    rows = run_json("events", "decode", *model_options(platform), *(f"0x186={c | 0x430000:#x}" for c in configs))
    names = {config: row["names"] for config, row in zip(configs, rows["registers"])}
    for entry in entries:
        assert entry["EventName"] in names[config_of(entry)]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_no_name_changes_its_bits_or_gains_a_counter_without_the_lists(platform):
    with_lists = listed(platform)
    compared = 0
    for name, event in listed(platform, lists=False).items():
        intel = with_lists[name]
        if intel["source"] != "intel" or event["config"] is None:
            continue
        compared += 1
        for key in ("unit", "config", "extra", "fixed"):
            assert event[key] == intel[key], f"{name}: {key}"
        assert set(event["counters"]) <= set(intel["counters"]), name
        assert event["taken_alone"] or not intel["taken_alone"], name
    assert compared >= (10 if platform == "novalake:e" else 20)


def test_every_uncore_name_is_listed():
    for platform in ("haswell-ep", "skylake-sp", "sapphirerapids"):
        for path in PERFMON.glob(PLATFORMS[platform] + "uncore*.json"):
            names = {entry["EventName"].upper() for entry in json.loads(path.read_text())["Events"]}
            assert names <= set(listed(platform))


def test_the_sources_disagree_where_libpfm4_is_wrong():
    rows = run_json("events", "diff", "--sources", *model_options("haswell-ep"))["differences"]
    ring = next(row for row in rows if row["name"] == "UNC_H_RING_AD_USED.CW")
    assert (ring["intel"], ring["without_lists"]) == ("0x33e", "corrected")
    assert ring["libpfm4"] == "0x333e"
    assert "none" not in {row["without_lists"] for row in rows}


def test_a_code_changes_its_meaning():
    models = ["--model", "westmere-ep", "--model", "nehalem-ep", "--model", "skylake"]
    for lists in ([], ["--perfmon", PERFMON]):
        rows = run_json("events", "diff", *models, *lists)["codes"]
        row = next(row for row in rows if row["code"] == "08H/04H")
        assert row["westmere-ep"] == ["DTLB_LOAD_MISSES.WALK_CYCLES"] and row["nehalem-ep"] is None
        assert row["skylake"] == ["DTLB_LOAD_MISSES.WALK_COMPLETED_2M_4M"] and row["verdict"] == "changed"
        assert "2EH/41H" not in {row["code"] for row in rows}


def test_an_event_of_another_cpu_is_refused_but_its_code_is_allowed():
    error = run("events", "encode", "UNC_M_RPQ_OCCUPANCY", *model_options("broadwell-ep"), status=2).stderr
    assert re.search(r"have it: .*sandybridge-ep.*skylake-sp", error) and "fetch" not in error
    (event,) = run_json("events", "encode", "uncore_imc/event=0x80/", *model_options("broadwell-ep"))["events"]
    assert (event["config"], event["note"]) == ("0x80", "undocumented")
    result = run_json("stat", "--machine", "sim:broadwell-ep", "--perfmon", PERFMON, "--duration", "0.01",
                      "-e", "uncore_imc/event=0x80/,uncore_imc/event=4,umask=3/")
    assert [note.split()[0] for note in result["notes"] if "undocumented" in note] == ["uncore_imc/event=0x80/"]


def test_a_name_without_its_umask_is_intels_sub_events():
    events = run_json("events", "encode", "UNC_H_RING_AD_USED", *model_options("haswell-ep"))["events"]
    assert sorted(int(event["config"], 16) >> 8 for event in events) == [1, 2, 3, 4, 8, 12]
