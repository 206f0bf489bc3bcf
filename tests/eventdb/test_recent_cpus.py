"""Every described CPU on the simulator, architectural PEBS, and registers that pmukit does not know."""

import functools
import re

import pytest
from harness import DATA, accesses, needs_data, run, run_json

MIB = 1 << 20
PEBS_ENABLE, PEBS_BASE, PEBS_INDEX, THRESHOLD = 0x3F1, 0x3F4, 0x3F5, 0x3F6
SWEEP = ["--thresholds", "3,32", "--workload", "chase:64K"]


@functools.cache
def described_models():
    error = run("events", "list", "--model", "none", status=2).stderr
    return re.findall(r"[a-z][a-z-]+", error.partition("one of:")[2])


def writes(text):
    return [(device, address, value) for direction, space, device, address, value in accesses(text)
            if direction == "W" and space != "sys"]


def traced(tmp_path, *arguments, **options):
    result = run_json(*arguments, "--trace", tmp_path / "trace", **options)
    return result, (tmp_path / "trace").read_text()


def touched(trace):
    return {line[3] for line in accesses(trace) if line[1] == "msr"}


def user_cpu(tmp_path, text):
    (tmp_path / "cpus").mkdir()
    (tmp_path / "cpus/mine.toml").write_text(text)
    return {"PMUKIT_CONFIG": tmp_path}


def test_every_described_cpu_is_simulated_as_itself_and_has_a_dry_run():
    assert {"cascadelake", "sierraforest", "pantherlake", "diamondrapids", "zen"} <= set(described_models())
    for model in described_models():
        machine = ["--machine", f"sim:{model},cores=2"]
        assert run_json("events", "encode", "cycles", *machine)["model"]["generation"] == run_json(
            "events", "encode", "cycles", "--model", model)["model"]["generation"]
        done = run("stat", *machine, "-C", "all", "-e", "instructions,branches", "--duration", "1", "--dry-run")
        assert len(done.stdout.splitlines()) > 2, model


@pytest.mark.parametrize("model, sockets", [
    ("haswell", 1), ("icelake", 1), ("rocketlake", 1), ("tigerlake", 1), ("meteorlake", 1), ("arrowlake-h", 1),
    ("lunarlake", 1), ("pantherlake", 1), ("grandridge", 1), ("clearwaterforest", 2)])
def test_mem_sees_the_streamed_bytes(model, sockets):
    result = run_json("stat", "--machine", f"sim:{model}", "-g", "MEM", "--workload", f"stream:{256 * MIB}")
    read = {row["scope"]: row["value"] for row in result["metrics"] if row["name"] == "memory_read_bytes"}
    assert read["total"] == pytest.approx(256 * MIB, rel=0.01)
    assert len(read) == sockets + 1


@pytest.mark.parametrize("model, event, expected", [
    ("meteorlake", "uncore_hac_arb_1/event=0x81,umask=0x1/", {0x240E: 1 << 29, 0x200E: 1 << 29, 0x2022: 0x400181}),
    ("lunarlake", "uncore_cbox_3/event=0x1/", {0x240E: 1 << 29, 0x2472: 0x400001}),
    ("lunarlake", "uncore_hbo_1/event=0x1/", {0xFEDC0000 + 0xE4B700: 0, 0xFEDC0000 + 0xE53550: 0x1}),
    ("pantherlake", "uncore_imc_0/event=0x22/", {0xFEDC0000 + 0x40380: 0, 0xFEDC0000 + 0x20010: 0x22}),
])
def test_client_boxes_are_released_where_linux_releases_them(model, event, expected):
    done = run("stat", "--machine", f"sim:{model}", "-e", event, "--duration", "1", "--dry-run")
    assert set(expected.items()) <= {(address, value) for _, address, value in writes(done.stdout)}


