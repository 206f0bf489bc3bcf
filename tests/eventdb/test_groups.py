"""Groups, from the command line and on the simulator."""

import json

import pytest
from harness import run, run_json

MIB = 1 << 20
KNOWN_FROM_LIKWID = """BRANCH CACHES CBOX CLOCK CYCLE_ACTIVITY CYCLE_STALLS DATA DIVIDE ENERGY FALSE_SHARE FLOPS_AVX HA
ICACHE L2 L2CACHE L3 L3CACHE MEM NUMA QPI RECOVERY SBOX TLB_DATA TLB_INSTR TMA UOPS UOPS_EXEC UOPS_ISSUE UOPS_RETIRE"""


def stat(model, *arguments, **options):
    return run_json("stat", "--machine", f"sim:{model}", *arguments, **options)


def metrics(result):
    return {(row["name"], row["scope"]): row["value"] for row in result["metrics"]}


def refusal(*arguments):
    return run("stat", "--machine", "sim:haswell-ep", "--duration", "0.01", *arguments, status=2).stderr


def test_haswell_ep_has_every_group_and_counts_them_all_at_once():
    names = [group["name"] for group in run_json("events", "list", "--groups", "--model", "haswell-ep")["groups"]]
    assert set(names) == {*KNOWN_FROM_LIKWID.split(), "RING", "CYCLE_ACCOUNTING", "PORT_USAGE", "UNCORE_CLOCK"}
    result = stat("haswell-ep", "-g", ",".join(names), "-C", "1", "--workload", "chase:64M")
    assert {row["group"] for row in result["metrics"]} == set(names)
    assert [row["event"] for row in result["totals"]].count("cycles") == 1


@pytest.mark.parametrize("model", ["nehalem-ep", "westmere-ep", "sandybridge-ep", "ivybridge-ep", "haswell-ep",
                                   "broadwell-ep", "skylake-sp", "icelake-sp", "sapphirerapids", "graniterapids"])
def test_streamed_bytes_show_in_mem_on_the_right_socket(model):
    cpus = run_json("topology", "--machine", f"sim:{model}")["cpus"]
    far = next(cpu["cpu"] for cpu in cpus if cpu["package"] == 1)
    size = 1024 * MIB if model.endswith("rapids") else 128 * MIB
    found = metrics(stat(model, "-g", "MEM", "-C", far, "--workload", f"stream:{size}"))
    assert found["memory_read_bytes", "socket1"] == pytest.approx(size, rel=0.01)
    assert found["memory_read_bytes", "total"] == found["memory_read_bytes", "socket1"]
    if model == "haswell-ep":
        found = metrics(stat(model, "-g", "MEM", "--workload", f"stream:{size}"))
        assert found["memory_read_bytes", "socket0"] == pytest.approx(size, rel=0.01)
        assert found["memory_read_bytes", "socket1"] == 0


def test_a_total_is_the_formula_over_the_sums():
    result = stat("haswell-ep", "-g", "clock", "-e", "cycles", "-C", "1,2", "--workload", "chase:1M")
    counts = {(row["event"], row["scope"]): row["value"] for row in result["readings"] + result["totals"]}
    for scope in ("cpu1", "total"):
        expected = counts["cycles", scope] / counts["instructions", scope]
        assert metrics(result)["cycles_per_instruction", scope] == pytest.approx(expected)


def test_ring_comes_by_stop_and_socket():
    found = metrics(stat("haswell-ep", "-g", "RING", "--workload", "stream:128M", "--method", "rerun"))
    assert {("cbox_bl_up", "socket0/cbox11"), ("ha_ad_cw", "socket1/ha1"), ("sbox_ak_down", "socket1")} <= set(found)
    assert all(0 <= value <= 100 for value in found.values()) and found["ha_ad_cw", "socket0/ha0"] > 0


def test_nehalem_says_that_it_cannot_time_walks():
    result = stat("nehalem-ep", "-g", "TLB_DATA", "--workload", "chase:64M")
    row = next(row for row in result["metrics"] if row["name"] == "cycles_per_load_walk")
    assert (row["value"], row["status"]) == (None, "unavailable")
    assert metrics(result)["load_walks_per_instruction", "total"] > 0
    assert any("Nehalem has no event" in note for note in result["notes"])


def test_nothing_is_pooled_across_types_of_core():
    result = stat("alderlake", "-g", "BRANCH,ENERGY", "--duration", "0.1")
    scopes = [row["scope"] for row in result["metrics"] if row["name"] == "mispredict_share"]
    assert {"cpu_core", "cpu_atom"} <= set(scopes) and "total" not in scopes
    assert [row["scope"] for row in result["metrics"] if row["name"] == "package_power"] == ["socket0", "total"]


