"""Recording through the kernel's PEBS driver, and reading the file as perf reads it."""

import pytest
from guests import AS_USER, MODELS, WITH_LISTS
from harness import needs_data
from profiles import counts, needs_perf, perf, perf_counts, samples


def record(guest, options, folder, command="", who=""):
    command = command or f"{guest.staged}/spin 0.1"  # By a path that the host has too, for its symbols.
    result = guest.json(f"{who} pmukit record {options} -o app.data -- {command}")
    assert all(event["samples"] > 0 for event in result["events"]), result
    return result["events"], guest.fetch("app.data", folder)


@needs_perf
@pytest.mark.guest("haswell-ep", "sapphirerapids")
def test_load_latency_comes_with_unwound_stacks(guest):
    guest.run("pmukit record --load-latency 30 --call-graph dwarf -o app.data -- spin 0.1")
    assert "main" in guest.output("pmukit report app.data --format folded")
    assert "main" in guest.output("perf script -i app.data -F addr,weight,ip,sym")


@pytest.mark.guest(*MODELS)
def test_load_latency_is_recorded_and_read_as_perf_reads_it(guest, tmp_path):
    _, path = record(guest, "-C 1 --load-latency 30 -c 101", tmp_path)
    ours = samples(path)
    theirs = [line.split() for line in perf("script", "-f", "-i", path, "-F", "addr,weight,ip").decode().splitlines()]
    assert sorted((int(row["address"], 16), int(row["weight"]), int(row["ip"], 16)) for row in ours) == sorted(
        (int(address, 16), int(weight), int(ip, 16)) for address, weight, ip in theirs)
    assert {(row["weight"], row["source"]) for row in ours} == {("31", "L2")}
    assert counts(path, "--by", "function")["work"] == perf_counts(path, "sym")["work"]


@pytest.mark.guest(*(model for model in MODELS if model != "westmere-ep"))
def test_stores_and_precise_events_are_sampled(guest, tmp_path):
    (stores, branches), _ = record(guest, "-C 1 --stores -e branches:pp -c 10007", tmp_path)
    assert (stores["name"], stores["precise"], branches["precise"]) == ("mem-stores", 2, 2)


@pytest.mark.guest("alderlake")
def test_a_plain_user_samples_loads_on_both_types_of_core(guest, tmp_path):
    moves = "sh -c 'taskset -c 1 spin 0.1; taskset -c 3 spin 0.1'"
    events, path = record(guest, "--load-latency 30 -c 101", tmp_path, moves, AS_USER)
    assert len(events) == 2 and {"1", "3"} <= {row["cpu"] for row in samples(path)}


@pytest.mark.guest("westmere-ep")
def test_a_level_of_precision_that_is_missing_is_named(guest):
    errors = guest.run("pmukit record -e cycles:ppp -- true", status=3).stderr
    assert "level 3" in errors and "PEBS" not in errors
    guest.run("pmukit record -e cycles:P -- true")


@needs_data
@pytest.mark.guest("sapphirerapids")
def test_precise_distribution_reaches_fixed_counter_0(guest):
    command = f"{WITH_LISTS} pmukit record -C 1 -e INST_RETIRED.PREC_DIST -o app.data --format json -- spin 0.1"
    done, writes = guest.writes(command)
    assert "config=0x100 " in done.stdout
    assert {value for _, address, value in writes if address == 0x3F1} - {0} == {1 << 32}


@pytest.mark.guest("skylake-sp")
def test_boxes_through_perf_keep_a_housekeeping_cpu_and_noise_is_not_ranked(guest, tmp_path):
    """The guest's boxes count at one rate, whatever the program does."""
    online = "sh -c 'cat /sys/devices/system/cpu/online >online; exec spin 0.1'"
    options = "--access perf --uncore UNC_M_CAS_COUNT.RD --isolate one-core -C 3 -e cpu-clock -F 500"
    result = guest.json(f"pmukit record {options} -o app.data -- {online}")
    assert guest.output("cat online") == "0-3"
    (boxes,) = result["uncore"]
    assert (boxes["attributed"], boxes["status"]) == (None, "noise") and boxes["uncertainty"] > 0
    assert "UNC_M_CAS_COUNT.RD" not in {row["event"] for row in samples(guest.fetch("app.data", tmp_path))}
