"""--hold, --msr, the prefetchers and free-running registers, on the simulated machines."""

import pytest
from harness import accesses, run, run_json

WORK = ["-e", "cycles", "--workload", "chase:256M,pages=2M", "--duration", 0.05]
CPU = "/sys/devices/system/cpu/"


def on(model, cpus=2):
    return ["stat", "--machine", f"sim:{model}", "-C", cpus]


def writes(*arguments):
    return [line[2:] for line in accesses(run(*arguments, "--dry-run").stdout) if line[0] == "W"]


def values(made, target):
    return [value for _, where, value in made if where == target]


@pytest.mark.parametrize("model", ["haswell-ep", "skylake-sp"])
def test_held_clocks_are_what_other_counters_see(model):
    ticks = "UNC_C_CLOCKTICKS" if model == "haswell-ep" else "UNC_CHA_CLOCKTICKS"
    result = run_json(*on(model), *WORK, "-e", ticks, "--hold", "core=2.0GHz,uncore=2400MHz,no-turbo,no-sleep")
    assert [result["machine"][key] for key in ("core_hz", "uncore_hz")] == pytest.approx([2e9, 2.4e9], rel=0.002)
    rates = {row["event"]: row["value"] / result["seconds"] for row in result["readings"] if row["value"]}
    assert rates == pytest.approx({"cycles": 2e9, ticks: 2.4e9}, rel=0.03)
    assert not any("held" in note or "confirmed" in note for note in result["notes"])


def test_the_kernels_files_are_written_in_a_safe_order_and_put_back():
    made = writes(*on("skylake-sp,cores=2", 1), *WORK, "--hold", "no-turbo,no-sleep,core=2GHz,uncore=2.4GHz")
    paths = [where for _, where, _ in made]
    limit, turbo = CPU + "cpu1/cpufreq/scaling_max_freq", CPU + "intel_pstate/no_turbo"
    assert [path for path in paths if path in (limit, turbo)] == [limit, turbo, turbo, limit]
    assert values(made, CPU + "cpu1/cpufreq/scaling_min_freq") == ["2000000", "1200000"]
    assert {path.split("/")[5] for path in map(str, paths) if "scaling_max" in path} == {"cpu0", "cpu1", "cpu4", "cpu5"}
    assert values(made, CPU + "intel_uncore_frequency/package_01_die_00/max_freq_khz") == ["2400000", "3000000"]
    assert values(made, CPU + "cpu7/cpuidle/state2/disable") == ["1", "0"]
    assert 0x620 not in paths and not any("state1" in str(path) for path in paths)


def test_without_files_the_uncore_is_held_by_its_register():
    assert values(writes(*on("haswell-ep"), *WORK, "--hold", "uncore=2.4GHz"), 0x620) == [0x1818] * 2 + [0xC1E] * 2


def test_cpus_go_offline_before_clocks_are_set_and_return_after():
    made = writes(*on("haswell-ep,cores=2", 1), *WORK, "--hold", "core=2GHz", "--isolate", "single-thread")
    paths = [where for _, where, _ in made if "cpu/cpu" in str(where)]
    assert paths[0] == paths[-1] == CPU + "cpu5/online" and not any("cpu5/cpufreq" in path for path in paths)


def test_a_clock_that_was_not_held_and_throttling_are_reported():
    done = run(*on("haswell-ep,throttle=1.8"), *WORK, "--hold", "core=2.4GHz", status=4)
    assert "ran at 1.80 GHz, not at 2.40 GHz" in done.stderr and "power limit" in done.stderr
    assert run_json(*on("haswell-ep,throttle=1.8"), *WORK)["machine"]["throttling"]
    assert run_json(*on("haswell-ep"), *WORK)["machine"]["throttling"] == []
    assert "uncore's clock was not held" in run(*on("haswell-ep"), *WORK, "--hold", "uncore=5GHz", status=4).stderr


@pytest.mark.parametrize("assignments, address, expected", [
    (["0x1a4=0x5"], 0x1A4, [5, 0]),
    (["misc_enable.no_turbo=1"], 0x1A0, [0x4000850089, 0x850089]),
    (["0x620[6:0]=20", "UNCORE_RATIO_LIMIT.min_ratio=19"], 0x620, [0xC14, 0x1314, 0xC1E]),
    (["0x1a0[0]=0"], 0x1A0, [0x850088, 0x850089]),
])
def test_msr_holds_some_bits_and_keeps_the_others(assignments, address, expected):
    held = [word for one in assignments for word in ("--msr", one)]
    assert values(writes(*on("haswell-ep"), *WORK, *held), address) == expected
    assert run_json(*on("haswell-ep"), *WORK, *held)["machine"]["msr"] == assignments
    written = run_json("msr", "write", "--machine", "sim:haswell-ep", "-C", 2, *assignments)["registers"]
    assert [int(row["value"], 16) for row in written] == expected[:-1]