def test_intervals_have_metrics_over_their_own_time():
    result = stat("haswell-ep", "-g", "ENERGY", "-I", "100", "--duration", "0.25")
    power = [row["value"] for row in result["intervals"]
             if row.get("name") == "package_power" and row["scope"] == "total"]
    assert power == pytest.approx([metrics(result)["package_power", "total"]] * 3, rel=0.01)


def test_penalties_come_from_a_sweep_or_from_the_user(tmp_path):
    sweep = tmp_path / "sweep.json"
    sweep.write_text(json.dumps({"bins": [{"from": 32, "to": 64, "share": 0.3}, {"from": 64, "to": 128, "share": 0.1},
                                          {"from": 300, "to": None, "share": 0.6}]}))
    result = stat("haswell-ep", "-g", "CYCLE_ACCOUNTING", "--penalties", sweep, "--set", "Branch_Penalty=20",
                  "--workload", "chase:64M")
    used = result["parameters"]["CYCLE_ACCOUNTING"]
    assert [used[name + "_penalty"] for name in ("l2", "l3", "memory", "branch")] == pytest.approx([8, 60, 300, 20])
    misses = next(row["value"] for row in result["totals"] if row["event"].endswith("L3_MISS"))
    assert metrics(result)["memory_stalls", "total"] == pytest.approx(300 * misses)
    assert "l3_penalty" in refusal("-g", "CYCLE_ACCOUNTING", "--set", "l4_penalty=1")
    sweep.write_text("{}")
    assert "no latency bins" in refusal("-g", "CYCLE_ACCOUNTING", "--penalties", sweep)


def test_a_copied_group_can_be_edited(tmp_path):
    path = tmp_path / "groups" / "l2.toml"
    path.parent.mkdir()
    path.write_text(run("events", "show", "--group", "l2").stdout.replace("64 * fills", "fills"))
    lines = metrics(stat("haswell-ep", "-g", "L2", "--workload", "stream:1M"))["l2_load_bytes", "total"] / 64
    assert lines > 0
    for name, env in ((path, {}), ("L2", {"PMUKIT_CONFIG": tmp_path})):
        found = metrics(stat("haswell-ep", "-g", name, "--workload", "stream:1M", env=env))
        assert found["l2_load_bytes", "total"] == lines


@pytest.mark.parametrize("text, fragment", [
    ("[metrics]\nx = 'a / b'", "g.toml:4: 'x' uses 'b'"),
    ("[metrics]\nx = 'a *'", "g.toml:4"),
    ("[metrics]\nx = 'a * 1,5'", "decimals take a point"),
    ("[metrics]\nx = 'y'\ny = 'x + a'", "depends on itself"),
    ("time = 'branches'", "cannot be a name"),
    ("b = 'UNC_H_RING_AD_USED'", "6 events"),
    ("[metric]\nx = 'a'", "unknown key 'metric'"),
    ("[[on]]\nmodels = ['haswel']", "'haswel'"),
    ("[[on]]\nmodels = ['skylake']", "not for haswell-ep"),
])
def test_a_mistake_in_a_group_is_named(tmp_path, text, fragment):
    path = tmp_path / "g.toml"
    path.write_text("[events]\na = 'cycles'\n" + text)
    assert fragment in refusal("-g", path)


def test_an_unknown_group_lists_the_known():
    assert "TLB_DATA" in refusal("-g", "TLB")


def test_count_names_its_boxes_and_is_never_guessed(tmp_path):
    path = tmp_path / "g.toml"
    path.write_text("""[events]
cas = "UNC_M_CAS_COUNT.RD"
cha_ticks = "UNC_CHA_CLOCKTICKS"
[metrics]
guessed = "cas / (cha_ticks / count)"
slices = "count(cha_ticks) + 0 * cas"
channels = "count + 0 * cas"
""")
    result = stat("skylake-sp", "-g", path, "--duration", "0.01")
    boxes = [row["event"] for row in result["readings"] if "socket0/" in row["scope"] and row["status"] == "ok"]
    found = metrics(result)
    assert found["slices", "socket0"] == boxes.count("UNC_CHA_CLOCKTICKS") != found["channels", "socket0"]
    assert found["channels", "socket0"] == boxes.count("UNC_M_CAS_COUNT.RD")
    assert found["guessed", "total"] is None
    assert any("count(cha_ticks)" in note for note in result["notes"])
