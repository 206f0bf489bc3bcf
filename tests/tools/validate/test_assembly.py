"""Assembly as a workload, natively: page faults are what every machine can count."""

import csv
import os

import pytest
from built import PYTHON_PATH, needs_module
from harness import run, run_json

# A system call gives the page back, and the store brings it in again.
FAULTING = "mov rdi, r14; mov esi, 4096; mov edx, 4; mov eax, 28; syscall; mov [r14], rax"

pytestmark = pytest.mark.usefixtures("native")


def faults_per_copy(*arguments, **options):
    total, = run_json("stat", "-e", "page-faults:u", *arguments, **options)["totals"]
    return total["value"]


def test_stat_counts_one_copy_without_the_loop_or_the_init():
    assert faults_per_copy("--asm", FAULTING) == 1
    assert faults_per_copy("--asm", f"{FAULTING}; {FAULTING}", "--init", FAULTING, "--unroll", "3", "-r", "2") == 2
    assert faults_per_copy("--asm", "imul rax, rax", "--init", FAULTING) == 0


def test_metrics_are_per_copy_too(tmp_path):
    (tmp_path / "own.toml").write_text(
        '[events]\nfaults = "page-faults:u"\n[metrics]\ntwice = "2 * faults"\nns = "1e9 * time"')
    report = run_json("stat", "-g", tmp_path / "own.toml", "--asm", FAULTING)
    values = {row["name"]: row["value"] for row in report["metrics"]}
    assert values == pytest.approx({"twice": 2, "ns": report["assembly"]["ns_per_copy"]})


def test_four_registers_point_into_memory_of_their_own():
    # Each line's first word holds its own address, half a MiB either way; a write through one leaves the others.
    checks = [f"lea rax, [{base} + {offset}]; cmp rax, [rax]; jne wrong"
              for base in ("rsi", "rdi", "rbp") for offset in (-0x80000, 0, 0x7ffc0)]
    apart = [f"mov rax, {high}; sub rax, {low}; cmp rax, {gap}; jb wrong"
             for low, high, gap in (("r14", "rsi", 0x180000), ("rsi", "rdi", 0x100000), ("rdi", "rbp", 0x100000))]
    assert faults_per_copy("--asm", "; ".join([*checks, *apart, "mov rax, r15; jmp fine; wrong: ud2; fine:"])) == 0


def test_init_is_rare_in_a_run_that_repeats_the_text(tmp_path):
    """It runs once in 2 ms or more of the loop's time, and a few times while that length is found."""
    recorded = run_json("record", "-e", "page-faults:u", "--asm", "nop", "--init", FAULTING, "--duration", 0.2,
                        cwd=tmp_path)
    assert 0 < recorded["events"][0]["samples"] < 500


def test_an_experiment_fills_parameters_into_the_text(tmp_path):
    (tmp_path / "own.toml").write_text(
        f'asm = ".rept {{n}}; {FAULTING}; .endr"\ninit = "nop"\nevents = "page-faults:u"\n[parameters]\nn = [1, 3]')
    run("run", tmp_path / "own.toml", "-o", tmp_path / "runs.csv")
    with open(tmp_path / "runs.csv") as file:
        assert {row["n"]: float(row["value"]) for row in csv.DictReader(file)} == {"1": 1, "3": 3}


@needs_module
def test_python_counts_a_copy_too(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    total, = __import__("pmukit").stat("page-faults:u", asm=FAULTING, init="nop")
    assert total["value"] == 1


@pytest.mark.parametrize("arguments, status, said", [
    (["--asm", "dec r15"], 2, "writes r15, which counts"), (["--asm", "ud2"], 4, "crashed: Illegal instruction"),
    (["--asm", "nop", "--workload", "loop"], 2, "cannot go with"), (["--asm", "nop", "-I", "10"], 2, "-I"),
    (["--init", "nop", "--workload", "loop"], 2, "goes with --asm"),
    (["--asm", "nop", "--machine", "sim:haswell-ep"], 3, "only the built-in kernels")])
def test_what_cannot_be_counted_is_named(arguments, status, said):
    assert said in run("stat", "-e", "page-faults:u", *arguments, status=status).stderr


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act for another user")
def test_under_sudo_the_text_does_not_run_as_root():
    as_user = ["--asm", "mov eax, 102; syscall; test eax, eax; jnz fine; ud2; fine:"]
    sudo = {"SUDO_UID": 65534, "SUDO_GID": 65534}
    assert faults_per_copy(*as_user, env=sudo) == 0
    assert "crashed" in run("stat", "-e", "page-faults:u", *as_user, "--as-root", env=sudo, status=4).stderr
