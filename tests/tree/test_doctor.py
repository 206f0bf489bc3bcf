"""doctor and --dry-run make the checks of a real run, so neither says that it will work when it will not."""

import pytest
from harness import run, run_json

JOBS = {
    "count CPUs": ["stat", "-C", "all", "--duration", 0.01],
    "count process": ["stat", "--access", "perf", "--workload", "chase:16K"],
    "sweep CPUs": ["sweep", "-C", 1, "--thresholds", 32, "--duration", 0.3, "--workload", "mixed"],
    "sample loads": ["record", "--load-latency", 30, "--access", "perf", "--workload", "chase:16K"],
    "count memory": ["stat", "-g", "MEM", "--duration", 0.01],
}


def checks(*options):
    return {check["check"]: check for check in run_json("doctor", *options)["checks"]}


@pytest.mark.parametrize("user", ["", ",root=off", ",root=off,paranoid=0", ",root=off,paranoid=3"])
def test_doctor_foretells_each_job(user, tmp_path):
    machine = ["--machine", f"sim:haswell-ep,sockets=1,cores=12{user}"]
    found = checks(*machine)
    for job, command in JOBS.items():
        refused = run(*command, *machine, status=None, cwd=tmp_path).returncode == 3
        assert (found[job]["status"] == "problem") == refused, found[job]


@pytest.mark.parametrize("path, value, cause", [
    ("sys/kernel/security/lockdown", "none [integrity] confidentiality", "lockdown"),
    ("sys/module/msr/parameters/allow_writes", "off", "allow_writes=off")])
def test_a_dry_run_is_refused_as_the_run_would_be(tree, path, value, cause):
    tree.set(path, value)
    command = ["stat", "--root", tree.root, "-C", 1, "--access", "msr", "--duration", 0.01]
    assert cause in run(*command, "--dry-run", status=3).stderr


@pytest.mark.parametrize("probe", [[], ["--probe"]], ids=["checks", "probe"])
def test_doctor_sees_what_the_masks_of_msr_safe_drop(tree, probe):
    tree.set("sys/module/msr/parameters/allow_writes", "off")
    entries = [line[:29] for line in run("doctor", "--root", tree.root, "--allowlist").stdout.splitlines()[2:80]]
    no_pebs = [entry[:11] + "0x0000000100000000" if entry.startswith("0x000003f1") else entry for entry in entries]
    tree.set("dev/cpu/msr_allowlist", "\n".join(no_pebs))
    before = tree.state()
    found = checks("--root", tree.root, *probe)
    assert found["count CPUs"]["finding"].startswith("through msr-safe")
    assert found["sweep CPUs"]["status"] != "ok"
    assert tree.state() == before
