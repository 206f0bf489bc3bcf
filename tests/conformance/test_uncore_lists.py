"""Every uncore event of Intel's lists, against an independent reading of its fields."""

import json

import pytest
from harness import DATA, needs_data, run, run_json

pytestmark = needs_data
PERFMON = DATA / "perfmon"
MODELS = {"SNB": "2A", "JKT": "2D", "HSW": "3C", "HSX": "3F", "BDX": "4F", "SKL": "5E", "SKX": "55-4", "ICL": "7E",
          "ICX": "6A", "SPR": "8F", "GNR": "AD", "ADL": "97", "SRF": "AF", "GRR": "B6", "CWF": "DD", "MTL": "AA",
          "LNL": "BD", "PTL": "CC"}
UNITS = {"CBO": "cbox", "SBO": "sbox", "QPI LL": "qpi", "UPI LL": "upi", "MCHBM": "hbm", "NCU": "clock",
         "HAC_CBO": "hac_cbox"}
NOT_ESTABLISHED = {("JKT", "IRP"), ("SPR", "M2HBM"), ("LNL", "SANTA"),
                   *((platform, "CHACMS") for platform in ("GNR", "SRF", "GRR", "CWF"))}
ANY_STATE = {"JKT": 0x7c0000, "HSX": 0xfe0000, "BDX": 0xfe0000, "SKX": 0x7fe0000}


def options(platform):
    return "--model", f"GenuineIntel-6-{MODELS[platform]}", "--perfmon", PERFMON


def number(entry, field):
    return int(entry.get(field, "0"), 0)


def config_of(platform, entry):
    shifts = {"EventCode": 0, "UMask": 8, "EdgeDetect": 18, "ExtSel": 21, "Invert": 23, "CounterMask": 24,
              "PortMask": 36, "FCMask": 44 if platform == "SKX" else 48}
    if not number(entry, "PortMask") and not number(entry, "FCMask"):
        shifts["UMaskExt"] = 32
    return sum(number(entry, field) << shift for field, shift in shifts.items())


def filters_of(platform, entry):
    """The bits that must be set, for an event that needs nothing from the user."""
    code = number(entry, "EventCode") if entry["Unit"] in ("CBO", "CHA") and platform in ANY_STATE else None
    if code == 0x34:
        return {"filter0": ANY_STATE[platform]}
    if platform == "SKX" and code in (0x35, 0x36):
        return {"filter1": number(entry, "FILTER_VALUE") or 0x3b}
    return {}


def check(platform, entry, event):
    free = entry.get("CounterType") == "FREERUN"
    unit = UNITS.get(entry["Unit"], entry["Unit"].lower())
    if (platform, entry["Unit"]) in NOT_ESTABLISHED or (platform == "ICX" and free and int(entry["Counter"]) > 8):
        assert event["config"] is None and "not established" in event["note"]
    elif free:
        assert (event["unit"], event["counters"]) == (unit + "_free_running", [])
        assert event["free_running"] is not None
    elif entry["Counter"].upper() == "FIXED":
        assert (event["fixed"], event["counters"]) == (0, [])
    else:
        assert (event["unit"], int(event["config"], 16), event["fixed"]) == (unit, config_of(platform, entry), None)
        assert event["counters"] and set(event["counters"]) <= set(map(int, entry["Counter"].split(",")))
        assert {name: int(value, 16) for name, value in event["extra"].items() if value != "0x0"} == filters_of(
            platform, entry)


@pytest.mark.parametrize("platform", MODELS)
def test_every_uncore_event_encodes_to_its_fields(platform):
    events = {event["name"].upper(): event for event in run_json("events", "list", *options(platform))["events"]}
    entries = [entry for path in PERFMON.glob(f"{platform}/events/*uncore*.json")
               for entry in json.loads(path.read_text())["Events"]]
    assert entries
    for entry in entries:
        event = events[entry["EventName"].upper()]
        assert event["source"] == "intel"
        check(platform, entry, event)


@pytest.mark.parametrize("platform, name, status, text", [
    ("SPR", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD_LOCAL", 0, "0xc816fe00000135"),
    ("HSX", "UNC_C_TOR_INSERTS.OPCODE:opc=DRd", 0, "0x18200000"),
    ("SKX", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD:opc=RFO", 2, "conflicts"),
    ("HSX", "UNC_H_RING_AD_USED.CW:umask=0xc", 2, "conflicts"),
    ("SPR", "UNC_M2HBM_CLOCKTICKS", 2, "not established"),
])
def test_names_with_modifiers(platform, name, status, text):
    done = run("events", "encode", name, *options(platform), status=status)
    assert text in done.stdout + done.stderr


def test_the_second_memory_controller_of_a_client():
    events = run_json("events", "encode", "UNC_MC0_RDCAS_COUNT_FREERUN", "UNC_MC1_RDCAS_COUNT_FREERUN",
                      "uncore_imc_free_running_1/data_read/", *options("ADL"))["events"]
    assert [(event["box"], event["free_running"]) for event in events] == [(0, 1), (1, 1), (1, 1)]
