"""Nothing of the user's is lost, and root's rights are not lent out."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from built import needs_perf
from harness import PMUKIT, environment, run, run_json, wait_until

SIM = ["--machine", "sim:haswell-ep,sockets=1,cores=2"]
SHORT = [*SIM, "--workload", "chase:16K"]
NOBODY = {"SUDO_UID": 65534, "SUDO_GID": 65534}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to act for another user")


@pytest.mark.parametrize("output", ["-o", "--trace", "--plot"])
@pytest.mark.parametrize("use", [["-e", "@in.svg"], ["-g", "CYCLE_ACCOUNTING", "--penalties", "in.svg"],
                                 ["--events", "in.svg"]], ids=lambda use: use[-2])
def test_an_input_is_never_an_output(tmp_path, output, use):
    (tmp_path / "in.svg").write_text("cycles\n")
    (tmp_path / "link.svg").symlink_to("in.svg")
    done = run("stat", *SHORT, "-I", 1, *use, output, "link.svg", cwd=tmp_path, status=2)
    assert "would overwrite the input" in done.stderr
    assert (tmp_path / "in.svg").read_text() == "cycles\n" and len(list(tmp_path.iterdir())) == 2


def test_merge_and_the_measured_program_keep_their_files(tmp_path):
    run("stat", *SHORT, "-o", "a.json", cwd=tmp_path)
    shutil.copy(shutil.which("true"), tmp_path / "app")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in ["merge a.json -o a.json", "stat -e task-clock -o app -- ./app",
                    "record -e cpu-clock -o app -- ./app", "stat -e task-clock -o a.json -- cat a.json"]:
        assert "would overwrite the input" in run(*command.split(), cwd=tmp_path, status=2).stderr
    assert "two outputs" in run("stat", *SHORT, "-o", "x", "--trace", "./x", cwd=tmp_path, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_run_that_is_too_short_keeps_the_earlier_result(tmp_path):
    for name in ("good.json", "good.gp"):
        (tmp_path / name).write_text("earlier")
    done = run("sweep", *SHORT, "--duration", 0.01, "-o", "good.json", "--plot", "good.gp", cwd=tmp_path, status=None)
    assert done.returncode != 0 and "good.json is kept" in done.stderr
    assert (tmp_path / "good.json").read_text() == (tmp_path / "good.gp").read_text() == "earlier"
    assert "too-short" in (tmp_path / "good.json.failed").read_text()


@needs_perf
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_killed_keeps_the_earlier_result(tmp_path, ending):
    (tmp_path / "good.csv").write_text("earlier")
    with subprocess.Popen([PMUKIT, "stat", "-e", "task-clock", "-I", "1", "-o", "good.csv", "--", "cat"], cwd=tmp_path,
                          env=environment(), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(part.stat().st_size for part in tmp_path.glob("*.part")))
        process.send_signal(ending)
        process.wait()
    assert (tmp_path / "good.csv").read_text() == "earlier"


@pytest.fixture
def folder_of_root():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@needs_root
def test_under_sudo_the_files_of_root_are_out_of_reach(folder_of_root):
    secret, own = folder_of_root / "secret", folder_of_root / "own"
    secret.write_text("cycles\n")
    secret.chmod(0o600)
    own.mkdir()
    os.chown(own, 65534, 65534)
    (own / "link").symlink_to(secret)
    (own / "x.toml").write_text(f'machine = "sim:haswell-ep"\nworkload = "chase:16K"\nevents = "cycles"\n'
                                f'output = "{folder_of_root}/x.csv"\n')
    for command in [["stat", *SHORT, "-o", "link"], ["stat", *SHORT, "--trace", folder_of_root / "new"],
                    ["stat", *SHORT, "-e", "@link"], ["run", "x.toml"]]:
        assert "Permission denied" in run(*command, cwd=own, env=NOBODY, status=2).stderr
    assert sorted(folder_of_root.iterdir()) == [own, secret] and secret.read_text() == "cycles\n"
    run("stat", *SHORT, "-o", "mine", cwd=own, env=NOBODY)
    assert (own / "mine").stat().st_uid == 65534


def test_endless_and_deep_inputs_are_refused(tmp_path):
    assert "device" in run("merge", "/dev/zero", status=2).stderr
    (tmp_path / "deep.toml").write_text(".".join(["a"] * 20000) + " = 1\n")
    assert "limit of 256 parts" in run("run", tmp_path / "deep.toml", status=2).stderr


def test_merge_keeps_unlike_subjects_apart(tmp_path):
    for number, size in enumerate(["16K", "16K", "1M"]):
        run("sweep", *SIM, "--thresholds", 8, "--workload", f"chase:{size}", "--duration", 0.1, "--seed", number, "-o",
            tmp_path / f"{number}.json")
    spread = run_json("merge", *sorted(tmp_path.iterdir()))["spread"]
    found = [(row["subject"], row["n"], round(row["mean"])) for row in spread]
    assert found == [("chase:16k", 2, 0), ("chase:1m", 1, 1)]
