"""Workloads and loads on the machine that runs the tests, which needs no PMU."""

import os
from pathlib import Path

import pytest
from built import needs_perf
from harness import run, run_json

pytestmark = needs_perf


def timed(workload, *options):
    return run_json("stat", "-e", "task-clock", "--workload", workload, *options)


def test_a_chase_times_itself_as_the_kernel_does():
    result = timed("chase:1M,node=local,pages=4K")
    own = result["workload"]
    assert (own["bytes"], own["page_bytes"]) == (1 << 20, 4096)
    assert Path(f"/sys/devices/system/node/node{own['node']}").exists()
    assert own["bytes_per_second"] == pytest.approx(64e9 / own["ns_per_access"])
    # The process's time holds the 2^22 loads, and its exit.
    assert 0 < own["ns_per_access"] * (1 << 22) <= 1.01 * result["totals"][0]["value"]


def test_a_workload_needs_no_event_and_no_pmu():
    assert run_json("stat", "--workload", "chase:1M")["workload"]["ns_per_access"] > 0


def test_huge_pages_are_had_or_refused():
    done = run("stat", "-e", "task-clock", "--workload", "chase:3M,pages=2M", "--duration", 0.05, status=None)
    if done.returncode == 3 and "nr_hugepages" in done.stderr:
        pytest.skip("the kernel has no huge pages to give")
    assert done.returncode == 0 and "2M pages" in done.stdout


def test_pages_that_the_kernel_lacks_are_refused():
    pool = Path("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages")
    if pool.exists() and int(pool.read_text()) > 0:
        pytest.skip("this machine has pages of 1 GiB")
    assert "nr_hugepages" in run("stat", "-e", "task-clock", "--workload", "chase:4M,pages=1G", status=3).stderr


def test_a_run_as_brief_as_reading_the_clock_is_not_timed():
    assert timed("stream:4K")["workload"]["bytes_per_second"] is None


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a load needs a second CPU")
def test_a_load_stays_within_its_rate_and_the_command_off_its_cpu():
    cpu = min(os.sched_getaffinity(0))
    check = f"import os, time; time.sleep(0.1); assert {cpu} not in os.sched_getaffinity(0)"
    result = run_json("stat", "-e", "task-clock", "--load", cpu, "--load-rate", "100M", "--", "python3", "-c", check)
    assert 0 < result["load"]["bytes_per_second"] <= 100e6
