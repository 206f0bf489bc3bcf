"""Dumps of hardware records, laid out here from Intel's manual, and the data sources of each generation."""

import struct

import pytest
from harness import run
from profiles import compile_program, counts, samples, symbols


def record(form, ip=0x401000, address=0x7000, status=1, latency=40, tsc=5, groups=1):
    if form >= 4:
        rest = struct.pack("<4Q", address, status, latency, 0) * (groups & 1) + bytes(144 * (groups >> 1 & 1))
        rest += bytes(256 * (groups >> 2 & 1) + 24 * ((groups >> 24) + 1) * (groups >> 3 & 1) + 32 * (groups >> 4 & 1))
        return struct.pack("<4Q", groups | (32 + len(rest)) << 48, ip, 1, tsc) + rest
    whole = struct.pack("<18Q", 0x246, ip + 3, *[0xDEADBEEFDEAD] * 16)
    return (whole + struct.pack("<7Q", 1 << 3, address, status, latency, ip, 0, tsc))[:(176, 192, 200)[form - 1]]


def decoded(tmp_path, records, model, *options):
    (tmp_path / "dump").write_bytes(b"".join(records))
    return samples(tmp_path / "dump", "--raw-pebs", "--model", *model.split(), *options)


@pytest.mark.parametrize("model, form, ip, time", [
    ("westmere-ep", 1, "0x401003", ""), ("haswell-ep", 2, "0x401000", ""), ("skylake-sp", 3, "0x401000", "5"),
    ("icelake-sp", 4, "0x401000", "5"), ("icelake-sp --pebs-format 5", 5, "0x401000", "5"),
    ("icelake-sp --pebs-format 6", 6, "0x401000", "5")])
def test_each_format(tmp_path, model, form, ip, time):
    got = decoded(tmp_path, [record(form, latency=7 << 32 | 40)] * 3 + [bytes(1000)], model)
    assert [(s["ip"], s["time"], s["address"], s["weight"], s["source"]) for s in got] == [
        (ip, time, "0x7000", "40", "L1")] * 3


def test_adaptive_records_are_stepped_by_their_size(tmp_path):
    groups = [1, 0, 3, 7, 15 | 31 << 24, 1 | 16, 1]
    got = decoded(tmp_path, [record(6, tsc=n, latency=90 << 32 | 99, groups=g) for n, g in enumerate(groups)],
                  "lunarlake --core-type p")
    assert [(s["weight"], s["instruction_latency"]) for s in got] == [("90", "99"), ("0", "0")] + [("90", "99")] * 5


@pytest.mark.parametrize("model, form, status, expected", [
    ("nehalem-ep", 1, 0x35, "L3 hit unknown false"), ("westmere-ep", 1, 0x36, "L3 HITM miss true"),
    ("ivybridge-ep", 1, 0x05, "L3 miss hit false"), ("haswell-ep", 2, 0x00, "L3 miss unknown hit false"),
    ("haswell-ep", 2, 0x0C, "local DRAM miss hit false"), ("haswell-ep", 2, 0x0B, "remote DRAM hit hit false"),
    ("skylake-sp", 3, 0x0C, "remote cache forwarded hit false"), ("skylake-sp", 3, 0x08, "local PMEM hit hit false"),
    ("skylake", 3, 0x08, "L4 hit hit false"), ("sapphirerapids", 4, 0x1D, "remote cache HITM miss false"),
    ("alderlake --core-type e", 4, 0x16, "L3 HITM hit true"), ("alderlake --core-type p", 4, 0x16, "L3 hit miss false"),
    ("sierraforest", 5, 0x48, "L3 HITM miss false"), ("sierraforest", 5, 0x2D, "remote DRAM HITM hit true"),
    ("lunarlake --core-type p", 6, 0x411, "local DRAM none miss false"),
    ("lunarlake --core-type p", 6, 0x803, "LFB none hit true")])
def test_data_sources(tmp_path, model, form, status, expected):
    [got] = decoded(tmp_path, [record(form, status=status)], model)
    assert " ".join(got[field] for field in ("source", "snoop", "tlb", "locked")) == expected


@pytest.mark.parametrize("model, form, status, expected", [
    ("ivybridge-ep", 1, 0x30, ("L1 miss", "miss", None)), ("haswell-ep", 2, 0x31, ("L1", "unknown", None)),
    ("sapphirerapids", 4, 0x03, ("L2", "hit", "9"))])
def test_stores(tmp_path, model, form, status, expected):
    [got] = decoded(tmp_path, [record(form, status=status, latency=9 << 32)], model, "--pebs-event", "stores")
    assert (got["operation"], (got["source"], got["tlb"], got.get("weight"))) == ("store", expected)


def test_a_copy_of_the_maps_gives_symbols(tmp_path):
    library = compile_program(tmp_path / "lib.so", "int hot(int* p) { return *p; }", "-shared")
    (tmp_path / "maps").write_text(f"7f0000000000-7f0000010000 r-xp 00000000 08:01 7   {library}\r\n")
    (tmp_path / "dump").write_bytes(record(2, ip=0x7F0000000000 + symbols(library)["hot"][0]))
    assert counts(tmp_path / "dump", "--raw-pebs", "--model", "haswell", "--maps", tmp_path / "maps") == {"hot": 1}


def test_mistakes_are_named(tmp_path):
    dump = tmp_path / "dump"
    dump.write_bytes(record(2) * 25)
    assert "needs --model" in run("report", dump, "--raw-pebs", status=2).stderr
    assert "--core-type" in run("report", dump, "--raw-pebs", "--model", "alderlake", status=2).stderr
    assert "not of PEBS format 3" in run("report", dump, "--raw-pebs", "--model", "skylake", status=2).stderr
    assert "not of PEBS format 4" in run("report", dump, "--raw-pebs", "--model", "icelake", status=2).stderr
    dump.write_bytes(record(2) * 2 + record(2)[:50])
    assert "ends inside a record" in run("report", dump, "--raw-pebs", "--model", "haswell").stderr


def architectural_record(status, continued=False):
    """Laid out from Linux's arch_pebs_header, arch_pebs_basic and arch_pebs_aux."""
    basic = struct.pack("<6Q", 0x401000, 1 << 2, 5, 0, 0, 0)
    aux = struct.pack("<8Q", 0x7000, 0, 0, 0, 0, status, 90 << 32 | 99, 0)
    if not continued:
        return struct.pack("<2Q", 3 << 62 | 128, 0) + basic + aux
    return struct.pack("<2Q", 1 << 63 | 1 << 31 | 64, 0) + basic + struct.pack("<2Q", 1 << 62 | 80, 0) + aux


@pytest.mark.parametrize("model, status, source", [
    ("pantherlake --core-type p", 0x11, "local DRAM"), ("clearwaterforest", 0xB, "remote DRAM"),
    ("diamondrapids", 0x4, "L2"), ("diamondrapids", 0x11A, "remote DRAM"), ("novalake --core-type p", 0x123, "L3"),
    ("novalake --core-type e", 0x3, "L2"), ("novalake --core-type e", 0x108, "local DRAM")])
def test_architectural_records(tmp_path, model, status, source):
    got = decoded(tmp_path, [architectural_record(status), architectural_record(status, continued=True)], model)
    assert [(s["ip"], s["address"], s["weight"], s["source"]) for s in got] == [
        ("0x401000", "0x7000", "90", source)] * 2
