"""The MSR route beside Linux's watchdog, perf and hotplug."""

import pytest
from guests import perf_counts

FIXED_CTR_CTRL = 0x38D
WATCHDOGS_NIBBLE = 0xB0
# A count of the guest's tells what was programmed: these are 2 and 0x81d0 / 65,536 / 1.25 for each cycle.
OURS = "-e '{cycles,instructions,r81d0}'"
PER_CYCLE = [1, 2, 0.4057]


def per_cycle(counts):
    return [count / counts[0] for count in counts]


def expect_known_counts(result):
    assert result["machine"]["access"] == "msr"
    assert per_cycle([total["value"] for total in result["totals"]]) == pytest.approx(PER_CYCLE, rel=0.02)


@pytest.mark.guest("skylake-sp")
@pytest.mark.parametrize("option, watchdog", [("", "0"), ("--keep-watchdog", "1")], ids=["paused", "kept"])
def test_the_watchdog(guest, option, watchdog):
    looks = f"sh -c 'cat /proc/sys/kernel/nmi_watchdog >seen; rdmsr -p 1 {FIXED_CTR_CTRL} >>seen; spin 0.1'"
    expect_known_counts(guest.json(f"pmukit stat -C 1 {option} {OURS} -- {looks}"))
    setting, control = guest.output("cat seen").split()
    assert (setting, int(control, 16) & 0xF0 == WATCHDOGS_NIBBLE) == (watchdog, watchdog == "1")
    assert guest.rdmsr(1, FIXED_CTR_CTRL) == WATCHDOGS_NIBBLE


@pytest.mark.guest("icelake-sp")
def test_perf_stat_that_came_first_is_worked_around(guest):
    ours = f"pmukit stat -C 1 {OURS} -o ours.json -- spin 0.1"
    references, loads = guest.perf_stat(f"-C 1 -e ref-cycles,r81d0 -- {ours}")
    assert loads / references == pytest.approx(0x81D0 / 65536, rel=0.05)
    result = guest.read_json("ours.json")
    expect_known_counts(result)
    assert "someone else's" in " ".join(result["notes"])


@pytest.mark.guest("icelake-sp")
def test_perf_stat_that_comes_in_mid_run_is_right_and_disturbs_us(guest):
    theirs = "perf stat -x, -o perf.csv -C 1 -e ref-cycles,r82d0 -- spin 0.1"
    result = guest.json(f"pmukit stat -C 1 {OURS} -- {theirs}", status=4)
    assert result["totals"][2]["status"] == "disturbed"
    references, stores = perf_counts(guest.output("cat perf.csv"))
    assert stores / references == pytest.approx(0x82D0 / 65536, rel=0.05)
    expect_known_counts(guest.json(f"pmukit stat -C 1 {OURS} -- spin 0.1"))


@pytest.mark.guest("skylake-sp")
@pytest.mark.parametrize("route", ["msr", "perf"])
def test_boxes_count_while_isolation_takes_the_uncore_drivers_cpu_away(guest, route):
    """CPU 2 holds the events of socket 1's boxes, which tick twice as fast as those of socket 0."""
    result = guest.json(f"pmukit stat -C 3 --isolate one-core --access {route} -e UNC_M_CAS_COUNT.RD -- spin 0.1")
    per_second = 2 * 0x0304 / 65536 * 1e9
    assert [one["value"] / result["seconds"] for one in result["readings"]] == pytest.approx([per_second] * 6, rel=0.2)
    first, second = guest.perf_stat("-a -A -e uncore_imc_0/event=4,umask=3/ -- spin 0.1")
    assert second / first == pytest.approx(2, rel=0.05)