@pytest.mark.parametrize("model", ["pantherlake", "clearwaterforest", "diamondrapids"])
def test_with_architectural_pebs_the_sweep_goes_through_perf(tmp_path, model):
    result, trace = traced(tmp_path, "sweep", "--machine", f"sim:{model},cores=2", "-C", "1", *SWEEP)
    assert result["machine"]["access"] == "perf" and result["points"][0]["status"] in ("ok", "estimated")
    assert not touched(trace) & {PEBS_ENABLE, THRESHOLD}


@pytest.mark.parametrize("model, cfg_c", [("pantherlake", 0x1903 + 4 * 2), ("clearwaterforest", 0x1903)])
def test_the_deduced_recipe_runs_only_when_asked_for(tmp_path, model, cfg_c):
    result, trace = traced(tmp_path, "sweep", "--machine", f"sim:{model},cores=2", "-C", "1", "--access", "msr", *SWEEP)
    assert result["machine"]["access"] == "msr" and result["points"][0]["status"] in ("ok", "estimated")
    assert "self-check" in trace and any("only deduced" in note for note in result["notes"])
    assert not touched(trace) & {PEBS_ENABLE, PEBS_BASE, PEBS_INDEX}
    values = [value for cpu, address, value in writes(trace) if (cpu, address) == ("1", cfg_c)]
    assert 3 << 62 in values and values[-1] == 0


def test_the_old_recipe_does_not_run_on_a_cpu_described_as_an_older_one(tmp_path):
    env = user_cpu(tmp_path, 'base = "lioncove"\nmodels = ["GenuineIntel-19-FF"]\n')
    for access in ("auto", "msr"):
        result, trace = traced(tmp_path, "sweep", "--machine", "sim:architectural,cores=2", "-C", "1",
                               "--access", access, *SWEEP, env=env)
        assert result["machine"]["access"] == {"auto": "perf", "msr": "msr"}[access]
        assert PEBS_ENABLE not in touched(trace)


def test_the_capability_register_stops_the_old_recipe_where_cpuid_is_silent(tmp_path):
    (tmp_path / "machines").mkdir()
    (tmp_path / "machines/masked.toml").write_text('base = "pantherlake"\nleaf_23 = 0xb\n')
    sweep = ["sweep", "--machine", "sim:masked", "-C", "1", *SWEEP]
    env = {"PMUKIT_CONFIG": tmp_path}
    assert "PEBS format 15" in run(*sweep, "--access", "msr", env=env, status=3).stderr
    result, trace = traced(tmp_path, *sweep, env=env)
    assert result["machine"]["access"] == "perf"
    assert PEBS_ENABLE not in {address for _, address, _ in writes(trace)}


def test_a_plain_count_clears_what_linux_leaves_in_cfg_b_and_cfg_c():
    done = run("stat", "--machine", "sim:clearwaterforest", "-C", "1", "-e", "r00c4:counter=2,r00c5:counter=1",
               "--duration", "1", "--dry-run")
    written = {address for _, address, _ in writes(done.stdout)}
    assert {0x190A, 0x190B, 0x1907} <= written
    assert 0x1906 not in written  # Counter 1 cannot be reloaded, so it has no CFG_B.


PANTHER_AS_LUNAR = 'base = "lunarlake"\nmodels = ["GenuineIntel-6-CC"]\n'


def near_call(env, *options):
    return run_json("events", "encode", "BR_INST_RETIRED.NEAR_CALL", "--model", "mine", *options, env=env)["events"][0]


@needs_data
def test_a_cpu_added_with_base_gets_intels_list_for_its_own_model(tmp_path):
    event = near_call(user_cpu(tmp_path, PANTHER_AS_LUNAR), "--perfmon", DATA / "perfmon")
    assert (event["config"], event["source"], event["note"]) == ("0x30c4", "intel", "")


