"""Claims over Intel's whole lists, `--all` and its page, and the known discrepancies as planted rates."""

import html.parser
import json
import re
import signal
import subprocess
import tomllib

import pytest
from harness import DATA, PMUKIT, SOURCE, environment, needs_data, run, run_json, wait_until

LISTS = ["--perfmon", DATA / "perfmon"]
SERVERS = {"skylake-sp": "SKX", "cascadelake": "CLX", "icelake-sp": "ICX", "sapphirerapids": "SPR",
           "graniterapids": "GNR"}


def intels_events(folder):
    path, = (DATA / "perfmon" / folder / "events").glob("*_core.json")
    return {event["EventName"]: event for event in json.loads(path.read_text())["Events"]
            if not event["EventName"].startswith(("OCR.", "OFFCORE_RESPONSE"))}


def names_in(claim):
    text = " ".join(claim[key] or "" for key in ("event", "equals", "at_most"))
    return set(re.findall(r"[A-Z][\w.]+", text))


@pytest.fixture(scope="module")
def claims():
    return {model: run_json("validate", "--list-claims", "--model", model, *LISTS)["claims"] for model in SERVERS}


@needs_data
@pytest.mark.parametrize("model", SERVERS)
def test_half_of_the_core_list_and_the_main_boxes_have_firm_claims(claims, model):
    listed = set(intels_events(SERVERS[model]))
    firm = set().union(*(names_in(claim) for claim in claims[model] if not claim["indicative"]))
    assert len(firm & listed) >= len(listed) / 2
    for box in ("UNC_CHA_TOR_INSERTS", "UNC_CHA_REQUESTS", "UNC_M_CAS_COUNT", "UNC_M_RPQ",
                "UNC_UPI_RxL", "UNC_UPI_TxL"):
        assert any(name.startswith(box) for name in firm), box
    assert all(claim["basis"] not in ("", "stated") for claim in claims[model])


@needs_data
def test_every_name_in_a_built_in_claim_is_on_some_list(claims):
    used = set().union(*(names_in(claim) for some in claims.values() for claim in some))
    listed = set().union(*(intels_events(folder) for folder in SERVERS.values()))
    for path in (SOURCE / "tools/validate/data/claims").glob("*.toml"):
        file = tomllib.loads(path.read_text())
        claims = file.get("claim", []) + file.get("relation", [])
        for claim in claims if "if_listed" in file.get("defaults", {}) else []:
            names = set(re.findall(r"[A-Z][\w.]+", claim["event"] + " " + claim.get("equals", "")))
            assert names <= used | listed and (not names or names & used), claim["event"]


@needs_data
@pytest.mark.parametrize("model", SERVERS)
def test_derived_claims_follow_from_intels_own_fields(claims, model):
    listed = intels_events(SERVERS[model])

    def field(name, key):
        return int(listed[name][key], 0)

    derived = [claim for claim in claims[model] if claim["basis"].startswith("list-")]
    assert {claim["basis"] for claim in derived} == {"list-sum", "list-threshold", "list-inverse", "list-alias"}
    for claim in derived:
        if claim["basis"] == "list-sum":
            parts = (claim["equals"] or claim["at_most"]).split(" + ")
            assert sum(field(part, "UMask") for part in parts) == field(claim["event"], "UMask")
            assert {field(part, "EventCode") for part in parts} == {field(claim["event"], "EventCode")}
            assert not claim["event"].startswith(("L2_RQSTS", "MEM_INST_RETIRED", "CYCLE_ACTIVITY", "MEMORY_ACTIVITY"))
        if claim["basis"] == "list-inverse":
            assert field(claim["event"].split(" + ")[0], "Invert") == 1
        if claim["basis"] == "list-threshold":
            assert field(claim["event"], "CounterMask") > 0 or field(claim["event"], "MSRValue") > 0
            assert claim["equals"] is None and claim["expected"] is None


@needs_data
def test_the_description_decides_whether_a_sum_is_firm(claims):
    def sums(model):
        return {claim["event"]: claim["indicative"] for claim in claims[model] if claim["basis"] == "list-sum"}

    assert sums("sapphirerapids").items() >= {"DTLB_LOAD_MISSES.WALK_COMPLETED": False, "BR_INST_RETIRED.COND": False,
                                              "FP_ARITH_INST_RETIRED.8_FLOPS": False,
                                              "INT_VEC_RETIRED.128BIT": True}.items()
    # On Skylake-SP, 8_FLOPS has the code of 4_FLOPS. That they agree must not pass for a validation of it.
    assert not [claim for claim in claims["skylake-sp"]
                if claim["basis"].startswith("list-") and "8_FLOPS" in claim["event"]]


@needs_data
@pytest.mark.parametrize("model", ["nehalem-ep", "haswell-ep", "sierraforest", "lunarlake"])
def test_a_cpu_with_few_written_claims_gets_derived_ones(model):
    listed = run_json("validate", "--list-claims", "--model", model, *LISTS)["claims"]
    assert sum(claim["basis"].startswith("list-") for claim in listed) >= 10


