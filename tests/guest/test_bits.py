"""Linux as the judge: what its drivers write for our perf attributes is what our MSR route writes."""

import csv
import re

import pytest
from guests import MODELS, REGISTER_TABLE, WITH_LISTS, pci_register
from harness import DATA, accesses, needs_data, run, run_json

SELECTS = range(0x186, 0x18E)
EXTRAS = {0x1A6: "offcore", 0x1A7: "offcore", 0x3F6: "threshold", 0x3F7: "frontend"}
ENABLE, INTERRUPT, ADAPTIVE_PEBS = 1 << 22, 1 << 20, 1 << 34
SECOND_OFFCORE_CODES = {0x01BB: 0x01B7, 0x02B7: 0x01B7, 0x012B: 0x012A}
MAY_GO_TO_FIXED_COUNTERS = (0x00C0, 0x003C, 0x20003C, 0x013C, 0x01A4)
LETS_ALL_PASS = {("CHA", "filter 1", "0x3b")}  # We set it for any event, Linux for those that heed it.
PLATFORMS = {"haswell-ep": "hsx", "skylake-sp": "skx", "icelake-sp": "icx", "sapphirerapids": "spr",
             "graniterapids": "gnr", "alderlake": "adl"}


def listed_events(model, *options):
    events = run_json("events", "list", "--model", model, "--perfmon", DATA / "perfmon", *options)["events"]
    return [event for event in events if event["source"] == "intel" and not event["note"]]


