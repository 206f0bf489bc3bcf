"""stat, doctor and msr, on the simulated machines and with this machine's software events."""

import csv
import functools
import io
import mmap
import sys

import pytest
from harness import run, run_json

HASWELL = ["--machine", "sim:haswell-ep"]
L1_CHASE = ["--workload", "chase:16K"]
LOADS = 1 << 22


@functools.cache
def checks():
    return {check["check"]: check for check in run_json("doctor")["checks"]}


@pytest.fixture
def perf_allowed():
    if checks()["paranoid"]["status"] == "problem":
        pytest.skip(checks()["paranoid"]["finding"])


def test_readings_come_per_cpu_and_in_total():
    result = run_json("stat", *HASWELL, "-C", "2,13", "-e", "r81d0:u,instructions:u", *L1_CHASE)
    assert [(r["event"], r["scope"], r["value"]) for r in result["readings"]] == [
        ("r81d0:u", "cpu2", LOADS),
        ("r81d0:u", "cpu13", LOADS),
        ("instructions:u", "cpu2", 3 * LOADS),
        ("instructions:u", "cpu13", 3 * LOADS),
    ]
    assert [total["value"] for total in result["totals"]] == [2 * LOADS, 6 * LOADS]
    assert (result["counted"], result["machine"]["access"], result["events"][0]["config"]) == ("cpus", "msr", "0x81d0")
    assert result["cpu_time"]["not_command_share"] < 0.01


@pytest.mark.parametrize("output", ["csv", "json"])
def test_intervals_add_up_to_the_total(output):
    arguments = ["stat", *HASWELL, "-e", "r81d0:u", *L1_CHASE, "-I", 1]
    rows = (
        run_json(*arguments)["intervals"]
        if output == "json"
        else csv.DictReader(io.StringIO(run(*arguments, "--format", "csv").stdout))
    )
    values = [int(row["value"]) for row in rows if row["time"] and row["scope"] == "total"]
    assert len(values) == 7 and sum(values) == LOADS


def test_repeats_give_the_mean_and_its_spread():
    total = run_json("stat", *HASWELL, "-e", "r81d0:u", *L1_CHASE, "--repeat", 3)["totals"][0]
    assert (total["value"], total["stddev"]) == (LOADS, 0)


def test_an_event_with_no_model_has_no_value():
    total = run_json("stat", *HASWELL, "-e", "r7777", *L1_CHASE)["totals"][0]
    assert (total["value"], total["status"]) == (None, "unmodelled")


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_every_format_says_simulated(output):
    assert "simulated" in run("stat", *HASWELL, *L1_CHASE, "--format", output).stdout.lower()


def test_types_of_core_are_never_pooled():
    hybrid = ["stat", "--machine", "sim:alderlake", "-C", "1,16", *L1_CHASE]
    assert [t["event"] for t in run_json(*hybrid, "-e", "cycles")["totals"]] == ["cpu_core/cycles/", "cpu_atom/cycles/"]
    assert [r["scope"] for r in run_json(*hybrid, "-e", "cpu_atom/event=0xc4/")["readings"]] == ["cpu16"]
    message = run(*hybrid, "-e", "r81d0", status=2).stderr
    assert all(word in message for word in ("cpu_core/", "cpu_atom/", "-C"))


