"""Counts the accesses to MSRs that pmukit, perf and likwid make for one job, by Linux's tracepoints in the guest."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from guests import TOOLS, Guest, stage  # noqa: E402

LIKWID = next(Path("/usr/lib/x86_64-linux-gnu").glob("liblikwid.so.*"), None)
FOUR = "r81d0,r82d0,r0151,r00c4"
OTHER_FOUR = "r01c4,r20c4,r010e,r01c2"
LIKWIDS_FOUR = "MEM_INST_RETIRED_ALL_LOADS:PMC0,MEM_INST_RETIRED_ALL_STORES:PMC1,L1D_REPLACEMENT:PMC2," \
               "BR_INST_RETIRED_ALL_BRANCHES:PMC3"
CPU = 1


def accesses(guest: Guest, command: str) -> list[tuple[str, int, int]]:
    """Those of the measured CPU to the registers of its counters, as (event, address, value). rdpmc is a read."""
    tracing = "/sys/kernel/tracing"
    guest.run(f"echo >{tracing}/trace; echo 8192 >{tracing}/buffer_size_kb; echo 1 >{tracing}/events/msr/enable")
    guest.run(command)
    trace = guest.output(f"echo 0 >{tracing}/events/msr/enable; grep -F '[00{CPU}]' {tracing}/trace")
    found = re.findall(r"(read_msr|write_msr): (\w+), value (\w+)", trace)
    rows = [(event, int(address, 16), int(value, 16)) for event, address, value in found]
    return [row for row in rows if 0xC1 <= row[1] <= 0xC8 or 0x186 <= row[1] <= 0x18D
            or 0x309 <= row[1] <= 0x3F7 or 0x4C1 <= row[1] <= 0x4C8]


def while_counting(rows: list[tuple[str, int, int]]) -> int:
    """From the first write that starts counters to the last that stops them."""
    gates = [(i, value) for i, (event, address, value) in enumerate(rows) if (event, address) == ("write_msr", 0x38F)]
    selected = next(i for i, (_, address, value) in enumerate(rows) if address == 0x186 and value & 0xFFFF)
    first = next(i for i, value in gates if value and i > selected)
    return max(i for i, value in gates if not value) - first - 1


def per_switch(rows: list[tuple[str, int, int]]) -> float:
    """Between the times at which counter 0 gets another event."""
    codes = [(i, value & 0xFFFF) for i, (event, address, value) in enumerate(rows)
             if (event, address) == ("write_msr", 0x186) and value & 1 << 22]
    switches = [i for (_, before), (i, code) in zip(codes, codes[1:]) if code != before]
    gaps = sorted(after - before for before, after in zip(switches, switches[1:]))
    return gaps[len(gaps) // 2]


def register_accesses() -> None:
    with tempfile.TemporaryDirectory() as folder:
        staged = Path(folder)
        stage(staged)
        guest = Guest("skylake-sp", staged)
        guest.enter_new_folder()
        guest.run("echo 0 >/proc/sys/kernel/nmi_watchdog")
        counts = {"pmukit": f"pmukit stat -C {CPU} -e {FOUR},cycles,instructions,ref-cycles -- spin 1",
                  "perf": f"perf stat -C {CPU} -e {FOUR},cycles,instructions,ref-cycles -- taskset -c {CPU} spin 1"}
        if LIKWID:
            subprocess.run([TOOLS / "pmu_guest.py", "trap-cpuid", LIKWID, staged / LIKWID.name], check=True)
            guest.run(f"mount --bind {staged / LIKWID.name} {LIKWID}")
            counts["likwid"] = f"likwid-perfctr -f -M 0 -C {CPU} -g {LIKWIDS_FOUR} spin 1"
        for tool, command in counts.items():
            rows = accesses(guest, command)
            print(f"{tool:<8}4 + 3 events for a second: {len(rows)} accesses, {while_counting(rows)} while they count")
        turns = {"pmukit": f"pmukit stat -C {CPU} -e {FOUR},{OTHER_FOUR} -- spin 1",
                 "perf": f"perf stat -C {CPU} -e '{{{FOUR}}},{{{OTHER_FOUR}}}' -- taskset -c {CPU} spin 1"}
        for tool, command in turns.items():
            print(f"{tool:<8}a switch of four events: {per_switch(accesses(guest, command))} accesses (median)")
        guest.close()


if __name__ == "__main__":
    register_accesses()
