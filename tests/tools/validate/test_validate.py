"""`pmukit validate` as users run it: on simulated machines with planted faults, and natively on page faults."""

import csv
import io
import json
import os
import signal
import subprocess
import time

import pytest
from harness import PMUKIT, environment, run, run_json

# A system call gives the page back, and the store brings it in again.
FAULTING = "mov rdi, r14; mov esi, 4096; mov edx, 4; mov eax, 28; syscall; mov [r14], rax"


def simulate(machine, *arguments, status=0, **options):
    return run_json("validate", "--machine", f"sim:{machine}", *arguments, status=status, **options)


def verdicts(report, event):
    return {row["kernel"]: row["verdict"] for row in report["results"]
            if row["event"] == event and row["counter"] is None}


def alarms(report):
    return {row["event"]: row["verdict"] for row in report["summary"]
            if row["verdict"] not in ("matches", "conditions-not-met")}


@pytest.fixture(scope="module")
def plain():
    return simulate("skylake-sp")


def test_a_plain_run_checks_every_kind_of_claim(plain):
    assert alarms(plain) == {}
    matched = [row for row in plain["results"] if row["verdict"] == "matches"]
    assert len({row["kernel"] for row in matched}) >= 30
    rows = {(row["event"], row["kernel"], row["counter"]): row for row in matched}
    assert rows["FP_ARITH_INST_RETIRED.256B_PACKED_DOUBLE", "fp-fma", None]["measured"] == pytest.approx(2)
    assert rows["UNC_M_CAS_COUNT.WR", "stream-nt", None]["measured"] == pytest.approx(1, abs=0.01)
    assert {key[2] for key in rows if key[0] == "BR_INST_RETIRED.ALL_BRANCHES"} == {None, 0, 1, 2, 3}
    assert (plain["machine"]["model"], plain["machine"]["stepping"]) == ("GenuineIntel-6-55-4", 4)
    assert "microcode" in plain["machine"] and plain["machine"]["simulated"]
    assert "its matches were put there" in plain["notes"][-1]


def test_a_simulated_run_answers_no_open_question(plain):
    asked = {row["name"] for row in plain["open_questions"]}
    assert asked >= {"latency-through-msrs", "tagging-ratio-l1", "local-read-cost"}
    assert "latency-without-aux-event" not in asked
    assert {(row["answer"], row["value"], row["error"]) for row in plain["open_questions"]} == {(None, None, None)}


@pytest.mark.parametrize("machine, options", [
    ("alderlake", ["-C", "16"]), ("graniterapids", []), ("icelake-sp", []), ("ivybridge-ep", []),
    ("sandybridge-ep", []), ("westmere-ep", []), ("haswell-ep", ["--access", "perf"]),
    ("haswell-ep", ["--access", "msr-safe"]), ("skylake-sp,root=off", ["--access", "perf"])])
def test_other_machines_and_routes_raise_no_alarm(machine, options):
    report = simulate(machine, *options)
    assert alarms(report) == {}
    assert sum(row["verdict"] == "matches" for row in report["results"]) >= 40


@pytest.mark.parametrize("fault, event, expected", [
    ("double=r01c4", "BR_INST_RETIRED.CONDITIONAL", {"loop": "scaled", "branches": "scaled"}),
    ("also=r01c4:calls", "BR_INST_RETIRED.CONDITIONAL", {"loop": "matches", "call": "also-counts"}),
    ("also=r41d0:split_stores", "MEM_UOPS_RETIRED.SPLIT_LOADS",
     {"split-load": "matches", "split-store": "also-counts"}),
    ("offset=r02c4", "BR_INST_RETIRED.NEAR_CALL", {"call": "offset", "branches": "offset"}),
    ("dead=r0e08", "DTLB_LOAD_MISSES.WALK_COMPLETED", {"tlb-4k": "zero", "tlb-2m": "matches"}),
    ("noisy=r21d0", "MEM_UOPS_RETIRED.LOCK_LOADS", {"locked": "noisy", "loads": "matches"})])
def test_a_planted_fault_gets_its_verdict_and_no_other_event_is_blamed(fault, event, expected):
    report = simulate(f"haswell-ep,disturb=3,{fault}", status=4)
    assert expected.items() <= verdicts(report, event).items()
    assert set(alarms(report)) == {event}


def test_the_factor_and_the_offset_are_given():
    doubled = simulate("haswell-ep,double=r82d0", "-e", "r82d0", "--kernel", "stores", status=4)["results"][0]
    assert (doubled["expected"], doubled["measured"], doubled["factor"]) == pytest.approx((8, 16, 2))
    assert "HSD29" in doubled["errata"] and doubled["description"]
    shifted = simulate("haswell-ep,offset=r00c0", "-e", "instructions", status=4)
    assert [row["offset"] for row in shifted["results"]] == pytest.approx([1] * 7)


