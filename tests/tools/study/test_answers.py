"""What a sweep says beside its shares, where workloads lie, and what a load does; on the simulated machines.

Expected latencies are those in the simulator's description of Haswell-EP: at 2.5 GHz, 220 cycles to local memory and
350 to remote memory.
"""

import pytest
from harness import run, run_json

SIM = ["--machine", "sim:haswell-ep", "-C", 2]


def sweep(workload, *options):
    return run_json("sweep", *SIM, "--workload", workload, "--duration", 0.5, *options)


def by_name(rows):
    return {row["name"]: row for row in rows}


def timed(workload, *options):
    return run_json("stat", *SIM, "-e", "cycles", "--workload", workload, "--duration", 0.05, *options)


@pytest.mark.parametrize("route", ["msr", "perf"])
def test_thresholds_are_in_nanoseconds_and_the_fit_only_falls(route):
    result = sweep("mixed", "--access", route)
    assert result["machine"]["core_hz"] == pytest.approx(2.5e9, rel=0.002)
    assert [p["ns"] for p in result["points"]] == pytest.approx([p["threshold"] / 2.5 for p in result["points"]], 0.002)
    shares, fitted = ([p[key] for p in result["points"]] for key in ("share", "fitted"))
    assert fitted == pytest.approx(shares, abs=0.02)
    assert fitted == sorted(fitted, reverse=True) and 0 <= fitted[-1] and fitted[0] <= 1
    assert min(b["fitted"] for b in result["bins"]) >= 0
    assert sum(b["fitted"] for b in result["bins"]) == pytest.approx(1)
    assert 0.95 < result["time_share"] < 1
    assert result["version"]["pmukit"] in run("--version").stdout


def test_a_plain_user_gets_nanoseconds_too():
    result = run_json("sweep", "--machine", "sim:haswell-ep,root=off", "--workload", "chase:64M", "--duration", 0.5)
    assert result["machine"]["core_hz"] == pytest.approx(2.5e9, rel=0.01)
    assert [p["threshold"] for p in result["points"]] == [4 << n for n in range(9)]


@pytest.mark.parametrize("node, number, cycles", [("local", 0, 220), ("remote", 1, 350), ("1", 1, 350)])
def test_the_counters_and_the_workloads_clock_agree(node, number, cycles):
    result = sweep(f"chase:256M,node={node},pages=2M", "--thresholds", "128..512:16")
    own, summary = result["workload"], by_name(result["summary"])
    assert (own["node"], own["page_bytes"], own["bytes"]) == (number, 2 << 20, 256 << 20)
    assert own["ns_per_access"] == pytest.approx(cycles / 2.5, rel=0.01)
    assert list(summary) == ["mean", "p50", "p90", "p99"]
    for name in ("mean", "p50"):
        assert summary[name]["low"] <= cycles <= summary[name]["high"]
        assert summary[name]["ns"] == pytest.approx(own["ns_per_access"], rel=0.05)


def test_what_the_thresholds_do_not_reach_is_not_guessed():
    result = sweep("chase:256M", "--thresholds", "8,64")
    assert {(row["cycles"], row["ns"], row["high"]) for row in result["summary"]} == {(None, None, None)}
    assert any("slower than the last threshold" in note for note in result["notes"])


def test_modes_are_named_by_this_machines_latencies():
    """At 1.2 GHz memory takes 106 cycles, which a cut-off for all CPUs would take for L3."""
    result = sweep("chase:256M,pages=2M", "--thresholds", "auto", "--hold", "core=1.2GHz")
    assert [(mode["name"], round(mode["ns"], -1)) for mode in result["modes"]] == [("memory", 90)]
    assert [level["cycles"] for level in result["levels"]] == pytest.approx([4, 12, 21.6, 105.6], rel=0.05)


def test_larger_pages_spare_the_walks():
    times = [timed(f"chase:4G,pages={pages}")["workload"]["ns_per_access"] for pages in ("4K", "2M", "1G")]
    assert times == sorted(set(times), reverse=True)
    assert times[2] == pytest.approx(88, rel=0.01)


def test_a_load_keeps_its_rate_and_slows_only_its_own_socket():
    def under(rate, node="local"):
        return timed(f"chase:256M,node={node},pages=2M", "--load", "4-11", "--load-rate", rate)

    results = [under(rate) for rate in ("0", "10G", "40G", "max")]
    times = [result["workload"]["ns_per_access"] for result in results]
    assert times == sorted(set(times)) and times[0] == pytest.approx(88, rel=0.01)
    assert results[2]["load"] == {"cpus": list(range(4, 12)), "limit": 40e9,
                                  "bytes_per_second": pytest.approx(40e9, rel=0.01)}
    assert under("max", "remote")["workload"]["ns_per_access"] == pytest.approx(140, rel=0.01)


def test_the_memory_controllers_see_the_load_that_is_reported():
    result = run_json("stat", *SIM, "-e", "UNC_M_CAS_COUNT.RD", "--duration", 0.1, "--load", "others", "--load-rate",
                      "20G")
    assert result["load"]["cpus"] == [0, 1, *range(3, 12)]
    assert 64 * result["totals"][0]["value"] / result["seconds"] == pytest.approx(20e9, rel=0.01)


@pytest.mark.parametrize("options, status, message", [
    (["--workload", "chase,node=far"], 2, "local, remote or a number"),
    (["--workload", "chase,node=2"], 3, "no node 2"),
    (["--workload", "chase,pages=8K"], 2, "4K, 2M or 1G"),
    (["--workload", "chase,page=2M"], 2, "after commas"),
    (["--workload", "chase,node=0,NODE=1"], 2, "twice"),
    (["--workload", "chase", "--load", "1-3"], 2, "share a CPU"),
    (["--workload", "chase", "--load", "4", "--isolate", "one-core"], 2, "offline"),
    (["--workload", "chase", "--load-rate", "1G"], 2, "needs --load"),
    (["--workload", "chase", "--load", "4", "--load-rate", "fast"], 2, "--load-rate"),
])
def test_mistakes_are_named(options, status, message):
    assert message in run("stat", *SIM, *options, status=status).stderr


def test_one_socket_has_no_remote_memory():
    refused = run("stat", "--machine", "sim:alderlake", "--workload", "chase,node=remote", status=3)
    assert "second socket" in refused.stderr
