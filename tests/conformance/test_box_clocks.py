"""The clock that vouches for each box, against Intel's lists."""

import json
import tomllib

import pytest
from harness import DATA, SOURCE, needs_data

pytestmark = needs_data
PLATFORMS = {"JKT": "sandybridge-ep", "HSX": "haswell-ep", "BDX": "broadwell-ep", "SKX": "skylake-sp",
             "ICX": "icelake-sp", "SPR": "sapphirerapids", "GNR": "graniterapids"}
UNITS = {"CBO": "cbox", "SBO": "sbox", "QPI LL": "qpi", "UPI LL": "upi", "MCHBM": "hbm"}


def clocks_of(name):
    platform = tomllib.loads((SOURCE / f"uncore/data/uncore/{name}.toml").read_text())
    own = {box: table["clock"] for box, table in platform.get("box", {}).items() if table and "clock" in table}
    return {**(clocks_of(platform["base"]) if "base" in platform else {}), **own}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_clock_is_an_event_that_intel_calls_clockticks(platform):
    listed = {
        (UNITS.get(entry["Unit"], entry["Unit"].lower()), int(entry["EventCode"], 0) | int(entry["UMask"], 0) << 8)
        for path in (DATA / "perfmon" / platform / "events").glob("*uncore*.json")
        for entry in json.loads(path.read_text())["Events"]
        if entry["EventName"].endswith("CLOCKTICKS") and entry["Counter"].startswith("0,1")
    }
    clocks = clocks_of(PLATFORMS[platform])
    assert "imc" in clocks and set(clocks.items()) <= listed