@pytest.mark.parametrize("options, status, message", [
    (["--hold", "core=2"], 2, "2.4GHz"),
    (["--hold", "core=9GHz"], 2, "the nearest is 3.50 GHz"),
    (["--hold", "uncore=2.45GHz"], 2, "100 MHz"),
    (["--hold", "turbo"], 2, "no-turbo"),
    (["--msr", "0x770=1"], 2, "read-only"),
    (["--msr", "PMC0=1"], 2, "keeps no value"),
    (["--msr", "0x620=0x8000"], 2, "reserved"),
    (["--msr", "0x620[0:6]=1"], 2, "high bit comes first"),
    (["--msr", "0x620[6:0]=128"], 2, "127"),
    (["--msr", "0x620.ratio=1"], 2, "max_ratio"),
    (["--msr", "0x1a4=1", "--msr", "0x1a4[0]=0"], 2, "earlier"),
    (["--msr", "0x1a4[0]=0", "--isolate", "no-prefetch"], 2, "sets them itself"),
    (["--msr", "PERF_GLOBAL_CTRL=0"], 2, "sets them itself"),
    (["--msr", "0x12345=1"], 3, "0x12345"),
])
def test_mistakes_are_named(options, status, message):
    assert message in run(*on("haswell-ep"), *WORK, *options, status=status).stderr


def test_decode_knows_the_registers_of_clocks():
    fields = run_json("msr", "decode", "0x620=0x0c1e", "HWP_REQUEST=0x80002408", "0x64f=0x400")["fields"]
    found = {row["field"]: row["decimal"] for row in fields if row["decimal"]}
    assert found == {"max_ratio": 30, "min_ratio": 12, "minimum": 8, "maximum": 36, "energy_preference": 128,
                     "power_limit1": 1}


@pytest.mark.parametrize("model, cpu, expected", [
    ("skylake-sp", 2, {0x1A4: 0xF}),
    ("sapphirerapids", 2, {0x1A4: 0x2F, 0x6D: 1 << 42 | 1 << 14}),
    ("graniterapids", 2, {0x1A4: 0xEF, 0x6D: 1 << 42 | 1 << 14}),
    ("alderlake", 16, {0x1A4: 0x2D, 0x1320: 1 << 43, 0x1321: 1 << 40}),
])
def test_no_prefetch_turns_off_all_that_a_core_has(model, cpu, expected):
    options = [*on(model, cpu), *WORK, "--isolate", "no-prefetch"]
    made = writes(*options)
    assert {address: values(made, address) for address in expected} == {a: [bits, 0] for a, bits in expected.items()}
    assert run_json(*options)["machine"]["prefetchers"] == f"0x1a4={expected[0x1A4]:#x}"


@pytest.mark.parametrize("route", ["msr", "perf"])
def test_free_running_registers_count_once_for_their_scope(route):
    """CPUs 2 and 26 are one core."""
    events = "msr/tsc/,msr/aperf/,cstate_core/c6-residency/"
    result = run_json(*on("haswell-ep", "2,26,3"), "-e", events, "--duration", 0.1, "--access", route)
    assert [row["value"] for row in result["totals"]] == pytest.approx([3 * 2.5e8, 0, 2 * 2.5e8], rel=0.01)
    assert [row["scope"] for row in result["readings"]][-2:] == ["socket0/core2", "socket0/core3"]


def test_any_msr_counts_by_its_address():
    events = "msr/smi/,msr/addr=0x611/,msr/addr=0x10,scope=package,name=ticks/,cstate_pkg/c10-residency/"
    result = run_json(*on("haswell-ep,smi=10", "all"), "-e", events, "--duration", 1)
    totals = {row["event"]: row["value"] for row in result["totals"]}
    assert totals["msr/smi/"] == pytest.approx(100, abs=1) and totals["ticks"] == pytest.approx(5e9, rel=0.01)
    assert [row["scope"] for row in result["readings"] if "0x611" in row["event"]] == ["socket0", "socket1"]
    assert result["totals"][3]["status"] == "absent"


@pytest.mark.parametrize("event, message", [
    ("msr/tsx/", "msr/tsc/"), ("msr/tsc/u", "no modifier"), ("msr/addr=0x19c/", "holds no count"),
    ("msr/tsc,aperf/", "one register"),
])
def test_mistakes_in_registers_as_events_are_named(event, message):
    assert message in run(*on("haswell-ep"), "-e", event, "--duration", 0.01, status=2).stderr
