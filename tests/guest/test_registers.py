"""The MSR route beside Linux's own use of the counters."""

import json

import pytest
from guests import perf_counts

EIGHT = ",".join(f"r{umask:02x}c4" for umask in range(1, 9))
LATENCY = "cpu/event=0xcd,umask=1,ldlat=7/"


def statuses(result):
    return {row["status"] for row in result["totals"]}


def guardian_of(guest, pid):
    return guest.output(f"grep -l '(pmu-guardian) . {pid} ' /proc/[0-9]*/stat 2>/dev/null | cut -d/ -f3")


def counting_latency(guest):
    command = "sh -c '>ready; exec sleep 6000'"
    pid = guest.start(f"pmukit stat -C 1 --access msr -e {LATENCY} --format json -o out.json -- {command}")
    guest.wait_until("test -e ready")
    return pid


@pytest.mark.guest("haswell-ep")
def test_perf_inside_a_run_with_turns_gets_its_whole_count(guest):
    inner = "perf stat -x, -o perf.csv -e cycles spin 0.1"
    assert statuses(guest.json(f"pmukit stat -C 1 --access msr -e {EIGHT} -- {inner}", status=4)) == {"disturbed"}
    assert perf_counts(guest.output("cat perf.csv")) == pytest.approx(guest.perf_stat("-e cycles spin 0.1"), rel=0.15)


@pytest.mark.guest("haswell-ep")
def test_a_program_that_maps_its_own_event_does_not_shrink_the_count(guest):
    script = "sh -c 'spin 0.1; perf record -q -o /dev/null -e instructions true'"
    assert statuses(guest.json(f"pmukit stat -C 1 --access msr -e cycles -- {script}", status=4)) == {"disturbed"}


@pytest.mark.guest("haswell-ep")
def test_software_events_beside_the_registers_disturb_nothing(guest):
    assert statuses(guest.json("pmukit stat -C 1 --access msr -e task-clock,cycles,r00c4 -- spin 0.1")) == {"ok"}


@pytest.mark.guest("haswell-ep")
def test_linux_puts_the_fixed_control_back(guest):
    inner = "perf stat -o /dev/null -e ref-cycles spin 0.1"
    done = guest.run(f"pmukit stat -C 1 --keep-watchdog -e instructions --format json -- {inner}", status=4)
    assert statuses(json.loads(done.stdout)) == {"disturbed"} and "hypervisor" not in done.stdout + done.stderr


@pytest.mark.guest("westmere-ep")
def test_westmere_counts_beside_its_watchdog(guest):
    # The watchdog's counter is moved to the brink, so that it interrupts during the run.
    command = f"sh -c 'wrmsr -p 1 0x30a {(1 << 48) - 1000}; spin 0.1'"
    cycles, other = guest.json(f"pmukit stat -C 1 --access msr --keep-watchdog -e cycles,r10a2 -- {command}")["totals"]
    assert other["value"] / cycles["value"] == pytest.approx(0x10A2 / 65536 / 1.25, rel=0.05)


@pytest.mark.guest("haswell-ep")
def test_a_stopped_run_whose_guardian_was_killed_once_lets_no_latency_counter_overflow(guest):
    pid = counting_latency(guest)
    first = guardian_of(guest, pid)
    guest.run(f"kill -9 {first}")
    guest.wait_until(f"grep -l '(pmu-guardian) S {pid} ' /proc/[0-9]*/stat 2>/dev/null | grep -qv /{first}/")
    guest.run(f"kill -STOP {pid}; wrmsr -p 1 0x4c4 {1 << 47}")
    guest.wait_until("test $(rdmsr -p 1 0x3f1) = 0")
    guest.run(f"kill -CONT {pid}; kill {pid}")
    guest.wait(pid)
    assert statuses(guest.read_json("out.json")) == {"disturbed"}


@pytest.mark.guest("haswell-ep")
def test_a_perf_user_who_takes_the_latency_counter_samples_and_leaves_pebs_off(guest):
    pid = counting_latency(guest)
    guest.run("perf record -q -o perf.data -c 100000 -e r01c4,r02c4,r04c4,r08c4 taskset -c 1 spin 0.1")
    guest.wait_until("test $(rdmsr -p 1 0x3f1) = 0")
    guest.run(f"kill {pid}")
    guest.wait(pid)
    assert statuses(guest.read_json("out.json")) == {"disturbed"}