def simulate(machine, *arguments, **options):
    return run_json("validate", "--machine", f"sim:{machine}", *arguments, **options)


@needs_data
def test_a_pattern_or_a_family_chooses_events():
    by_pattern = simulate("sapphirerapids", *LISTS, "-e", "l2_rqsts.*", status=None)["results"]
    assert len({row["event"] for row in by_pattern}) >= 15
    by_family = simulate("sapphirerapids", *LISTS, "-e", "L2_RQSTS", status=None)["results"]
    assert [row["event"] for row in by_family] == [row["event"] for row in by_pattern]
    assert "matches" in run("validate", "--machine", "sim:sapphirerapids", *LISTS, "-e", "NO_SUCH*", status=2).stderr


OWN_LIST = [("NEW.LOADS", "0xd0", "0x01", "Loads"), ("NEW.STORES", "0xd0", "0x02", "Stores"),
            ("NEW.BOTH", "0xd0", "0x03", "Loads and stores"), ("NEW.TWIN", "0xee", "0x01", "<b>Loads</b> again"),
            ("NEW.NEVER", "0xee", "0x02", "Nothing"), ("NEW.UNKNOWN", "0xee", "0x04", "Not in the simulator")]
SOUND = "also=r01d0:loads,also=r02d0:stores,also=r03d0:loads,also=r03d0:stores,also=r01ee:loads,dead=r02ee"


@pytest.fixture
def own_list(tmp_path):
    """Options for an event list that nobody has seen, and for the kernels that make its events count."""
    events = [{"EventName": name, "EventCode": code, "UMask": mask, "BriefDescription": text, "Counter": "0,1,2,3"}
              for name, code, mask, text in OWN_LIST]
    (tmp_path / "new.json").write_text(json.dumps({"Events": events}))
    (tmp_path / "mapfile.csv").write_text(
        "Family-model,Version,Filename,EventType\nGenuineIntel-6-3F,V1,/new.json,core\n")
    (tmp_path / "claims").mkdir()
    (tmp_path / "claims/own.toml").write_text('[exercises]\n"NEW.*" = ["forward"]')
    return {"arguments": ["--perfmon", tmp_path, "-e", "NEW.*"], "env": {"PMUKIT_CONFIG": tmp_path}}


@pytest.mark.parametrize("fault, verdict, status", [
    ("", "matches", 0), (",dead=r02d0", "scaled", 4), (",double=r03d0", "scaled", 4),
    (",dead=r01d0,dead=r02d0,dead=r03d0", "conditions-not-met", 0)])
def test_a_derived_sum_finds_a_planted_fault(own_list, fault, verdict, status):
    row, = simulate(f"haswell-ep,{SOUND}{fault}", *own_list["arguments"], env=own_list["env"], status=status)["results"]
    assert (row["event"], row["basis"], row["verdict"]) == ("NEW.BOTH = NEW.LOADS + NEW.STORES", "list-sum", verdict)