def test_an_indicative_claim_does_not_fail_the_run():
    report = simulate("nehalem-ep,also=r020b:fences", "-e", "MEM_INST_RETIRED.STORES")
    assert verdicts(report, "MEM_INST_RETIRED.STORES")["fence"] == "also-counts"


def test_relations_find_a_dead_counter_and_a_broken_sum():
    report = simulate("skylake-sp,dead-counter=3", "-e", "branches", status=4)
    assert {row["counter"]: row["verdict"] for row in report["results"] if row["counter"] is not None} == {
        0: "matches", 1: "matches", 2: "matches", 3: "zero"}
    report = simulate("skylake-sp,also=r40d1:l1_misses", "--kernel", "l2-chase", status=4)
    assert [row["claim"] for row in report["results"] if row["verdict"] == "scaled"] == [
        "hits and misses of L1 are all loads"]


def test_conditions_are_met_or_named():
    event = "CPU_CLK_UNHALTED.THREAD"
    shared = simulate("haswell-ep", "-e", event)
    assert verdicts(shared, event) == {"add-chain": "conditions-not-met", "l1-chase": "conditions-not-met"}
    assert "--isolate single-thread" in shared["results"][0]["detail"] and shared["results"][0]["measured"] is None
    isolated = simulate("haswell-ep", "-e", event, "--isolate", "single-thread")
    assert set(verdicts(isolated, event).values()) == {"matches"}
    lacking = simulate("broadwell-ep", "-e", "r10c7")["results"]
    assert [row["detail"] for row in lacking if row["kernel"] == "fp-512"] == [
        "fp-512 needs AVX-512, which this CPU lacks"]
    alone = simulate("haswell-ep", "--kernel", "handover", "--isolate", "one-core", status=3)
    assert "offline" in alone["results"][0]["detail"]


def test_prefetchers_go_off_only_for_the_claims_that_need_it(tmp_path):
    def writes(event):
        simulate("haswell-ep", "-e", event, "--trace", tmp_path / "trace")
        lines = (tmp_path / "trace").read_text().splitlines()
        return [line.split()[4] for line in lines if line.startswith("W msr 1 0x1a4 ")]
    assert writes("L1D.REPLACEMENT") == ["0xf", "0x0"]
    assert writes("BR_INST_RETIRED.NEAR_CALL") == []


def test_runs_that_meet_an_smi_are_repeated():
    report = simulate("haswell-ep,smi=5", "-e", "r01c4", "--kernel", "loop")
    assert report["method"]["smi_repeats"] > 0 and report["results"][0]["high"] == pytest.approx(1, abs=1e-9)
    stormy = simulate("haswell-ep,smi=0.05", "-e", "r01c4", "--kernel", "loop", status=3)
    assert stormy["results"][0]["detail"] == "every run met an SMI"


def test_a_dry_run_shows_the_writes():
    lines = run("validate", "--machine", "sim:haswell-ep", "--dry-run", "-e", "r0151").stdout.splitlines()
    assert any(line.startswith("W msr 1 0x186 0x410151") for line in lines)
    assert any(line.startswith("W msr 1 0x1a4 0xf") for line in lines)
    assert all(line[0] in "RW#" for line in lines)


def test_a_scan_finds_a_hidden_code():
    machine = "skylake-sp,also=r01ee:stores,also=r01ee:stores,only=r01ee:3,dead=r01ef"
    rows = {row["code"]: row for row in simulate(machine, "--scan", "event=0xb7,0xd1,0xed..0xef,umask=1", "--kernel",
                                                 "loop,call,loads,stores,split-store,forward,l2-chase")["scan"]}
    hidden = rows["r01ee"]
    assert (hidden["status"], hidden["known_as"], hidden["counter"]) == ("counts", None, 3)
    assert (hidden["resembles"], hidden["factor"]) == ("MEM_INST_RETIRED.ALL_STORES", pytest.approx(2))
    assert hidden["signature"]["stores"] == pytest.approx(16)
    assert rows["r01d1"]["known_as"] == "MEM_LOAD_RETIRED.L1_HIT"
    assert (rows["r01ef"]["status"], rows["r01ef"]["detail"]) == ("silent", "on counters 0-3")
    assert rows["r01b7"]["status"] == "needs-extra-register"
    assert rows["r01ed"]["status"] == "not-measured"


@pytest.mark.parametrize("counter", range(4))
def test_a_scan_tries_every_counter(counter):
    machine = f"haswell-ep,also=r01ee:calls,only=r01ee:{counter}"
    row, = simulate(machine, "--scan", "event=0xee,umask=1", "--kernel", "call,loop")["scan"]
    assert (row["status"], row["signature"]) == ("counts", {"call": pytest.approx(1), "loop": 0})