def spread(items, most):
    return items[::-(-len(items) // most)] if items else []


def by_both_routes(guest, cpu, events, seconds=0.001):
    """Counts the events, pass by pass. Returns for each route its result and its writes, as (address, value)."""
    guest.write("events", "\n".join(event["name"] for event in events))
    command = f"{WITH_LISTS} pmukit stat -C {cpu} -e @events --method rerun --duration {seconds}"
    done, kernels = guest.writes(f"{command} --access perf -o perf.json", status=None)
    assert done.returncode in (0, 4), done.stderr
    through_perf = guest.read_json("perf.json")
    guest.run(f"{command} --access msr -o msr.json --trace trace")
    not_restoring = "\n".join(line for line in guest.output("grep ^W trace").splitlines() if "restore" not in line)
    ours = [(address if space == "msr" else pci_register(device, address), value)
            for _, space, device, address, value in accesses(not_restoring) if space in ("msr", "pci")]
    return (through_perf, [write[1:] for write in kernels]), (guest.read_json("msr.json"), ours)


def core_settings(writes):
    """Which counter an event gets, and which of the two offcore registers, is each scheduler's own choice."""
    settings = set()
    for address, value in writes:
        if address in SELECTS and value & ENABLE:
            code = SECOND_OFFCORE_CODES.get(value & 0xFFFF, value & 0xFFFF)
            settings.add(("select", hex(value & ~(INTERRUPT | ADAPTIVE_PEBS | 0xFFFF) | code)))
        elif address in EXTRAS and value:
            settings.add((EXTRAS[address], hex(value)))
    return settings


def expect_same_core_bits(guest, cpu, events):
    events = [event for event in events if event["unit"] == "core" and event["fixed"] is None]
    events = [event for event in events if int(event["config"], 16) not in MAY_GO_TO_FIXED_COUNTERS]
    plain = [event for event in events if not event["extra"]]
    for register in ("0x1a6", "0x3f6", "0x3f7"):
        plain += spread([event for event in events if register in event["extra"]], 12)
    (through_perf, kernels), (_, ours) = by_both_routes(guest, cpu, plain)
    assert {total["status"] for total in through_perf["totals"]} == {"ok"}
    assert core_settings(kernels) == core_settings(ours)
    assert len(core_settings(ours)) > 100


@needs_data
@pytest.mark.guest(*MODELS)
def test_core_events_of_intels_lists(guest):
    events = listed_events(guest.name)
    if guest.name == "skylake-sp":  # Linux and Intel allow this event no counter in common.
        disputed = "INST_RETIRED.TOTAL_CYCLES_PS"
        events = [event for event in events if event["name"] != disputed]
        assert "--access msr" in guest.run(f"{WITH_LISTS} pmukit stat -e {disputed} -- true", status=3).stderr
    expect_same_core_bits(guest, 1, events)


@needs_data
@pytest.mark.guest("alderlake")
def test_core_events_of_e_cores(guest):
    # Two events set bits of the offcore register that Linux does not allow.
    events = [event for event in listed_events("alderlake", "--core-type", "e") if "_STREAMING_WR" not in event["name"]]
    expect_same_core_bits(guest, 3, events)


def box_registers(model):
    """Names each control and filter after its box, and not after its counter."""
    names = {}
    with REGISTER_TABLE.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["platform"] == PLATFORMS[model] and row["index"] == "0"]
    for row in (row for row in rows if row["space"] in ("msr", "pci")):
        base = pci_register(row["pci_dev_fn"], 0) if row["space"] == "pci" else 0
        linuxs_own = re.findall(r"ctl: linux ([^/]*)", row["disagreement"])
        for offset in (int(word, 16) for word in " ".join([row["ctl"], *linuxs_own]).split()):
            names[base + offset] = (row["unit"], "control")
            if base:  # Unless the next control lies there.
                names[base + offset + 4] = (row["unit"], "high half")
        filter_base = pci_register(row["filter_pci"].split("@")[1], 0) if row["filter_pci"] else base
        for number, word in enumerate(row["filters"].split()):
            names[filter_base + int(word, 16)] = (row["unit"], f"filter {number}")
    return names


def box_settings(names, writes):
    """A control that holds no more than its enable bit is on its way to another value."""
    return {(*names[address], hex(value | ENABLE if names[address][1] == "control" else value))
            for address, value in writes if address in names and value & ~ENABLE}


def box_sample(guest):
    """A few events of each type of box that Linux shows, without those of which it would drop a bit."""
    pmus = guest.output("ls /sys/bus/event_source/devices").split()
    events = listed_events(guest.name)
    units = {event["unit"] for event in events if {f"uncore_{event['unit']}", f"uncore_{event['unit']}_0"} & {*pmus}}
    sample = []
    for unit in sorted(units):
        for event in spread([event for event in events if event["unit"] == unit and event["counters"]], 6):
            through_perf = run("stat", "--machine", f"sim:{guest.name}", "--perfmon", DATA / "perfmon", "--access",
                               "perf", "-e", event["name"], "--dry-run", status=None)
            if through_perf.returncode != 2 and "would" not in through_perf.stderr:
                sample.append(event)
    return sample


@needs_data
@pytest.mark.guest(*PLATFORMS)
def test_a_sample_of_each_boxs_events(guest):
    events = box_sample(guest)
    # Counters in MMIO move only on a tick of the guest's timer.
    (through_perf, kernels), (through_registers, ours) = by_both_routes(guest, 1, events, seconds=0.02)
    names = box_registers(guest.name)
    assert box_settings(names, kernels) <= box_settings(names, ours)
    # The MSR route also runs a box's clock on a spare counter, which is one more control value for each type.
    only_ours = [setting[:2] for setting in box_settings(names, ours) - box_settings(names, kernels) - LETS_ALL_PASS]
    assert sorted(only_ours) == sorted({(unit, "control") for unit, _ in only_ours})
    assert len(events) > 10

    def counting(result):
        """Writes to MMIO are not seen, but a counter moves only if its control was found and enabled."""
        return {(one["event"], one["scope"]) for one in result["readings"] if one["status"] == "ok" and one["value"]}

    assert {event for event, _ in counting(through_perf)} == {total["event"] for total in through_perf["totals"]}
    assert counting(through_perf) <= counting(through_registers)
