"""Counting through the Linux implementation, by real pread and pwrite."""

import os
import tempfile

import pytest
from harness import accesses, run, run_json


def shell_rdmsr(tree, cpu, address):
    return f"dd if={tree.root}/dev/cpu/{cpu}/msr bs=8 count=1 iflag=skip_bytes skip={address} status=none | od -An -tx8"


def test_a_sweep_of_a_command_finds_the_shares_and_leaves_no_trace(tree):
    tree.wrmsr(1, 0x3F6, 7)
    before = tree.state()
    result = run_json(
        "sweep", "--root", tree.root, "--thresholds", "4..1024:x2", "-C", 1, "--slice", 1, "--", "sleep", 1.5
    )
    shares = {point["threshold"]: point["share"] for point in result["points"]}
    # The served CPUs spend a quarter of their time in each level.
    assert [shares[8], shares[32], shares[128], shares[1024]] == pytest.approx([0.75, 0.5, 0.25, 0], abs=0.06)
    assert result["machine"]["access"] == "msr"
    assert tree.state() == before and not tree.journals()


def test_a_command_is_pinned_keeps_its_status_and_inherits_no_descriptor(tree):
    script = "grep Cpus_allowed_list /proc/self/status; ls -l /proc/self/fd; exit 7"
    done = run(
        "stat", "--root", tree.root, "-C", 1, "-e", "r81d0", "--format", "csv", "--", "sh", "-c", script, status=7
    )
    assert "Cpus_allowed_list:\t1\n" in done.stderr
    assert "/msr" not in done.stderr and "journal" not in done.stderr
    assert done.stdout.splitlines()[1].startswith("r81d0,cpu1,")


def test_the_command_runs_only_once_the_counters_do(tree):
    peek = shell_rdmsr(tree, 1, 0x38F)
    assert (
        "0000000200000000" in run("stat", "--root", tree.root, "-C", 1, "-e", "cycles", "--", "sh", "-c", peek).stdout
    )


def test_a_cpu_outside_our_cpuset_is_watched_but_runs_no_command(tree):
    if 3 in os.sched_getaffinity(0):
        pytest.skip("this process can run on CPU 3")
    assert run_json("stat", "--root", tree.root, "-C", 3, "--duration", 0.05)["totals"][0]["value"] > 0
    assert "outside this cpuset" in run("stat", "--root", tree.root, "-C", 3, "--", "true", status=3).stderr


def test_a_dry_run_writes_nothing_and_shows_the_writes_of_a_real_run(tree, tmp_path):
    tree.set("proc/sys/kernel/nmi_watchdog", 0)
    arguments = ["stat", "--root", tree.root, "-C", "0-1", "-e", "r81d0,r0151,cycles", "--duration", 0.02]
    tree.set("kill_after", 1)
    rehearsed = accesses(run(*arguments, "--dry-run").stdout)
    tree.set("kill_after", 0)
    run(*arguments, "--trace", tmp_path / "trace")
    real = accesses((tmp_path / "trace").read_text())
    assert [line for line in rehearsed if line[0] == "W"] == [line for line in real if line[0] == "W"]


@pytest.mark.parametrize(
    "path, value, cause",
    [
        ("sys/kernel/security/lockdown", "none [integrity] confidentiality", "lockdown"),
        ("sys/module/msr/parameters/allow_writes", "off", "allow_writes=off"),
    ],
)
def test_a_refused_write_gives_one_diagnosis_and_no_numbers(tree, path, value, cause):
    tree.set(path, value)
    before = tree.state()
    done = run("stat", "--root", tree.root, "-C", "0-3", "--access", "msr", "--duration", 0.01, status=3)
    assert done.stdout == "" and done.stderr.count("cannot write") == 1 and cause in done.stderr
    assert tree.state() == before and not tree.journals()
    assert cause.split("=")[0] in [
        c["check"] for c in run_json("doctor", "--root", tree.root)["checks"] if c["status"] == "problem"
    ]


def test_the_printed_allowlist_is_enough_for_msr_safe(tree):
    tree.set("sys/module/msr/parameters/allow_writes", "off")
    allowlist = run("doctor", "--root", tree.root, "--allowlist").stdout
    # The served file takes one write of a page at most.
    tree.set("dev/cpu/msr_allowlist", "\n".join(line[:29] for line in allowlist.splitlines()[2:80]))
    result = run_json("sweep", "--root", tree.root, "--thresholds", 32, "-C", 1, "--duration", 0.4)
    assert result["machine"]["access"] == "msr-safe"
    assert result["points"][0]["share"] == pytest.approx(0.5, abs=0.06)


def test_msr_write_lasts_or_lasts_for_a_command(tree):
    root = ["--root", tree.root, "-C", 1]
    tree.wrmsr(1, 0x3F6, 7)
    assert run_json("msr", "write", "pebs_ld_lat=threshold=32", *root)["registers"][0]["old"] == "0x7"
    assert run_json("msr", "read", "3F6H", *root)["registers"][0]["value"] == "0x20"
    peek = shell_rdmsr(tree, 3, 0x1A4)
    assert "000000000000000f" in run("msr", "write", "0x1a4=0xf", *root, "--", "sh", "-c", peek).stdout
    assert (tree.rdmsr(1, 0x3F6), tree.rdmsr(1, 0x1A4), tree.journals()) == (32, 0, [])


def test_msr_write_makes_all_its_writes_or_none(tree):
    before = tree.state()
    done = run("msr", "write", "0x3f6=32", "0x1a4=0x100", "--force", "--root", tree.root, "-C", "0-1", status=3)
    assert "faulted" in done.stderr and tree.state() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root, to stand in for sudo")
def test_under_sudo_the_command_and_the_files_are_the_users(tree):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        arguments = ["stat", "--root", tree.root, "-C", 1, "-o", f"{folder}/out.csv", "--trace", f"{folder}/trace"]
        sudo = {"SUDO_UID": 65534, "SUDO_GID": 65534}
        assert run(*arguments, "--", "id", "-u", env=sudo).stdout == "65534\n"
        assert run(*arguments, "--as-root", "--", "id", "-u", env=sudo).stdout == "0\n"
        assert [os.stat(f"{folder}/{name}").st_uid for name in ("out.csv", "trace")] == [65534, 65534]