def test_through_perf_no_code_is_called_silent():
    row, = simulate("haswell-ep,dead=r01ef", "--scan", "event=0xef,umask=1", "--access", "perf", status=3)["scan"]
    assert row["status"] == "not-measured"


def test_compare_shows_what_differs_between_generations(tmp_path, plain):
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    a.write_text(json.dumps(plain))
    run("validate", "--machine", "sim:haswell-ep,double=r21d0", "-o", b, status=4)
    report = run_json("validate", "--compare", a, b)
    both = [row for row in report["differences"] if row["verdict_a"] == "matches" and row["verdict_b"] != "absent"]
    assert [(row["event_a"], row["event_b"], row["kernel"], row["verdict_b"]) for row in both] == [
        ("MEM_INST_RETIRED.LOCK_LOADS", "MEM_UOPS_RETIRED.LOCK_LOADS", "locked", "scaled")]
    assert {"property": "stepping", "a": "4", "b": "2"} in report["machines"] and report["simulated"]
    assert run_json("validate", "--compare", a, a)["differences"] == []
    b.write_text('{"schema": 1, "totals": []}')
    assert "is not a report" in run("validate", "--compare", a, b, status=2).stderr


CLAIMS = """[[claim]]
event = "$loads + $stores"
counts = { forward = 2, "chase:64K" = 1 }

[[relation]]
name = "=half"
event = "$calls"
equals = "$taken"
times = 0.3333
kernels = "call"
"""


@pytest.mark.parametrize("text", [CLAIMS, "\ufeff" + CLAIMS.replace("\n", "\r\n"), CLAIMS.upper()])
def test_users_add_claims(tmp_path, text):
    (tmp_path / "claims").mkdir()
    (tmp_path / "claims/own.toml").write_bytes(text.encode())
    only = simulate("haswell-ep", "--claims", tmp_path / "claims/own.toml")["results"]
    assert [(row["kernel"], row["verdict"]) for row in only] == [
        ("forward", "matches"), ("chase:64k", "matches"), ("call", "matches")]
    beside = simulate("haswell-ep", "--kernel", "forward", env={"PMUKIT_CONFIG": tmp_path})["results"]
    assert len(beside) == 1 + len(simulate("haswell-ep", "--kernel", "forward")["results"])


