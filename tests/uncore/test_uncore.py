"""Boxes and energy through the command line, on the simulated machines."""

import pytest
from harness import run, run_json

STREAMED = 512 << 20
CAS = "uncore_imc/cas_count_read/"
READS = {"nehalem-ep": "uncore/event=0x2c,umask=0x7/", "westmere-ep": "uncore/qmc_normal_reads_any/",
         "sandybridge-ep": CAS, "ivybridge-ep": CAS, "haswell-ep": CAS, "broadwell-ep": CAS, "skylake-sp": CAS,
         "icelake-sp": CAS, "sapphirerapids": CAS,
         "graniterapids": "uncore_imc/cas_count_read_sch0/,uncore_imc/cas_count_read_sch1/"}
HOME_AGENT = """\
models = [0x3f]

[box.agent]
space = "pci"
functions = ["2f30@12.1", "2f38@12.5"]
box_control = 0xf4
controls = [0xd8, 0xdc]
counters = [0xa0, 0xa8]
width = 48
"""


def stat(model, events, *more, **options):
    return run_json("stat", "--machine", f"sim:{model}", "-e", events, *more, **options)


def stream(model, events, *more, **options):
    return stat(model, events, "--workload", f"stream:{STREAMED}", *more, **options)


def refusal(model, events, env=None):
    return run("stat", "--machine", f"sim:{model}", "-e", events, "--duration", 1, env=env, status=2).stderr


def lines_on(result, socket):
    return sum(row["value"] for row in result["sockets"] if row["scope"] == f"socket{socket}")


@pytest.mark.parametrize("access", ["msr", "perf"])
@pytest.mark.parametrize("model", READS)
def test_streamed_bytes_show_on_the_right_socket(model, access):
    result = stream(model, READS[model], "--access", access, "-C", "S1:1")
    assert lines_on(result, 1) * 64 == pytest.approx(STREAMED, rel=1e-5)
    assert {row["scope"] for row in result["sockets"]} == {"socket1"}


def test_without_cpus_all_sockets_count():
    result = stream("haswell-ep", CAS)
    assert (lines_on(result, 0) * 64, lines_on(result, 1)) == (STREAMED, 0)
    assert result["totals"][0]["value"] * 64 == STREAMED
    assert {(row["scope"], row["value"]) for row in result["readings"] if row["scope"].endswith("imc2")} == {
        ("socket0/imc2", None), ("socket1/imc2", None)}


@pytest.mark.parametrize("access", ["msr", "perf"])
@pytest.mark.parametrize("model, event", [("icelake-sp", "uncore_imc_free_running/read/"),
                                          ("alderlake", "uncore_imc_free_running/data_read/"),
                                          ("alderlake", "uncore_imc/event=0x22/")])
def test_free_running_and_client_counters(model, event, access):
    assert stream(model, event, "--access", access)["totals"][0]["value"] * 64 == pytest.approx(STREAMED, rel=1e-3)


@pytest.mark.parametrize("access", ["msr", "perf"])
@pytest.mark.parametrize("model", ["sandybridge-ep", "haswell-ep", "icelake-sp", "sapphirerapids", "graniterapids"])
def test_energy_has_the_true_unit_and_survives_its_wrap(model, access):
    """An idle simulated socket takes 30 W and its memory 4 W. Their counters start just before a wrap."""
    result = stat(model, "power/energy-pkg/,power/energy-ram/,power/energy-gpu/", "--duration", 10, "--access", access)
    assert [row["value"] for row in result["totals"]] == pytest.approx([600, 80, None], rel=1e-4)
    assert [(row["scope"], row["unit"]) for row in result["readings"][:2]] == [("socket0", "J"), ("socket1", "J")]


def test_platform_energy_counts_once_and_a_silent_domain_is_absent():
    totals = stat("sapphirerapids", "power/energy-psys/,power/energy-cores/", "--duration", 10)["totals"]
    assert [(row["value"], row["status"]) for row in totals] == [(pytest.approx(1200, abs=1), "ok"), (None, "absent")]


def test_an_event_without_its_filter_asks_for_it():
    error = refusal("haswell-ep", "uncore_cbox/event=0x35,umask=0x1/")
    assert "opc=N" in error and "DRd (0x182)" in error


