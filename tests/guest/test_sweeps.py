"""The main job on Linux's own PMU driver, with the watchdog on."""

import pytest
from guests import MODELS

FIXED_CTR1 = 0x30A


def nmis(guest, cpu):
    return int(guest.output("grep NMI: /proc/interrupts").split()[1 + cpu])


def expect_watchdog_and_perf_to_work(guest):
    # The watchdog would interrupt in ten seconds. Its counter is moved to the brink, to spare the wait.
    before = nmis(guest, 1)
    guest.run(f"wrmsr -p 1 {FIXED_CTR1} {(1 << 48) - 1000}; taskset -c 1 spin 0.02")
    guest.wait_until(f"[ $(awk '/NMI:/ {{ print $3 }}' /proc/interrupts) -gt {before} ]")
    assert guest.rdmsr(1, FIXED_CTR1) >> 47 == 1, "Linux did not load the counter again"
    pmu = "cpu_core" if guest.name == "alderlake" else "cpu"
    cycles, instructions = guest.perf_stat(f"-C 1 -e '{{{pmu}/event=0x3c/,{pmu}/event=0xc0/}}' -- spin 0.02")
    assert instructions / cycles == pytest.approx(2, rel=0.01)


@pytest.mark.guest(*MODELS, first=True)
@pytest.mark.parametrize("option, route", [("", "msr"), ("--access perf", "perf")], ids=["msr", "perf"])
def test_a_sweep_gives_the_known_shares(guest, option, route):
    result = guest.json(f"pmukit sweep -C 1 --thresholds 7,15 {option} -- spin 0.2")
    assert result["machine"]["access"] == route
    assert [point["share"] for point in result["points"]] == pytest.approx([0.5, 0.25], rel=0.01)
    expect_watchdog_and_perf_to_work(guest)


@pytest.mark.guest("skylake-sp")
def test_a_sweep_of_assembly_counts_per_copy_as_stat_does(guest):
    text = "-C 1 --asm 'imul rax, rax' --unroll 64"
    counted = guest.json(f"pmukit stat -e r0877:u {text}")
    swept = guest.json(f"pmukit sweep -e r0877 --over umask=8 --method rerun --duration 0.3 {text}")
    assert swept["points"][0]["count"] == pytest.approx(counted["totals"][0]["value"], rel=0.3)


@pytest.mark.guest("skylake-sp")
def test_conditions_that_the_guest_cannot_show_are_neither_confirmed_nor_denied(guest):
    before = guest.rdmsr(1, 0x1A4)
    done = guest.run("pmukit stat -C 1 --hold no-sleep --msr '0x1a4[0]=1' -e cycles -- rdmsr -p 1 0x1a4")
    assert done.stdout.startswith(f"{before | 1:x}\n") and "not confirmed" in done.stderr
    assert guest.rdmsr(1, 0x1A4) == before