def test_csv_has_a_row_for_each_result(tmp_path):
    (tmp_path / "own.toml").write_text(CLAIMS)
    done = run("validate", "--machine", "sim:haswell-ep", "--claims", tmp_path / "own.toml", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [row["verdict"] for row in rows] == ["matches"] * 3 and rows[2]["claim"] == "'=half"


@pytest.mark.parametrize("text, said", [
    ('[[claim]]\nevent = "r00c4"\ncounts = { lop = 1 }', "own.toml:3"),
    ('[[claim]]\nevent = "$lods"\ncounts = { loop = 1 }', "$lods"),
    ('[[claim]]\nevent = "NO.SUCH"\ncounts = { loop = 1 }', "NO.SUCH"),
    ('[[claim]]\nevent = "r00c4"\ncounts = { loop = -1 }', "from 0"),
    ('[[claim]]\nevent = "r00c4"\ncounts = { loop = 1 }\ntolerence = 0.1', "tolerence"),
    ('[[claim]]\nevent = "r00c4"\ncounts = { loop = 1 }\ncores = ["skylak"]', "skylak"),
    ('[[claim]]\nevent = "r00c4"\ncounts = { loop = 1 }\nneeds = ["quiet"]', "prefetchers-off"),
    ('[[claim]]\nevent = "r00c4 + page-faults"\ncounts = { loop = 1 }', "all of the core"),
    ('[[relation]]\nevent = "r00c4"\nkernels = ["loop"]', "'equals' or 'every_counter'"),
    ('[kernel.loop]\nasm = "nop"', "built-in"),
    ("", "no claim applies")])
def test_mistakes_in_claims_are_named(tmp_path, text, said):
    (tmp_path / "own.toml").write_text(text)
    assert said in run("validate", "--machine", "sim:haswell-ep", "--claims", tmp_path / "own.toml", status=2).stderr


@pytest.mark.parametrize("arguments, status, said", [
    (["-e", "r01ee"], 2, "no claim is about r01ee"),
    (["-e", "r00c4", "--expect", "1"], 2, "--asm or --kernel"),
    (["--asm", "nop"], 2, "with -e"),
    (["--init", "nop"], 2, "goes with --asm"),
    (["--kernel", "mixed"], 2, "a kernel"),
    (["-e", "r00c4", "--kernel", "chase:1", "--expect", "1"], 2, "size"),
    (["-C", "0-1"], 2, "one CPU"),
    (["--scan", "event=1..256"], 2, "256"),
    (["--scan", "umask=1"], 2, "event=LIST"),
    (["--scan", "event=1", "-e", "r00c4"], 2, "cannot go with"),
    (["a.json"], 2, "--compare"),
    (["-e", "r00c4", "--asm", "frobnicate rax"], 2, "frobnicate"),
    (["-e", "r00c4", "--asm", "mov rax, rxb"], 2, "symbol"),
    (["-e", "r00c4", "--asm", "inc R15"], 2, "writes r15"),
    (["--all", "--scan", "event=1"], 2, "cannot go with"),
    (["--model", "haswell-ep"], 2, "goes with --list-claims"),
    (["--html", "/nonexistent/page.html"], 2, "page.html"),
    (["-e", "r00c4", "--asm", "# nothing"], 2, "no instruction"),
    (["-e", "r00c4", "--asm", ".fill 100000000"], 2, "does not assemble"),
    (["-e", "r00c4", "--asm", "nop"], 3, "only the built-in kernels")])
def test_bad_requests_are_refused(arguments, status, said):
    assert said in run("validate", "--machine", "sim:haswell-ep", *arguments, status=status).stderr


def test_without_an_assembler_the_cause_is_named():
    done = run("validate", "-e", "page-faults", "--asm", "nop", status=3, env={"PATH": "/nonexistent"})
    assert "binutils" in done.stderr


def test_page_faults_are_validated_for_real(native):
    report = run_json("validate", "-e", "page-faults")
    assert verdicts(report, "page-faults") == {"page-fault": "matches", "stores": "matches"}
    assert not report["machine"]["simulated"] and report["results"][0]["measured"] == pytest.approx(1, abs=0.001)


def test_a_users_kernel_is_counted_per_copy(native, tmp_path):
    row, = run_json("validate", "-e", "page-faults", "--asm", FAULTING, "--expect", "1")["results"]
    assert (row["verdict"], row["measured"]) == ("matches", pytest.approx(1, abs=0.001))
    thrice = f"mov ebx, 3\r\nagain: {FAULTING}\r\ndec ebx\r\njnz again"
    (tmp_path / "thrice.s").write_bytes(("\ufeff" + thrice).encode())
    row, = run_json("validate", "-e", "page-faults", "--asm", f"@{tmp_path}/thrice.s", "--init", FAULTING,
                    "--unroll", "2", "--expect", "1", status=4)["results"]
    assert (row["verdict"], row["factor"]) == ("scaled", pytest.approx(3, abs=0.01))


@pytest.mark.parametrize("body, said", [
    ("mov rax, [0]", "crashed: Segmentation fault"), ("here: jmp here", "hung"),
    ("mov eax, 60; xor edi, edi; syscall", "ended its process")])
def test_a_kernel_that_fails_is_reported_and_the_others_go_on(native, tmp_path, body, said):
    (tmp_path / "own.toml").write_text(
        f'[kernel.bad]\nasm = "{body}"\n[[claim]]\nevent = "page-faults"\ncounts = {{ bad = 0, page-fault = 1 }}')
    bad, good = run_json("validate", "--claims", tmp_path / "own.toml", "--timeout", "0.5", status=4)["results"]
    assert said in bad["detail"] and bad["measured"] is None and good["verdict"] == "matches"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act for another user")
def test_under_sudo_a_users_kernel_does_not_run_as_root(native):
    arguments = ["validate", "-e", "page-faults", "--asm", "mov eax, 102; syscall; test eax, eax; jnz fine; ud2; fine:"]
    sudo = {"SUDO_UID": 65534, "SUDO_GID": 65534}
    run(*arguments, env=sudo)
    assert "crashed" in run(*arguments, "--as-root", env=sudo, status=4).stderr


def test_an_interrupt_ends_a_hanging_kernel(native):
    command = [PMUKIT, "validate", "-e", "page-faults", "--timeout", "20", "--asm", "here: jmp here",
               "--init", "mov eax, 1; mov edi, 2; mov rsi, r14; mov edx, 1; syscall"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment()) as process:
        process.stderr.read(1)
        started = time.monotonic()
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate(timeout=60)[0]
    assert process.returncode == 130 and time.monotonic() - started < 19


def test_every_kernel_runs_as_a_workload(native):
    for kernel in run_json("validate", "--list-kernels")["kernels"]:
        # Two CPUs that other tests use too would hand the line over once in a time slice.
        if not kernel["skipped"] and kernel["name"] not in ("handover", "padded"):
            total, = run_json("stat", "-e", "page-faults:u", "--workload", kernel["name"] + ":64K")["totals"]
            assert (total["value"] >= 4096) == (kernel["name"] == "page-fault")


def test_no_note_says_why_there_are_several_passes():
    assert "cannot share a pass" not in run("validate", "--machine", "sim:haswell-ep").stderr