def test_the_paranoid_level_decides_what_a_user_may_count():
    def as_user(level, *options, status=0):
        return run(
            "stat",
            "--machine",
            f"sim:haswell-ep,root=off,paranoid={level}",
            *L1_CHASE,
            "-e",
            "cycles",
            *options,
            status=status,
        )

    assert "cycles:u" in as_user(2, "--access", "perf").stdout
    assert "cycles:u" not in as_user(1, "--access", "perf").stdout
    assert "through perf: all that runs on CPU 3" in as_user(0, "-C", 3).stdout
    assert "perf_event_paranoid is 3" in as_user(3, "--access", "perf", status=3).stderr
    refused = as_user(2, "-C", 3, status=3).stderr
    assert "permission denied" in refused and "perf_event_paranoid is 2" in refused


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ([*HASWELL], 2, "nothing to measure"),
        ([*HASWELL, "--", "true"], 3, "cannot run 'true'"),
        ([*HASWELL, "--workload", "chase:1"], 2, "size"),
        ([*HASWELL, *L1_CHASE, "-I", 10, "-r", 2], 2, "-I"),
        ([*HASWELL, *L1_CHASE, "-o", "/nonexistent/out.csv"], 2, "/nonexistent/out.csv"),
        (["--machine", "sim:pentium", *L1_CHASE], 2, "haswell-ep"),
        (["--access", "msr", "--", "true"], 2, "needs -C"),
        (["-e", "task-clock", "--", "no-such-program"], 2, "not found"),
        (["-e", "task-clock", "true"], 2, "goes after --"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    assert message in run("stat", *arguments, status=status).stderr


def test_a_failed_run_leaves_an_earlier_result_alone(tmp_path):
    (tmp_path / "out.json").write_text("earlier")
    run("stat", *HASWELL, *L1_CHASE, "-e", "nonsense", "-o", tmp_path / "out.json", status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_label_stays_text_in_csv():
    done = run("stat", *HASWELL, *L1_CHASE, "-e", "cpu/event=0xc0,name==1+1/", "--format", "csv")
    assert list(csv.reader(io.StringIO(done.stdout)))[1][0] == "'=1+1"


def test_software_events_count_a_real_process_and_its_children(perf_allowed):
    def faults(pages):
        touch = f"import mmap; m = mmap.mmap(-1, {pages * mmap.PAGESIZE}); m[::{mmap.PAGESIZE}] = b'x' * {pages}"
        result = run_json(
            "stat", "-e", "page-faults,task-clock", "--", "sh", "-c", f'{sys.executable} -c "{touch}"; true'
        )
        assert result["counted"] == "process" and not result["machine"]["simulated"]
        return result["totals"][0]["value"]

    assert faults(5001) - faults(1) == pytest.approx(5000, abs=50)


def test_a_command_keeps_its_output_unless_ours_is_for_a_program(perf_allowed):
    assert run("stat", "-e", "task-clock", "--", "echo", "mine").stdout.startswith("mine\n")
    done = run("stat", "-e", "task-clock", "--format", "json", "--", "sh", "-c", "echo mine; exit 9", status=9)
    assert done.stdout.startswith("{") and done.stderr == "mine\n"


@pytest.mark.parametrize("workload", ["chase:1M", "stream:8M", "mixed:8M"])
def test_workloads_run_natively(perf_allowed, workload):
    result = run_json("stat", "-e", "task-clock", "--workload", workload, "--duration", 0.05)
    assert result["totals"][0]["value"] > 0 and result["exit_status"] == 0


def test_a_machine_with_no_load_latency_says_why_and_what_to_try():
    if checks()["pmu"]["status"] == "ok":
        pytest.skip("this machine has an Intel PMU, which tests must not write to")
    done = run("sweep", "--workload", "mixed", status=3)
    assert done.stdout == "" and "--machine sim:" in done.stderr


def test_doctor_changes_nothing_unless_it_probes(tmp_path):
    def examine(*options):
        result = run_json("doctor", *HASWELL, "--trace", tmp_path / "trace", *options)
        return result["checks"], [line for line in (tmp_path / "trace").read_text().splitlines() if line[0] == "W"]

    found, writes = examine()
    assert writes == [] and "taints the kernel until reboot" in str(found)
    assert {check["check"] for check in found} >= {
        "pmu",
        "hypervisor",
        "msr",
        "msr-safe",
        "lockdown",
        "allow_writes",
        "watchdog",
        "paranoid",
        "counters",
        "journals",
        "erratum",
    }
    found, writes = examine("--probe")
    assert found[-1]["status"] == "ok" and writes


def test_msr_decode_names_every_field():
    fields = {row["field"]: row["decimal"] for row in run_json("msr", "decode", "perfevtsel3=0x24301cd")["fields"]}
    assert {name: value for name, value in fields.items() if value} == {
        "event": 0xCD,
        "umask": 1,
        "usr": 1,
        "os": 1,
        "enable": 1,
        "cmask": 2,
    }


@pytest.mark.parametrize(
    "assignment, message",
    [
        ("0x3f6=0x10000", "reserved"),
        ("0x1234=1", "does not know"),
        ("0x600=0", "--force"),
        ("0x1000003f6=1", "address"),
        ("0x186=umask=0x100", "umask"),
        ("NOPE=1", "NOPE"),
        ("0x186=4301cd", "0x"),
    ],
)
def test_msr_write_refuses_what_may_be_a_slip(assignment, message):
    assert message in run("msr", "write", assignment, *HASWELL, "-C", 1, status=2).stderr


@pytest.mark.parametrize(
    "machine, modes, note",
    [
        ("haswell-ep,cores=2", "single-thread", "isolating CPU 1: 5 offline"),
        ("haswell-ep,cores=2", "one-core", "isolating CPU 2: 3,6-7 offline, 0-2,4-5 online"),
        ("haswell-ep,cores=2,sockets=1", "one-core", "isolating CPU 0: 1-3 offline"),
    ],
)
def test_isolation_chooses_its_cpu_around_cpu_0(machine, modes, note):
    assert note in run("isolate", "--machine", f"sim:{machine}", "--isolate", modes, *L1_CHASE).stderr
    assert "CPU 0 cannot go offline" in run("isolate", *HASWELL, "--isolate", modes, "-C", 24, *L1_CHASE).stderr
