"""The events commands, with none of Intel's lists."""

import functools
import http.server
import json
import threading

import pytest
from harness import run, run_json


def encode(model, *texts, **options):
    return run_json("events", "encode", "--model", model, *texts, **options)["events"]


def refusal(model, *texts, **options):
    return run("events", "encode", "--model", model, *texts, status=2, **options).stderr


CORE_SPELLINGS = [
    ("sandybridge", "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32", 0x4301cd, {"0x3f6": "0x20"}),
    ("sandybridge", "mem_trans_retired.load_latency_gt_32:ldlat=32", 0x4301cd, {"0x3f6": "0x20"}),
    ("sandybridge", "MEM_TRANS_RETIRED_LOAD_LATENCY_GT_32:PMC3", 0x4301cd, {"0x3f6": "0x20"}),
    ("sandybridge", "CD.01.MSR_3F6H=0x20.TakenAlone", 0x4301cd, {"0x3f6": "0x20"}),
    ("sandybridge", "cpu/mem-loads,ldlat=30/P", 0x4301cd, {"0x3f6": "0x1e"}),
    ("sandybridge", "cpu/config=0x1cd,config1=9/", 0x4301cd, {"0x3f6": "0x9"}),
    ("sandybridge", "r01cd:pp", 0x4301cd, {"0x3f6": "0x3"}),
    ("nehalem-ep", "nhm::MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD:ldlat=3", 0x43100b, {"0x3f6": "0x3"}),
    ("westmere", "wsm::DTLB_LOAD_MISSES:WALK_CYCLES", 0x430408, {}),
    ("westmere-ep", "08H/04H", 0x430408, {}),
    ("westmere-ep", "08h/04h:U", 0x410408, {}),
    ("skylake", "skl::UOPS_ISSUED:ANY:c=1:i=1:u", 0x1c1010e, {}),
    ("skylake", "skl::MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=32", 0x4301cd, {"0x3f6": "0x20"}),
    ("skylake", "uops_issued.any:c1:i1:sup", 0x1c2010e, {}),
    ("skylake", "UOPS_ISSUED:ANY:k=0", 0x41010e, {}),
    ("skylake", "0E.01.CMSK=1.INV", 0x1c3010e, {}),
    ("skylake", "UOPS_ISSUED_ANY:PMC0:THRESHOLD=0x2:EDGEDETECT:ANYTHREAD", 0x267010e, {}),
    ("skylake", "UOPS_ISSUED.ANY:any", 0x63010e, {}),
    ("skylake", "IDQ.DSB_UOPS:u0x4", 0x430479, {}),
    ("skylake", "cpu/event=0xc3,umask=0x1,edge=1,cmask=1/u", 0x14501c3, {}),
    ("skylake", "cpu/r0x1a8/", 0x4301a8, {}),
    ("skylake", "r5301a8", 0x4301a8, {}),
    ("skylake", "core/config=0x30203,name=LD_BLOCKS.STORE_FORWARD/", 0x430203, {}),
    ("skylake", "FRONTEND_RETIRED.DSB_MISS", 0x4301c6, {"0x3f7": "0x11"}),
    ("skylake", "GENERIC_EVENT:PMC0:CONFIG=0x3c:UMASK=0x1", 0x43013c, {}),
    ("haswell-ep", "OFFCORE_RESPONSE_1_OPTIONS:PMC3:MATCH0=0x1:MATCH1=0x60040", 0x4301bb, {"0x1a7": "0x600400001"}),
    ("haswell-ep", "L1D_REPLACEMENT:PMC0", 0x430151, {}),
    ("haswell-ep", "L2_LINES_IN:E", 0x4304f1, {}),
    ("haswell-ep", "L2_RQSTS:RFO_HIT", 0x43c224, {}),
    ("haswell-ep", "perf::CACHE-MISSES", 0x43412e, {}),
    ("haswell-ep", "L1-dcache-load-misses:u", 0x410151, {}),
    ("haswell-ep", "cycles:c1", 0x143003c, {}),
    ("haswell-ep", "PAPI_BR_MSP", 0x4301c5, {}),
    ("nehalem-ep", "papi_br_ins", 0x437f88, {}),
    ("sapphirerapids", "ref-cycles", 0x43013c, {}),
    ("alderlake", "cpu_core/event=0x2a,umask=0x1,offcore_rsp=0x10800/", 0x43012a, {"0x1a6": "0x10800"}),
    ("alderlake", "cpu_atom/mem-loads,ldlat=8/", 0x4305d0, {"0x3f6": "0x8"}),
    ("lunarlake", "cpu/event=0x20,umask2=1,eq/", 0x11000430020, {}),
    ("zen", "cpu/event=0x1c0,umask=2/", 0x1004302c0, {}),
]


