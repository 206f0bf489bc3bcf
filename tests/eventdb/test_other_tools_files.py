"""The share of other tools' real arguments and files that pmukit takes."""

import csv
from pathlib import Path

import pytest
from harness import DATA, needs_data, run

pytestmark = needs_data
LISTS = {"PMUKIT_PERFMON": DATA / "perfmon"}
DEBIANS_GROUPS = Path("/usr/share/likwid/perfgroups")
NANOBENCH_CPUS = {"CascadeLakeX": "cascadelake", "SkylakeX": "skylake-sp"}
LIKWID_MACHINES = {"CLX": "cascadelake", "GNR": "graniterapids", "SRF": "sierraforest", "haswellEP": "haswell-ep"}


def refused(commands):
    """The error of each command that fails."""
    done = (run(*command, status=None, env=LISTS) for command in commands)
    return [one.stderr for one in done if one.returncode != 0]


def test_arguments_from_public_scripts():
    with open(DATA / "typed-events.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    errors = refused(("events", "encode", "--model", row["model"], row["events"]) for row in rows)
    assert len(rows) > 100 and len(errors) <= 0.05 * len(rows), errors


def test_perfspects_files():
    files = {"skylake-sp": "skx.txt", "broadwell-ep": "bdx.txt"}
    assert refused(("stat", "--machine", f"sim:{model}", "--dry-run", "-C", "0", "--duration", "1", "-e",
                    f"@{DATA / 'perfspect' / name}") for model, name in files.items()) == []


def test_nanobenchs_files():
    commands = []
    for path in sorted((DATA / "nanobench").glob("cfg_*")):
        cpu = path.name.split("_")[1]
        hybrid = cpu.endswith(("LakeE", "LakeP"))
        model = [cpu[:-1], "--core-type", cpu[-1].lower()] if hybrid else [NANOBENCH_CPUS.get(cpu, cpu)]
        commands.append(("events", "encode", "--model", *model, f"@{path}"))
    assert len(commands) > 50 and refused(commands) == []


@pytest.mark.parametrize("folder", [DATA / "likwid-groups", DEBIANS_GROUPS], ids=["upstream", "debian"])
def test_likwids_groups_in_a_dry_run(folder):
    if not folder.exists():
        pytest.skip("likwid is not installed")
    commands = [("stat", "--machine", f"sim:{model}", "--dry-run", "-C", "0", "--duration", "1", "-g", path)
                for cpu, model in LIKWID_MACHINES.items() for path in sorted((folder / cpu).glob("*.txt"))]
    errors = refused(commands)
    assert len(commands) > 50 and len(errors) <= 0.05 * len(commands), errors
