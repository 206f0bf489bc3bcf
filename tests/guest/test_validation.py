"""A whole validation on Linux's msr and PMU drivers. The emulated counters follow the clock, whatever a kernel does."""

import json

import pytest
from guests import WITH_LISTS
from harness import needs_data

EVENTS = "'L2_R*,BR_INST_RETIRED.*,UOPS_RETIRED.*,OCR.DEMAND_RFO.*,UNC_CHA_REQUESTS.READS*'"


@needs_data
@pytest.mark.guest("sapphirerapids")
def test_all_is_interrupted_resumed_and_leaves_the_machine_as_found(guest, tmp_path):
    registers = [0x186, 0x187, 0x188, 0x189, 0x1a4, 0x1a6, 0x1a7]
    before = [guest.rdmsr(1, address) for address in registers]
    command = (f"env {WITH_LISTS} pmukit validate --all -C 1 -e {EVENTS} --kernel loop,nops,l2-code "
               "-o report.json --html report.html")
    pid = guest.start(command)
    guest.wait_until("test -e report.json.unfinished")
    guest.run(f"kill -INT {pid}")
    assert guest.wait(pid) == 130
    assert "of an earlier run" in guest.run(command, status=4).stderr
    assert [guest.rdmsr(1, address) for address in registers] == before

    report = json.loads(guest.fetch("report.json", tmp_path).read_text())
    rows = {row["event"]: row for row in report["listed_events"]}
    assert report["machine"]["access"] == "msr" and not report["machine"]["simulated"] and len(rows) >= 40
    assert all(len(row["rates"]) == 3 for row in rows.values())
    # No such counter follows the instructions, and no claim that it does may pass.
    claimed = [row for row in report["results"] if row["basis"] == "single-stepping" and row["measured"] is not None]
    assert claimed and not [row for row in claimed if row["verdict"] == "matches"]
    assert "UOPS_RETIRED.SLOTS" in guest.fetch("report.html", tmp_path).read_text()


@pytest.mark.guest("sapphirerapids")
@pytest.mark.parametrize("route", ["msr", "perf"])
def test_a_relation_within_one_pass_gives_the_ratio_of_its_codes(guest, route):
    guest.write("own.toml", '[[relation]]\nevent = "r0877 - r0277"\nequals = "r0277"\ntimes = 2.434\nsame_pass = true\n'
                            'kernels = ["add-chain"]\ntolerance = 0.1')
    row, = guest.json(f"pmukit validate -C 1 --access {route} --claims own.toml", status=None)["results"]
    assert row["measured"] / row["expected"] == pytest.approx(1, rel=0.05)