def test_an_inherited_name_is_marked_and_a_missing_list_is_named(tmp_path):
    env = user_cpu(tmp_path, PANTHER_AS_LUNAR)
    assert "inherited" in near_call(env)["note"]
    result = run_json("stat", "--machine", "sim:pantherlake", "-C", "0", "-e", "cycles,BR_INST_RETIRED.NEAR_CALL",
                      "--workload", "chase:64K", env=env, status=None)
    assert [note.split(":")[0] for note in result["notes"] if "inherited" in note] == ["BR_INST_RETIRED.NEAR_CALL"]


def test_names_are_marked_only_where_no_list_has_confirmed_them():
    def marked(*model):
        return "inherited" in run_json("events", "encode", "L1-dcache-loads", "--model", *model)["events"][0]["note"]
    assert marked("diamondrapids") and marked("novalake", "--core-type", "e")
    assert not marked("pantherlake") and not marked("emeraldrapids")


def test_off_module_responses_spread_over_the_four_registers():
    events = ",".join(f"cpu/event=0x2a,umask=0x1,offmodule_rsp={1 << n:#x}/" for n in range(4))
    done = run("stat", "--machine", "sim:diamondrapids", "-C", "1", "-e", events, "--duration", "1", "--dry-run")
    masks = {address: value for _, address, value in writes(done.stdout) if 0x3E0 <= address <= 0x3E3 and value}
    assert sorted(masks) == [0x3E0, 0x3E1, 0x3E2, 0x3E3] and sorted(masks.values()) == [1, 2, 4, 8]


@pytest.mark.parametrize("event, extra", [
    ("2A.02.MSR_3E1H=0x1001", {"0x3e1": "0x1001"}),
    ("cpu/msr_0x3e1=0x1001,event=0x2a,umask=0x2/", {"0x3e1": "0x1001"}),
    ("r00c4:msr_0x1234=5:msr_0x1235=0", {"0x1234": "0x5", "0x1235": "0x0"})])
def test_an_event_attaches_any_msr(event, extra):
    for model in ("haswell", "diamondrapids"):
        assert run_json("events", "encode", event, "--model", model)["events"][0]["extra"] == extra


def test_an_attached_msr_is_written_put_back_and_never_left_to_perf(tmp_path):
    stat = ["stat", "--machine", "sim:sapphirerapids,cores=2", "-C", "1", "-e", "branches:msr_0x6d=0x4000",
            "--workload", "chase:64K"]
    result, trace = traced(tmp_path, *stat)
    assert result["totals"][0]["status"] == "ok"
    assert [value for _, address, value in writes(trace) if address == 0x6D] == [0x4000, 0]
    assert "no way to set MSR 0x6d" in run(*stat, "--access", "perf", status=3).stderr


@pytest.mark.parametrize("address", ["0x3f1", "0x3f4", "0x600", "0x38f", "0x186", "0x1903"])
def test_no_event_or_file_attaches_a_control_of_the_counters(tmp_path, address):
    encode = ["events", "encode", "--model"]
    assert "controls the counters" in run(*encode, "haswell", f"r00c4:msr_{address}=1", status=2).stderr
    env = user_cpu(tmp_path, f'base = "haswell"\nmodels = ["GenuineIntel-20-1"]\n'
                             f'extras = [{{ code = 1, msr = {address} }}]\n')
    assert "mine.toml:3" in run(*encode, "mine", "cycles", env=env, status=2).stderr


def test_a_cpu_file_ties_any_msr_to_a_code(tmp_path):
    env = user_cpu(tmp_path, 'base = "haswell"\nmodels = ["GenuineIntel-20-1"]\n'
                             'extras = [{ term = "which", code = 0x0199, msr = 0x1234, valid = 0xff }]\n')
    encode = ["events", "encode", "--model", "mine"]
    for event in ("r0199:which=7", "r0199:msr_0x1234=7", "cpu/config=0x199,config1=7/"):
        assert run_json(*encode, event, env=env)["events"][0]["extra"] == {"0x1234": "0x7"}
    assert "reserved bits" in run(*encode, "r0199:which=0x100", env=env, status=2).stderr