class PageText(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_all_gives_every_event_a_row_and_a_page(own_list, tmp_path):
    def survey(name, fault=""):
        done = run("validate", "--machine", f"sim:haswell-ep,{SOUND}{fault}", *own_list["arguments"], "--all",
                   "-o", tmp_path / f"{name}.json", "--html", tmp_path / f"{name}.html", env=own_list["env"])
        assert re.search(r"\] +\d+%, 0:00:\d\d left", done.stderr) and "] 100%" in done.stderr
        return {row["event"]: row for row in json.loads((tmp_path / f"{name}.json").read_text())["listed_events"]}

    rows = survey("a")
    assert {name: row["status"] for name, row in rows.items()} == {
        "NEW.LOADS": "counts", "NEW.STORES": "counts", "NEW.BOTH": "counts", "NEW.TWIN": "counts",
        "NEW.NEVER": "silent", "NEW.UNKNOWN": "not-measured"}
    assert [rows["NEW.BOTH"]["rates"][name] for name in ("loads", "forward", "loop")] == pytest.approx([8, 2, 0], 0.01)
    assert (rows["NEW.LOADS"]["cannot_tell_from"], rows["NEW.STORES"]["cannot_tell_from"]) == (["NEW.TWIN"], [])
    assert (rows["NEW.BOTH"]["sums"], rows["NEW.BOTH"]["verdict"]) == (["NEW.LOADS + NEW.STORES"], "matches")
    assert rows["NEW.UNKNOWN"]["rates"] == {} and not list(tmp_path.glob("*.unfinished"))
    page = PageText(tmp_path / "a.html")
    assert "<b>Loads</b> again" in page.text and "Its matches were put there" in page.text
    assert not page.tags & {"b", "script", "link", "img"}

    survey("b", ",double=r01ee")
    both = run_json("validate", "--compare", tmp_path / "a.json", tmp_path / "b.json", "--html", tmp_path / "both.html")
    twin, = [row for row in both["listed_events"] if row["differs"]]
    assert (twin["event"], twin["rate_b"] / twin["rate_a"]) == ("NEW.TWIN", pytest.approx(2, 0.01))
    assert len(both["listed_events"]) == len(OWN_LIST) and "NEW.TWIN" in PageText(tmp_path / "both.html").text


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_cut_short_goes_on(tmp_path, ending):
    report, kept = tmp_path / "report.json", tmp_path / "report.json.unfinished"
    arguments = ["validate", "--machine", "sim:haswell-ep", "--all", "-e", "r81d0,r82d0,r00c4", "-o", report]
    # The trace is a pipe that nobody empties past a few steps, which holds the run until the signal has come.
    with subprocess.Popen([PMUKIT, *arguments, "--trace", "/dev/stdout"], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, env=environment()) as process:
        wait_until(lambda: process.stdout.read(4096) and kept.exists() and kept.read_text().count("\n") > 3)
        process.send_signal(ending)
        process.stdout.read()
    assert process.returncode == (130 if ending == signal.SIGINT else -9)
    kept.write_text(kept.read_text() + '{"step": "torn')
    assert "is not from this validation" in run(*arguments, "-e", "r01c4", status=2).stderr
    assert "of an earlier run" in run(*arguments).stderr and not kept.exists()
    resumed = json.loads(report.read_text())
    run(*arguments)
    whole = json.loads(report.read_text())
    assert resumed["method"]["runs"] < whole["method"]["runs"]
    assert [row["verdict"] for row in resumed["results"]] == [row["verdict"] for row in whole["results"]]
    for ours, theirs in zip(resumed["listed_events"], whole["listed_events"], strict=True):
        assert ours["rates"] == pytest.approx(theirs["rates"], rel=0.01)


# Each is a published finding about real cores, planted as the rate that it would give.
@pytest.mark.parametrize("machine, event, kernel, verdict", [
    # Weaver: Nehalem counts SSE instructions as conditional branches, and fences as stores; and misses paddd's load.
    ("nehalem-ep,also=r01c4:fp_scalar", "BR_INST_RETIRED.CONDITIONAL", "fp-scalar", "also-counts"),
    ("nehalem-ep,also=r020b:fences", "MEM_INST_RETIRED.STORES", "fence", "also-counts"),
    ("nehalem-ep,scale=r010b:0", "MEM_INST_RETIRED.LOADS", "vector-load", "zero"),
    # Erratum AAJ80: wrong guesses are counted that were none.
    ("nehalem-ep,also=r00c5:branches", "branch-misses", "steady-branch", "also-counts"),
    # Erratum HSW150: up to 40% too few.
    ("haswell-ep,scale=r04d2:0.6", "r04d2", "handover", "scaled"),
    # Sandy Bridge counts an operation again each time that it is issued.
    ("sandybridge-ep,scale=r8010:1.3", "r8010", "fp-scalar", "scaled"),
    # Broadwell gives L1 as the source of loads that missed it.
    ("broadwell-ep,also=r01d1:l1_misses", "r01d1", "l2-chase", "also-counts"),
    # Skylake's microcode for TSX takes counter 3.
    ("skylake-sp,dead-counter=3", "branches", "branches", "zero")])
def test_a_known_discrepancy_gets_its_verdict(machine, event, kernel, verdict):
    rows = simulate(machine, "-e", event, status=None)["results"]
    assert verdict in {row["verdict"] for row in rows if row["kernel"] == kernel}
    sound = simulate(machine.split(",")[0], "-e", event)["results"]
    assert {row["verdict"] for row in sound} <= {"matches", "conditions-not-met"}


def test_one_more_for_each_interrupt_is_within_every_tolerance():
    rows = simulate("skylake-sp,disturb=5", "-e", "instructions")["results"]
    assert {row["verdict"] for row in rows} == {"matches"} and any(row["measured"] != row["expected"] for row in rows)


BOUNDS = """[defaults]
basis = "my paper"

[[claim]]
event = "$branches - $conditional"
counts = { branches = 1 }
at_least = { call = 3 }
at_most = { loop = 0.5 }

[[relation]]
event = "$calls"
at_most = "$taken"
kernels = ["call"]
"""


def test_claims_subtract_and_bound(tmp_path):
    (tmp_path / "own.toml").write_text(BOUNDS)
    rows = simulate("haswell-ep", "--claims", tmp_path / "own.toml", status=4)["results"]
    assert [(row["kernel"], row["bound"], row["verdict"]) for row in rows] == [
        ("call", ">=", "scaled"), ("branches", "=", "matches"), ("loop", "<=", "matches"), ("call", "<=", "matches")]
    assert rows[0]["measured"] == pytest.approx(2) and {row["basis"] for row in rows} == {"my paper"}


def test_an_event_with_a_kernel_and_no_claim_is_just_measured():
    row, = simulate("haswell-ep", "-e", "r81d0", "--kernel", "forward")["results"]
    assert (row["measured"], row["expected"], row["verdict"]) == (pytest.approx(1), None, None)
    row, = simulate("haswell-ep", "-e", "instructions - branches", "--kernel", "loads")["results"]
    assert row["measured"] == pytest.approx(9)