@pytest.mark.parametrize("model, text, select, extra", CORE_SPELLINGS)
def test_core_spellings(model, text, select, extra):
    (event,) = encode(model, text)
    assert (event["select"], event["config"], event["extra"]) == (hex(select), hex(select & ~0x430000), extra)


@pytest.mark.parametrize("model, text, expected", [
    ("haswell-ep", "hswep_unc_ha1::UNC_H_RING_AD_USED:CW", {"unit": "ha", "config": "0x33e", "box": 1}),
    ("haswell-ep", "unc_h_ring_ad_used.ccw:c1", {"config": "0x1000c3e", "box": None}),
    ("haswell-ep", "uncore_ha_0/event=0x3e,umask=0x3/", {"config": "0x33e", "box": 0}),
    ("haswell-ep", "uncore_imc_0/cas_count_read/", {"unit": "imc", "config": "0x304"}),
    ("haswell-ep", "CAS_COUNT_RD:MBOX1C2", {"config": "0x304", "box": 1, "counters": [2]}),
    ("haswell-ep", "LLC_LOOKUP_DATA_READ:CBOX0C0:STATE=0x9", {"extra": {"filter0": "0x120000"}}),
    ("haswell-ep", "hswep_unc_cbo0::UNC_C_TOR_INSERTS:MISS_OPCODE:OPC_DRD", {"extra": {"filter1": "0x18200000"}}),
    ("haswell-ep", "UNC_C_TOR_INSERTS.MISS_OPCODE:opc=0x182", {"config": "0x335", "extra": {"filter1": "0x18200000"}}),
    ("haswell-ep", "PWR_DRAM_ENERGY:PWR3", {"unit": "rapl", "config": "0x3"}),
    ("haswell-ep", "CPU_CLK_UNHALTED_CORE:FIXC1", {"fixed": 1, "counters": []}),
    ("haswell-ep", "ref-cycles", {"fixed": 2, "counters": [], "select": None}),
    ("haswell-ep", "r3c:in_tx_cp", {"counters": [2]}),
    ("haswell-ep", "task-clock", {"unit": "software", "config": "0x1"}),
    ("haswell-ep", "PAPI_L2_DCM", {"terms": [{"sign": 1, "config": "0x4f2e"}, {"sign": -1, "config": "0x2424"}]}),
    ("sapphirerapids", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD_LOCAL", {"config": "0xc816fe00000135"}),
])
def test_other_spellings(model, text, expected):
    (event,) = encode(model, text)
    assert {key: event[key] for key in expected} == expected


@pytest.mark.parametrize("model, text, fragments", [
    ("sandybridge", "mem-loads:ldlat=2", ["ldlat", "3"]),
    ("sandybridge", "mem-loads:ldlat=65536", ["ldlat", "65536"]),
    ("sandybridge", "cpu/event=0xcd,umask=1,ldlat=32,cmask=1/", ["cmask"]),
    ("sandybridge", "cpu/umask=0x1,(null)=0x3f1,event=0xcd,ldlat=0x80/", ["unknown term '(null)'"]),
    ("sandybridge", "cpu/event=0xZZ/", ["event", "0xff"]),
    ("sandybridge", "cpu/event=1,umask=0x100/", ["umask", "0xff"]),
    ("sandybridge", "cpu/config=4301cd/", ["config"]),
    ("sandybridge", "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32:ldlat=50", ["conflict"]),
    ("sandybridge", "r1b7:offcore_rsp=0x800001", ["reserved", "0x3f807f8fff"]),
    ("sandybridge", "r10e:in_tx", ["no 'in_tx'"]),
    ("sandybridge", "mem-loads:PMC0", ["counter 0", "3"]),
    ("skylake", "r10e:ldlat=4", ["takes no ldlat"]),
    ("skylake", "cpu/umask=1/", ["no event code"]),
    ("skylake", "cpu/event=1,event=2/", ["twice"]),
    ("skylake", "cpu/event=1", ["closing"]),
    ("skylake", "r8003c", ["0x80000"]),
    ("skylake", "r0400", ["fixed counter"]),
    ("skylake", "cycles,,branches", ["missing"]),
    ("skylake", "{cycles,{branches}}", ["braces"]),
    ("skylake", "UOPS_ISSUED.ANY:x9", ["modifier 'x9'"]),
    ("skylake", "cycles:u=0:k=0", ["neither"]),
    ("skylake", "PAPI_L2_DCM:c1", ["derived"]),
    ("skylake", "cpu_atom/event=1/", ["no cpu_atom"]),
    ("skylake", "L1D.REPLACEMNT", ["Did you mean L1D.REPLACEMENT", "events fetch"]),
    ("nehalem-ep", "wsm::DTLB_LOAD_MISSES:WALK_CYCLES", ["not this CPU"]),
    ("nehalem-ep", "DTLB_LOAD_MISSES.WALK_CYCLES", ["have it: westmere"]),
    ("icelake-sp", "cycles:t", ["no 'any'"]),
    ("alderlake", "L2_REQUEST.HIT", ["cpu_atom", "--core-type"]),
    ("haswell-ep", "UNC_H_RING_AD_USED.CW:u", ["whole socket"]),
    ("haswell-ep", "UNC_M_RD_CAS_RANK0.BANK12", ["wrong umask", "fetch"]),
    ("haswell-ep", "UNC_M_CAS_COUNT:RD_WMM:RD_REG", ["libpfm4 has the bits"]),
    ("haswell-ep", "UNC_H_RING_AD_USED.CW:MBOX0C0", ["not of imc"]),
])
def test_refusals_name_the_cause(model, text, fragments):
    error = refusal(model, text)
    assert all(fragment in error for fragment in fragments), error


def test_lists_groups_and_sub_events():
    assert [e["select"] for e in encode("haswell", "cpu/umask=0x1,event=0xd3/,r1d3")] == ["0x4301d3"] * 2
    assert [e["select"] for e in encode("haswell", "{cycles,cpu/event=0xc0/}:u,08H/04H,r1")] == [
        "0x41003c", "0x4100c0", "0x430408", "0x430001"]
    first, second = encode("skylake", "IDQ.DSB_UOPS:c1,IDQ.DSB_UOPS:c2")
    assert (first["select"], second["select"]) == ("0x1430879", "0x2430879") and first["name"] != second["name"]
    ring = {e["name"]: e["config"] for e in encode("haswell-ep", "UNC_H_RING_AD_USED")}
    assert len(ring) == 6 and ring["UNC_H_RING_AD_USED.CW"] == "0x33e" and ring["UNC_H_RING_AD_USED.CCW_ODD"] == "0x83e"


def test_nanobench_files_as_users_save_them(tmp_path):
    path = tmp_path / "cfg.txt"
    path.write_bytes(b"\xef\xbb\xbf# comment\r\n\r\n 5E.01.CMSK=1.EDG.INV RS_EVENTS.EMPTY_END \r\n"
                     b"3c.00.CTR=2\r\ncycles:u")
    events = encode("skylake", f"@{path}")
    assert [(e["name"], e["config"]) for e in events] == [
        ("RS_EVENTS.EMPTY_END", "0x184015e"), ("3c.00.CTR=2", "0x3c"), ("cycles:u", "0x3c")]
    assert events[1]["counters"] == [2]
    path.write_text("3C.00\n0E.01.BOGUS\n")
    assert "cfg.txt:2" in refusal("skylake", f"@{path}")


def test_a_users_file_comes_first(tmp_path):
    path = tmp_path / "events" / "mine.toml"
    path.parent.mkdir()
    path.write_text("""models = ["haswell-ep"]
[events]
"L1D.REPLACEMENT" = { event = 0x51, umask = 0x08, counters = [1], description = "mine" }
cycles = "cycles:u"
ring = { unit = "ha", event = 0x3e, umask = 0xf }
misses = "r0151 + cache-misses - r0280"
circle = "round"
round = "circle"
""")
    for options in ({"env": {"PMUKIT_CONFIG": tmp_path}}, {}):
        arguments = [] if options else ["--events", path]
        fills, cycles, ring, misses = encode("haswell-ep", "l1d_replacement,cycles,ring,misses", *arguments, **options)
        assert (fills["config"], fills["counters"], fills["source"]) == ("0x851", [1], "user")
        assert (cycles["select"], ring["unit"], ring["config"]) == ("0x41003c", "ha", "0xf3e")
        assert [term["sign"] for term in misses["terms"]] == [1, 1, -1]
    assert encode("skylake", "L1D.REPLACEMENT", "--events", path)[0]["config"] == "0x151"
    assert "mine.toml:7" in refusal("haswell-ep", "circle", "--events", path)
    path.write_text("[events]\nA.B = { event = 1 }\n")
    assert 'quotes: "A.B"' in refusal("haswell-ep", "cycles", "--events", path)


def test_explain_tells_what_names_really_count():
    names = ["PAPI_L1_LDM", "PAPI_L1_DCM", "L1-dcache-load-misses", "cache-misses", "PAPI_L1_DCA"]
    result = run_json("events", "explain", "--model", "haswell-ep", *names)
    events = result["events"]
    assert [e["config"] for e in events] == ["0x1f0", "0x151", "0x151", "0x412e", None]
    assert all(set(e) >= {"name", "unit", "config", "extra", "counters", "fixed", "source"} for e in events)
    assert events[1]["names"] == events[2]["names"] == ["L1D.REPLACEMENT"] and "All line fills" in events[1]["counts"]
    assert "last-level" in events[3]["counts"] and not events[4]["exists"]
    assert result["relations"] == [{"first": names[1], "second": names[2], "relation": "same event"}]
    assert "does not exist on haswell-ep" in run("events", "explain", "--model", "haswell-ep", *names).stdout
    run("events", "explain", "--model", "haswell-ep", "NO_SUCH_EVENT", status=2)


def test_decode_gives_fields_and_names():
    select, _, fixed, cbox = run_json("events", "decode", "--model", "haswell-ep", "0x189=0x4301cd", "0x3f6=0x20",
                                      "0x38d=0x2", "0xe11=0x400334")["registers"]
    assert select["fields"] == "event=0xcd umask=0x1 usr os enable"
    assert select["names"] == ["MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32"]
    assert fixed["names"] == ["INST_RETIRED.ANY", "INST_RETIRED.ANY_P"]
    assert (cbox["register"], cbox["names"]) == ("cbox1", ["UNC_C_LLC_LOOKUP.DATA_READ"])


def test_without_a_model_the_machine_is_described():
    result = run_json("events", "show", "--machine", "sim:haswell-ep", "mem-loads")
    assert result["simulated"] and result["model"]["generation"] == "haswell-ep"
    assert result["events"][0]["counters"] == [3]
    events = run_json("events", "list", "--model", "haswell-ep", "*ring_ad*.cw", "energy-pkg")["events"]
    names = [event["name"] for event in events]
    assert {"UNC_H_RING_AD_USED.CW", "power/energy-pkg/"} <= set(names) and "UNC_H_RING_AD_USED.CCW" not in names


@pytest.fixture
def mirror(tmp_path):
    """A copy of intel/perfmon in miniature."""
    root = tmp_path / "mirror"
    (root / "X").mkdir(parents=True)
    (root / "mapfile.csv").write_text("Family-model,Version,Filename,EventType\r\n"
                                      "GenuineIntel-6-55-[01234],V1,/X/core.json,core\r\n"
                                      "GenuineIntel-6-55-[01234],V1,/X/uncore.json,uncore\r\n"
                                      "GenuineIntel-6-55-[567],V1,/X/../../escape.json,core\r\n")
    entry = {"EventName": "MADE.UP", "EventCode": "0x12", "UMask": "0x34", "Counter": "1"}
    (root / "X/core.json").write_text(json.dumps({"Events": [entry]}))
    (root / "X/uncore.json").write_text(json.dumps([{**entry, "EventName": "UNC_MADE_UP", "Unit": "iMC"}]))
    return root


@pytest.fixture
def loopback(mirror):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=mirror)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def fetch(source, home, model="skylake-sp", status=0):
    return run("events", "fetch", "--model", model, "--from", source, status=status,
               env={"XDG_DATA_HOME": home, "no_proxy": "127.0.0.1"})


