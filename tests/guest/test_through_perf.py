"""Whatever we send through perf, the kernel accepts and schedules; and what it does in silence is noticed."""

import re
from pathlib import Path

import pytest
from guests import AS_USER, MODELS, WITH_LISTS
from harness import needs_data, run_json


def totals(result, field="value"):
    return [total[field] for total in result["totals"]]


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    from built import compile_program

    return compile_program(Path(__file__).with_name("regions.c"), tmp_path_factory.mktemp("regions"))


@pytest.mark.guest(*MODELS)
def test_every_built_in_group_is_scheduled(guest):
    has_energy = guest.name != "graniterapids"  # Linux 6.12 has no RAPL driver for it.
    listed = run_json("events", "list", "--groups", "--model", guest.name)["groups"]
    groups = [group["name"] for group in listed if has_energy or "energy" not in " ".join(group["events"])]
    result = guest.json(f"pmukit stat -C 1 --access perf -g {','.join(groups)} --method rerun --duration 0.01", None)
    # Linux shows too few of this machine's slices, and the guest has no energy counter for graphics or the platform.
    assert {reading["status"] for reading in result["readings"]} - {"absent", "incomplete"} == {"ok"}
    assert len(result["totals"]) > len(groups)


@pytest.mark.guest("alderlake")
def test_a_process_is_counted_on_both_types_of_core(guest):
    moves = "sh -c 'taskset -c 1 spin 0.1; taskset -c 3 spin 0.1'"
    result = guest.json(f"{AS_USER} pmukit stat -e cycles,instructions -- {moves}")
    counts = {total["event"].removesuffix(":u"): total["value"] for total in result["totals"]}
    assert len(counts) == 4, counts


@pytest.mark.guest("alderlake")
@pytest.mark.parametrize("command", ["spin 0.1", "sh -c 'spin 0.1; true'"], ids=["itself", "its child"])
def test_a_process_without_counters_is_not_counted(guest, command):
    pinned = ",".join(f"cpu_core/event=0xd1,umask={1 << n}/D" for n in range(4))
    ours = f"pmukit stat -e cpu_core/event=0xd0,umask=0x81/ -o ours.json -- taskset -c 1 {command}"
    guest.run(f"perf stat -C 1 -e {pinned} -- taskset -c 0 {ours}", status=4)
    assert totals(guest.read_json("ours.json"), "status") == ["not-counted"]


@needs_data
@pytest.mark.guest("alderlake")
def test_offcore_bits_that_linux_forbids_have_a_remedy(guest):
    command = f"{WITH_LISTS} pmukit stat -C 3 -e OCR.FULL_STREAMING_WR.ANY_RESPONSE --duration 0.01"
    assert "--access msr" in guest.run(f"{command} --access perf", status=3).stderr
    assert totals(guest.json(f"{command} --access msr"), "status") == ["ok"]


@pytest.mark.guest("haswell-ep")
def test_slices_that_linux_omits_leave_the_sum_incomplete(guest):
    """QEMU's cache has the size of eight slices, beside two cores."""
    result = guest.json("pmukit stat --access perf -e UNC_C_CLOCKTICKS --duration 0.01", status=4)
    assert totals(result, "status") == ["incomplete"] and "--access msr" in " ".join(result["notes"])


@pytest.mark.guest("haswell-ep")
def test_events_that_leak_into_the_sibling_get_half_the_counters(guest, regions):
    group = "'{r81d0,r82d0,r01d1}'"
    assert "<not counted>" in guest.run(f"perf stat -e {group} -- true").stderr, "Linux has changed"
    for command in ("stat", "stat -C 1 --access perf", "record", "stat --regions"):
        assert "only 2 general counters" in guest.run(f"pmukit {command} -e {group} -- {regions}", status=3).stderr
    # On both siblings at once.
    result = guest.json("pmukit stat -C 0,1 --access perf -e r81d0,r82d0,r01d1 --method rerun --duration 0.05")
    assert totals(result, "status") == ["ok"] * 3


@pytest.mark.guest("sapphirerapids", "alderlake")
def test_regions_are_read_by_rdpmc(guest, regions):
    events = "cycles,instructions" if guest.name != "alderlake" else "cpu_core/cycles/,cpu_core/instructions/"
    done = guest.run(f"taskset -c 1 pmukit stat --regions -e {events} -o regions.json -- {regions}")
    assert int(re.search(r"(\d+) reads", done.stderr)[1]) < 10
    cycles, instructions = [row["value"] for row in guest.read_json("regions.json")["region_totals"]]
    assert instructions / cycles == pytest.approx(2, rel=0.05)


@pytest.mark.guest("sapphirerapids", "alderlake")
def test_regions_get_the_shares_of_slots_that_perf_gets(guest, regions):
    pmu = "cpu_core" if guest.name == "alderlake" else "cpu"
    events = f"{pmu}/slots/,{pmu}/topdown-retiring/,{pmu}/topdown-be-bound/"
    their_slots, *theirs = guest.perf_stat(f"-C 1 -e '{{{events}}}' -- spin 0.05")
    guest.run(f"taskset -c 1 pmukit stat --regions -e {events} -o regions.json -- {regions}")
    slots, *ours = [row["value"] for row in guest.read_json("regions.json")["region_totals"]]
    assert [count / slots for count in ours] == pytest.approx([count / their_slots for count in theirs], abs=0.02)


@pytest.mark.guest("skylake-sp")
def test_a_cpu_that_goes_offline_and_comes_back_has_no_count(guest):
    """CPU 2 also holds the events of socket 1's boxes, which Linux moves to CPU 3."""
    hotplug = "taskset -c 1 sh -c 'for on in 0 1; do echo $on >/sys/devices/system/cpu/cpu2/online; done; spin 0.05'"
    result = guest.json(f"pmukit stat -C 1,2 --access perf -e cycles,cpu-clock,UNC_CHA_CLOCKTICKS -- {hotplug}", 4)
    failed = {(one["event"], one["scope"], one["status"]) for one in result["readings"] if one["status"] != "ok"}
    assert failed == {("cycles", "cpu2", "cpu-offline"), ("cpu-clock", "cpu2", "cpu-offline")}


@pytest.mark.guest("icelake-sp")
@pytest.mark.parametrize("command", ["stat", "sweep --thresholds 7"])
def test_a_plain_user_counts_a_workload_as_a_process(guest, command):
    done = guest.run(f"{AS_USER} pmukit {command} --workload chase:16K --duration 0.1", status=None)
    assert done.returncode in (0, 4) and "through perf" in done.stdout, done.stderr


@pytest.mark.guest("icelake-sp")
@pytest.mark.parametrize("mode", ["4755", "711"], ids=["setuid", "execute-only"])
def test_a_command_that_the_kernel_will_not_let_us_follow_is_lost(guest, mode):
    guest.run(f"cp /usr/local/bin/spin app; chmod {mode} app")
    result = guest.json(f"{AS_USER} pmukit stat -e page-faults,cycles -- ./app 0.01", status=4)
    assert totals(result, "status") == ["subject-lost"] * 2 and "setuid" in " ".join(result["notes"])
    intervals = guest.run(f"{AS_USER} pmukit stat -e page-faults -I 20 --format csv -- ./app 0.1", status=4).stdout
    assert ",ok" not in intervals
    assert "setuid" in guest.run(f"{AS_USER} pmukit record -e cpu-clock -- env ./app 0.3", status=4).stderr
    guest.run(f"chmod 755 app; {AS_USER} pmukit stat -e page-faults -- env ./app 0.1")
