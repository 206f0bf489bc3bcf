"""What users of perf, PCM, likwid, libpfm4, PAPI and nanoBench type. The bits are those of each tool's own sources."""

import pytest
from harness import DATA, needs_data, run, run_json

LISTS = {"PMUKIT_PERFMON": DATA / "perfmon"}


def encode(model, *texts, **options):
    return run_json("events", "encode", "--model", model, *texts, **options)["events"]


def refusal(model, *texts, **options):
    return run("events", "encode", "--model", model, *texts, status=2, **options).stderr


def bits(event):
    """The config, then the extra registers; or the weighted terms of a sum."""
    if event["terms"]:
        return " ".join(f"{term['sign'] * term.get('weight', 1)}*{term['config']}" for term in event["terms"])
    return " ".join([event["config"], *(f"{name}={value}" for name, value in event["extra"].items())])


SPELLINGS = {
    "cascadelake": {
        "imc/config=0x400080,name=x": "0x80",
        "cha/config=0x402136,config2=0x40433/": "0x2136 filter1=0x40433",
        "cbo/config=0x402136,config2=0x40433": "0x2136 filter1=0x40433",
        "xpi/config=0x409702": "0x9702",
        "core/config=0x4301cd,config3=32": "0x1cd 0x3f6=0x20",
        "core/config=0x4301bb,config2=0x10001": "0x1bb 0x1a7=0x10001",
        "uncore_ubox/event=0x42,umask=0x4/S": "0x442",
        "cpu/name='a,b',event=0xa8,umask=1,inherit,call-graph=fp,time=0/uDe": "0x1a8",
        "UOPS_ISSUED.ANY:u2:tx": "0x10000020e",
    },
    "skylake-sp": {
        "iTLB-loads": "0x2085",
        "l1d-miss-read:uI": "0x151",
        "cycles:e": "0x3c",
        "node-load-misses": "0x1b7 0x1a6=0x1ff8000001",
        "topdown-fetch-bubbles": "0x19c",
        "topdown-total-slots": "4*0x3c",
        "perf::PERF_COUNT_HW_CACHE_LL:READ:ACCESS": "0x1b7 0x1a6=0x3fc0010001",
        "CYCLE_ACTIVITY_CYCLES_LDM_PENDING:PMC1": "0x100010a3",
        "CYCLE_ACTIVITY_CYCLES_LDM_PENDING": "0x100010a3",
        "skx::CYCLE_ACTIVITY:CYCLES_LDM_PENDING": "0x20002a3",
        "DTLB_LOAD_MISSES_CAUSES_A_WALK:PMC0": "0x108",
        "UOPS_ISSUED_ANY:PMC0:THRESHOLD=10": "0x1000010e",
        "UOPS_RETIRED_CORE_STALL_CYCLES:PMC2": "0x1a001c2",
        "GENERIC_EVENT:MBOX1C0:CONFIG=4:UMASK=c": "0xc04",
        "PAPI_DP_OPS": "1*0x1c7 2*0x4c7 4*0x10c7 8*0x40c7",
        "C0.01.CMSK=10.INV.CTR=0 INST_RETIRED.TOTAL_CYCLES_PS": "0xa8001c0",
        "C6.01.TakenAlone FRONTEND_RETIRED.DSB_MISS": "0x1c6 0x3f7=0x11",
    },
    "sapphirerapids": {
        "cpu/event=0xd1,umask=0x20,period=1000/pp": "0x20d1",
        "TXL_FLITS_NON_DATA:UPI0C0": "0x9702",
        "ix86arch::LLC_MISSES": "0x412e",
        "PAPI_BR_CN": "0x11c4",
    },
    "graniterapids": {"gnr::UNHALTED_CORE_CYCLES": "0x3c", "PAPI_BR_PRC": "1*0x11c4 -1*0x11c5"},
    "haswell": {
        "offcore_response_0:0xf": "0x1b7 0x1a6=0xf",
        "offcore_response_0:k": "0x1b7 0x1a6=0x18fff",
        "hsw::UOPS_ISSUED": "0x10e",
        "UOPS_ISSUED:0x2:c=1:e": "0x104020e",
    },
    "nehalem-ep": {"LLC-prefetch-misses": "0x1b7 0x1a6=0xf030", "L1-icache-load": "0x380"},
}


@pytest.mark.parametrize("model", SPELLINGS)
def test_a_spelling_means_what_its_tool_means(model):
    assert dict(zip(SPELLINGS[model], map(bits, encode(model, *SPELLINGS[model])), strict=True)) == SPELLINGS[model]


def test_fixed_counters_of_pcm_and_likwid():
    events = encode("sapphirerapids", "core/fixed,config=0x123", "UNCORE_CLOCK:UBOXFIX", "imc/fixed,name=DRAM_CLOCKS")
    assert [(e["unit"], e["fixed"]) for e in events] == [("core", 0), ("core", 1), ("core", 2), ("ubox", 0), ("imc", 0)]
    assert [(e["user"], e["kernel"]) for e in events[:3]] == [(True, True), (True, False), (False, True)]


def test_pcms_events_need_no_last_slash_in_a_list():
    events = encode("cascadelake", "imc/config=0x400080,name=x,cycles,cha/config=0x2136,config2=0x40433,cpu/event=1/")
    assert [bits(event) for event in events] == ["0x80", "0x3c", "0x2136 filter1=0x40433", "0x1"]