def test_fetched_lists_are_found_without_being_named(mirror, loopback, tmp_path):
    for source, home in ((mirror, tmp_path / "a"), (loopback, tmp_path / "b")):
        fetch(source, home)
        events = encode("skylake-sp", "made.up,UNC_MADE_UP", env={"XDG_DATA_HOME": home})
        assert [(e["unit"], e["config"], e["counters"]) for e in events] == [
            ("core", "0x3412", [1]), ("imc", "0x3412", [1])]


def test_a_failed_fetch_changes_nothing(mirror, loopback, tmp_path):
    home = tmp_path / "home"
    fetch(mirror, home)
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    (mirror / "X/core.json").write_text('{"Events": []}')
    (mirror / "X/uncore.json").write_text('{"Events": [{"EventName": ')
    assert "uncore.json is not valid JSON" in fetch(loopback, home, status=2).stderr
    (mirror / "X/uncore.json").unlink()
    assert "404" in fetch(loopback, home, status=3).stderr
    assert "below the mapfile's folder" in fetch(mirror, home, "cascadelake", status=2).stderr
    assert "no event lists for" in fetch(mirror, home, "haswell", status=2).stderr
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
    fetch(loopback, tmp_path / "new", status=3)
    assert not (tmp_path / "new").exists()


def test_a_named_folder_must_hold_the_lists(tmp_path):
    assert "mapfile.csv" in refusal("skylake", "cycles", "--perfmon", tmp_path)
    assert "mapfile.csv" in refusal("skylake", "cycles", env={"PMUKIT_PERFMON": tmp_path})


