"""Names that need no download, against the copy of Intel's lists that is compiled into perf.

It covers the models whose lists are not among the test data. perf takes its CPU and its PMUs from the environment.
"""

import os
import re
import shutil
import subprocess

import pytest
from harness import run_json

pytestmark = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
MODELS = ["1E-5", "25-2", "2E-6", "2F-2", "3A-9", "3E-4", "55-7", "8C-1", "A7-1"]
BOXES = ["cbox_0", "ha_0", "imc_0", "r2pcie", "r3qpi_0", "qpi_0", "pcu", "ubox", "irp"]
# perf gives the first its architectural code, and leaves out the umask of the second. Of the others, perf 6.1 has masks
# that Intel has corrected since.
CHANGED_BY_PERF = ("INST_RETIRED.ANY_P", "UNC_P_POWER_STATE_OCCUPANCY", "OCR.ALL_READS.L3_MISS_LOCAL_DRAM.SNOOP_MISS",
                   "OCR.ALL_READS.L3_MISS_REMOTE_DRAM.SNOOP_MISS")
SHIFTS = {"event": 0, "umask": 8, "edge": 18, "any": 21, "inv": 23, "cmask": 24}


def perf_events(model, sysfs):
    for pmu in ["cpu", *(f"uncore_{box}" for box in BOXES)]:
        folder = sysfs / "bus/event_source/devices" / pmu
        (folder / "format").mkdir(parents=True)
        (folder / "type").write_text("4\n")
        if pmu != "cpu":
            (folder / "cpumask").write_text("0\n")
    text = subprocess.run(["perf", "list", "--details", "pmu"], capture_output=True, text=True,
                          env={**os.environ, "SYSFS_PATH": str(sysfs), "PERF_CPUID": model}).stdout
    entries = re.findall(r"^  (\S+)\s*\n(?: {7,}.*\n)*? {8}\w+/(\S+=\S+)/", text, re.MULTILINE)
    return {name.upper(): {key: int(value, 0) for key, value in re.findall(r"(\w+)=(0x[0-9a-fA-F]+|\d+)", terms)}
            for name, terms in entries if not name.upper().startswith(CHANGED_BY_PERF)}


@pytest.mark.parametrize("model", MODELS)
def test_names_have_the_bits_that_perf_gives_them(model, tmp_path):
    model = f"GenuineIntel-6-{model}"
    known = perf_events(model, tmp_path)
    if not known:
        pytest.skip("this perf lists no events for another CPU")
    pairs = [(event, known[event["name"].upper()]) for event in run_json("events", "list", "--model", model)["events"]
             if event["name"].upper() in known and event["config"] and event["fixed"] is None]
    assert len(pairs) > 150
    wrong = []
    for event, terms in pairs:
        ours, theirs = int(event["config"], 16), sum(terms.get(field, 0) << at for field, at in SHIFTS.items())
        if event["unit"] != "core":  # perf's copy has lost the ninth bit of some codes.
            ours, theirs = ours & 0xffff, (theirs - (terms.get("event", 0) & ~0xff)) & 0xffff
        extra = [hex(terms[name]) for name in ("offcore_rsp", "ldlat", "frontend") if name in terms]
        if ours != theirs or extra not in ([], list(event["extra"].values())):
            wrong.append(f"{event['name']}: {ours:#x} {event['extra']}, not {theirs:#x} {extra}")
    assert wrong == []