def test_topology_lists_boxes_with_their_addresses():
    boxes = {box["scope"]: box for box in run_json("topology", "--machine", "sim:haswell-ep", "--uncore")["boxes"]}
    assert {box["unit"] for box in boxes.values() if box["status"] == "ok"} == {
        "cbox", "sbox", "ubox", "pcu", "ha", "imc", "qpi", "r2pcie", "r3qpi", "irp"}
    assert (boxes["socket1/ha1"]["device"], boxes["socket1/ha1"]["controls"][0]) == ("0000:ff:12.5", "0xd8")
    assert boxes["socket0/cbox11"]["filters"] == ["0xeb5", "0xeb6"]
    assert boxes["socket0/qpi2"]["status"] == "absent"
    assert "socket0/cbox12" not in boxes


def configured(tmp_path, text, name="mine"):
    (tmp_path / "uncore").mkdir()
    (tmp_path / "uncore" / f"{name}.toml").write_bytes(text.encode())
    return {"PMUKIT_CONFIG": tmp_path}


@pytest.mark.parametrize("text", [HOME_AGENT,
                                  "\ufeff" + HOME_AGENT.replace("agent", "Agent").replace("\n", " \r\n\r\n"),
                                  HOME_AGENT.replace("space", "SPACE").replace("pci", "PCI").replace("2f", "0x2F")])
def test_a_users_box_counts(text, tmp_path):
    env = configured(tmp_path, text)
    result = stream("haswell-ep", f"uncore_agent/event=0x1,umask=0x3/,{CAS}", "-C", 2, env=env)
    assert [row["value"] * 64 for row in result["totals"]] == [STREAMED, STREAMED]
    assert result["readings"][1]["scope"] == "socket0/agent1"
    assert "no box" in refusal("skylake-sp", "uncore_agent/event=0x1/", env)


def test_a_users_file_amends_a_built_in_box(tmp_path):
    env = configured(tmp_path, 'base = "haswell-ep"\n[box.cbox]\ncount = [{ always = 3 }]\n', "haswell-ep")
    assert len(stream("haswell-ep", "uncore_cbox/event=0x0/", "-C", 2, env=env)["readings"]) == 3


@pytest.mark.parametrize("old, new, message", [
    ("models = [0x3f]", "", "'models' is missing"),
    ("width", "widht", "mine.toml:9: unknown key 'widht'"),
    ("48", "65", "from 16 to 64"),
    ("0xa0, 0xa8", "0xa0", "equally long"),
    ("0xa0, 0xa8", "0xa0, 0xd8", "two registers"),
    ("0xf4", "0x4", "0x4 cannot be a register"),
    ("0xf4", "0xf5", "0xf5 cannot be a register"),
    ("12.1", "12.9", "ID@DEVICE.FUNCTION"),
    ('space = "pci"', "", 'needs space = "pci"'),
    ("width = 48", 'style = "soft"', "no [style.soft]"),
    ("width = 48", 'fields = { mine = "9:4" }', "overlaps"),
    ("width = 48", 'fields = { mine = "40:50" }', "HIGH:LOW"),
    ("width = 48", 'needs = [{ events = "0x1", ask = ["opc"] }]', "'opc' is no field"),
])
def test_a_mistake_in_a_users_box_is_named(old, new, message, tmp_path):
    error = refusal("haswell-ep", "uncore_agent/event=0x1/", configured(tmp_path, HOME_AGENT.replace(old, new)))
    assert message in error and "mine.toml" in error


@pytest.mark.parametrize("method", ["rerun", "slice"])
def test_a_reset_of_our_own_is_not_taken_for_a_neighbours(method):
    """The first pass sets the high halves of controls that the second leaves to the reset."""
    events = [f"uncore_m2m/event={0x21 + n},umask={0x101 if n < 4 else 1}/" for n in range(6)]
    done = run("stat", "--machine", "sim:sapphirerapids,sockets=1", "-e", ",".join(events), "--method", method,
               "--repeat", 2, "--duration", 0.2)
    assert "someone else" not in done.stderr