@pytest.mark.parametrize("counter", ["Fixed counter 5", "37"])
def test_both_of_intels_spellings_of_a_fixed_counter(counter, tmp_path):
    entry = {"EventName": "TOPDOWN_FE_BOUND.ALL", "EventCode": "0x00", "UMask": "0x06", "Counter": counter}
    (tmp_path / "skymont.json").write_text(json.dumps({"Events": [entry]}))
    (tmp_path / "mapfile.csv").write_text("Family-model\nGenuineIntel-6-C6,V1,/skymont.json,hybridcore,0x20,3\n")
    (event,) = run_json("events", "encode", "--model", "arrowlake", "--core-type", "e", "--perfmon", tmp_path,
                        entry["EventName"])["events"]
    assert (event["source"], event["fixed"], event["config"]) == ("intel", 5, "0x19c")


@pytest.mark.parametrize("model, name, cause", [
    ("skylake", "PAPI_L2_DCW", "L2_RQSTS.ALL_RFO"),
    ("lunarlake", "LLC-load-misses", "OCR.DEMAND_DATA_RD.L3_MISS"),
    ("sierraforest", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD", "has no event"),
])
def test_a_name_that_would_count_something_else_is_refused(model, name, cause):
    assert cause in run("events", "encode", "--model", model, name, status=2).stderr
