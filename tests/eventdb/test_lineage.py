"""Users' files of every kind name CPUs by one rule."""

import struct

import pytest
from harness import run, run_json


@pytest.fixture
def config(tmp_path):
    """Writes files into a configuration folder, and gives the environment that selects it."""
    def write(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        return {"PMUKIT_CONFIG": tmp_path}
    return write


def code(name, model, env):
    return int(run_json("events", "encode", "--model", model, name, env=env)["events"][0]["config"], 16)


@pytest.mark.parametrize("model, covered", [("sapphirerapids", True), ("alderlake", True), ("icelake-sp", False)])
def test_a_core_covers_its_cpus_in_event_files_as_in_group_files(config, model, covered):
    env = config({"events/mine.toml": 'models = ["goldencove"]\n[events]\nmine = "r1234"\n',
                  "groups/MINE.toml": '[[on]]\nmodels = ["goldencove"]\nevents.c = "cycles"\n'})
    run("events", "encode", "--model", model, "mine", env=env, status=0 if covered else 2)
    assert ("MINE" in run("events", "list", "--groups", "--model", model, env=env).stdout) == covered


def test_a_cpu_added_with_base_gets_groups_pebs_and_boxes(config, tmp_path):
    env = config({"cpus/mine.toml": 'base = "haswell-ep"\nmodels = ["GenuineIntel-20-01"]\n'})
    assert "FALSE_SHARE" in run("events", "list", "--groups", "--model", "mine", env=env).stdout
    assert code("uncore_ha/event=0x3e,umask=0x3/", "mine", env) == 0x33e
    local_dram = 0xa
    (tmp_path / "dump").write_bytes(struct.pack("<24Q", *[0] * 18, 1 << 3, 0x7000, local_dram, 200, 0x401000, 0))
    report = run("report", tmp_path / "dump", "--raw-pebs", "--model", "mine", "--by", "source", env=env)
    assert "local DRAM" in report.stdout


def test_an_event_written_for_a_base_hides_nothing_of_the_cpu_itself(config):
    env = config({"events/a.toml": 'models = ["haswell"]\n[events]\nmine = "r1111"\n"L1D.REPLACEMENT" = "r2222"\n',
                  "events/b.toml": 'models = ["haswell-ep"]\n[events]\nmine = "r3333"\n'})
    assert [code("mine", model, env) for model in ("haswell", "haswell-ep")] == [0x1111, 0x3333]
    assert [code("L1D.REPLACEMENT", model, env) for model in ("haswell", "haswell-ep")] == [0x2222, 0x0151]


def test_a_file_that_extends_the_built_in_one_keeps_its_place(config):
    env = config({"cpus/haswell-ep.toml": 'base = "haswell-ep"\n[counters]\ngeneral = "0-7"\n',
                  "events/mine.toml": 'models = ["haswell"]\n[events]\nmine = "r1234"\n'})
    assert code("mine", "hsx", env) == code("mine", "GenuineIntel-6-3F", env) == 0x1234
