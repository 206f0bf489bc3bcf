"""likwid's group files and -g EVENT:COUNTER, on simulated machines."""

import pytest
from harness import run, run_json

STAT = ("stat", "--machine", "sim:haswell-ep", "-C", "0", "--workload", "chase:64M")
CHANNELS = range(8)
GROUP = f"""SHORT Reads from memory

EVENTSET
FIXC0 INSTR_RETIRED_ANY
FIXC1 CPU_CLK_UNHALTED_CORE
PMC0:KERNEL L1D_REPLACEMENT
TMP0 TEMP_CORE
{chr(10).join(f"MBOX{n}C0 CAS_COUNT_RD" for n in CHANNELS)}

METRICS
Runtime unhalted [s] FIXC1*inverseClock
CPI  FIXC1/FIXC0
Fills per 1000 [1/kI] 1.E03*PMC0:KERNEL/FIXC0
Temperature [C] TMP0
Read volume [B] 64.0*({"+".join(f"MBOX{n}C0" for n in CHANNELS)})

LONG
Any text: PMC9 = ?
"""


@pytest.mark.parametrize("text", [GROUP, "\ufeff" + GROUP.replace("\n", " \r\n")], ids=["plain", "windows"])
def test_a_group_file_gives_its_formulas(text, tmp_path):
    path = tmp_path / "READS.txt"
    path.write_bytes(text.encode())
    result = run_json(*STAT, "-g", path, "-e", "UNC_M_CAS_COUNT.RD,cycles:u,instructions:u,r0151")
    counts = {row["event"]: row["value"] for row in result["totals"] if row["scope"] == "total"}
    metrics = {row["name"]: row for row in result["metrics"] if row["scope"] == "total"}
    assert list(metrics) == ["Runtime unhalted", "CPI", "Fills per 1000", "Read volume"]
    assert metrics["CPI"]["value"] == pytest.approx(counts["cycles:u"] / counts["instructions:u"])
    assert metrics["Fills per 1000"]["value"] == pytest.approx(1000 * counts["r0151"] / counts["instructions:u"])
    # The machine has fewer channels than the file lists.
    assert metrics["Read volume"]["value"] == 64 * counts["UNC_M_CAS_COUNT.RD"] > 0
    assert metrics["Read volume"]["unit"] == "B" and any("TEMP_CORE" in note for note in result["notes"])


@pytest.mark.parametrize("old, new, fragment", [
    ("L1D_REPLACEMENT", "L1D_REPLACED", ":6: haswell-ep has no event"),
    ("PMC0:KERNEL L1D", "FIXC1 L1D", ":6: FIXC1 has an event already"),
    ("FIXC1/FIXC0", "FIXC1/PMC3", ":19: the formula uses PMC3"),
    ("FIXC1/FIXC0", "FIXC1/(", ":19: "),
    ("EVENTSET", "EVENTS", ":3: "),
])
def test_an_error_names_its_line(old, new, fragment, tmp_path):
    path = tmp_path / "READS.txt"
    path.write_text(GROUP.replace(old, new))
    assert f"{path}{fragment}" in run(*STAT, "-g", path, status=2).stderr


def test_events_after_g_are_counted():
    events = "L1D_REPLACEMENT:PMC0,INSTR_RETIRED_ANY:FIXC0"
    assert run_json(*STAT, "-g", events)["totals"] == run_json(*STAT, "-e", events)["totals"]