@pytest.mark.parametrize("model, text, fragments", [
    ("skylake", "UOPS_ISSUED.ANY:e", ["edge in libpfm4", "exclusive in perf", ":e1"]),
    ("skylake", "cycles:G", ["guests"]),
    ("skylake", "cpu/cycles,no-inherit/", ["children"]),
    ("skylake", "TEMP_CORE:TMP0", ["no count", "msr read"]),
    ("skylake", "pcicfg/config=0x2021,config1=4", ["MSRs only"]),
    ("haswell", "offcore_response_0:0x4000", ["reserved"]),
    ("graniterapids", "UNC_M_CAS_COUNT.RD", ["mean UNC_M_CAS_COUNT_SCH0.RD, UNC_M_CAS_COUNT_SCH1.RD"]),
])
def test_the_rest_is_refused_with_its_reason(model, text, fragments):
    error = refusal(model, text)
    assert all(fragment in error for fragment in fragments), error


@pytest.mark.parametrize("model, text, false_hint", [
    ("skylake", "L1-icache-stores", "fetch"),
    ("nehalem-ep", "UNC_QMC_NO.SUCH", "fetch"),
    ("nehalem-ep", "PWR_PKG_ENERGI", "mean PWR_PKG_ENERGY"),
    ("nehalem-ep", "cpu/event=1,bogus=1/", "frontend"),
])
def test_no_hint_leads_nowhere(model, text, false_hint):
    assert false_hint not in refusal(model, text)


def test_invert_without_a_counter_mask_is_pointed_out():
    assert "add cmask=1" in run("stat", "--machine", "sim:skylake-sp", "--workload", "loop", "-e", "r010e:i1").stderr


def test_the_same_bits_get_the_same_counters():
    events = encode("icelake-sp", "instructions,r00c0,cpu/event=0xc0,umask=0/,C0.00,INST_RETIRED.ANY_P")
    assert [(e["fixed"], e["counters"]) for e in events] == [(0, list(range(8)))] * 5
    run("stat", "--machine", "sim:icelake-sp", "--dry-run", "-C", "0", "--duration", "0.1", "-e",
        "{cpu/event=0xc0,umask=0x0/,cpu/event=0xc6,umask=0x1,frontend=0x1/}")


@needs_data
@pytest.mark.parametrize("model", ["westmere-ep", "sandybridge", "haswell-ep", "skylake-sp", "sapphirerapids"])
def test_a_raw_code_gets_the_counters_of_its_name(model, tmp_path):
    named = [e for e in run_json("events", "list", "--model", model, env=LISTS)["events"]
             if e["source"] == "intel" and e["unit"] == "core" and not {"0x1a6", "0x1a7"} & set(e["extra"])]
    lines = [f"cpu/config={e['config']}" + "".join(f",config1={v}" for v in e["extra"].values()) + "/" for e in named]
    (tmp_path / "raw").write_text("\n".join(lines))
    allowed = {}
    for event in named:  # Intel has a few pairs of names for the same bits with different counters.
        allowed.setdefault(bits(event), []).append((event["counters"], event["fixed"]))
    raw = encode(model, f"@{tmp_path / 'raw'}", env=LISTS)
    assert len(raw) > 250 and [bits(e) for e in raw if (e["counters"], e["fixed"]) not in allowed[bits(e)]] == []


def test_files_with_groups_and_their_errors(tmp_path):
    path = tmp_path / "events.txt"
    path.write_bytes(b"# one\r\ncycles,\r\nimc/config=0x400304,name=rd\r\n;\r\nr0151,\r\nr0280;\r\n\r\nr0108\r\n")
    assert [e["name"] for e in encode("haswell-ep", f"@{path}")] == ["cycles", "rd", "r0151", "r0280", "r0108"]
    path.write_text("cycles,\nr0151;\nbranches\nNO_SUCH.EVENT;\n")
    assert f"{path}:4: haswell-ep has no event 'NO_SUCH.EVENT'" in refusal("haswell-ep", f"@{path}")
    path.write_text("cycles\nr0148:counter=0\n")
    assert f"{path}:2: event 'r0148:counter=0'" in refusal("haswell-ep", f"@{path}")


def test_a_sum_of_a_users_file_takes_weights(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('[events]\nflops = "r01c7 + 2 * r04c7"\ntwice = "2 * flops - 3 * cycles"\n')
    assert bits(encode("skylake", "twice", "--events", path)[0]) == "2*0x1c7 4*0x4c7 -3*0x3c"
    totals = run_json("stat", "--machine", "sim:skylake-sp", "-C", "0", "--workload", "chase:16K", "-e",
                      "cycles,topdown-total-slots")["totals"]
    values = {row["event"]: row["value"] for row in totals}
    assert values["topdown-total-slots"] == 4 * values["cycles"] > 0


def test_a_weak_group_is_split_only_if_it_must_be():
    def dry_run(events, status):
        return run("stat", "--machine", "sim:haswell-ep", "--dry-run", "-C", "0", "--duration", "1", "-e", events,
                   status=status).stderr

    assert "must be counted together" in dry_run("{r0151,r0280,r0108,r0149,r0185}", status=3)
    assert "must be counted together" not in dry_run("{r0151,r0280,r0108,r0149,r0185}:W", status=0)
