"""PERF_METRICS by both routes, with Linux as the judge of our groups and perf of our shares."""

import pytest
from guests import WITH_LISTS
from harness import needs_data

SHARES = ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"]
SERVERS = ["icelake-sp", "sapphirerapids"]


@pytest.mark.guest(*SERVERS)
@pytest.mark.parametrize("where", ["-C 1 --access msr", "-C 1 --access perf", ""], ids=["msr", "perf", "process"])
def test_the_shares_of_slots_are_perfs(guest, where):
    slots, *theirs = guest.perf_stat(f"-C 1 -e '{{slots,{','.join(SHARES)}}}' -- spin 0.05")
    # Linux wants the slots to lead, which users need not know.
    result = guest.json(f"pmukit stat {where} -e {','.join(SHARES)},instructions,slots -- spin 0.05")
    ours = [row["value"] for row in result["totals"]]
    assert [count / ours[-1] for count in ours[:4]] == pytest.approx([count / slots for count in theirs], abs=0.01)


@needs_data
@pytest.mark.guest(*SERVERS)
@pytest.mark.parametrize("route", ["msr", "perf"])
def test_the_descent_starts_from_the_shares_of_slots(guest, route):
    result = guest.json(f"{WITH_LISTS} pmukit stat -C 1 --access {route} --topdown auto -- spin 2", status=None)
    assert not {row["status"] for row in result["totals"]} - {"ok", "estimated", "too-short"}
    assert result["bottleneck"]["path"]


@needs_data
@pytest.mark.guest("skylake-sp", *SERVERS)
@pytest.mark.parametrize("route", ["msr", "perf"])
def test_every_pass_of_three_levels_is_scheduled(guest, route):
    result = guest.json(f"{WITH_LISTS} pmukit stat -C 1 --access {route} --topdown 3 --method rerun --duration 0.01")
    assert {row["status"] for row in result["readings"]} == {"ok"} and len(result["totals"]) > 25
