"""The topology command against hwloc's reading of nine machines, and against the kernel's of this one."""

import os
import tarfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import DATA, needs_data, run, run_json

DUMPS = ["AMD-19h-Zen3-2xEpyc-7763", "Intel-CPUID.1F-Qemu-2p3d3c2t", "Intel-Core-2xXeon-E5345",
         "Intel-Haswell-2xXeon-E5-2680v3", "Intel-Nehalem-2xXeon-X5550", "Intel-RaptorLake-Corei7-1370P",
         "Intel-SapphireRapids-2xXeonMax9460", "Intel-Skylake-2xXeon6140", "Intel-Westmere-2xXeon-X5650"]
ONE_CPU = "# comment\n1 0 0 0 0 => 1 756e6547 6c65746e 49656e69\n1 1 0 0 0 => 306f2 {apic:x}000000 0 0\n"


def cpus_in(element):
    mask = int("".join(part[2:].zfill(8) for part in element.get("cpuset").split(",")), 16)
    return tuple(cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1)


def groups(cpus, *keys):
    found = defaultdict(list)
    for cpu in cpus:
        found[tuple(cpu[key] for key in keys)].append(cpu["cpu"])
    return sorted(map(tuple, found.values()))


@needs_data
@pytest.mark.parametrize("name", DUMPS)
def test_dump_agrees_with_hwloc(name, tmp_path):
    with tarfile.open(DATA / "cpuid" / f"{name}.tar.bz2") as archive:
        for member in archive:
            if member.isfile():
                (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    ours = run_json("topology", "--cpuid-dump", tmp_path)
    root = ElementTree.parse(DATA / "cpuid" / f"{name}.xml").getroot()

    def theirs(kind):
        return root.findall(f".//object[@type='{kind}']")

    cpus = {cpu["cpu"]: cpu for cpu in ours["cpus"]}
    assert sorted(cpus) == sorted(int(unit.get("os_index")) for unit in theirs("PU"))
    assert groups(ours["cpus"], "package") == sorted(map(cpus_in, theirs("Package")))
    assert groups(ours["cpus"], "package", "die") == sorted(map(cpus_in, theirs("Die") or theirs("Package")))
    assert groups(ours["cpus"], "package", "core") == sorted(map(cpus_in, theirs("Core")))
    assert len(groups(ours["cpus"], "package", "core", "thread")) == len(cpus)
    assert all(cpus[cpus_in(one)[0]]["package"] == int(one.get("os_index")) for one in theirs("Package"))
    assert ours["nodes"] is None and {cpu["node"] for cpu in ours["cpus"]} == {None}
    kinds = {"0": "unified", "1": "data", "2": "instruction"}
    assert sorted((c["level"], c["type"], c["bytes"], c["ways"], tuple(c["cpus"])) for c in ours["caches"]) == sorted(
        (int(c.get("depth")), kinds[c.get("cache_type")], int(c.get("cache_size")), int(c.get("cache_associativity")),
         cpus_in(c)) for c in root.findall(".//object[@cache_size]"))
    if kinds := root.findall("cpukind"):
        assert groups(ours["cpus"], "core_type") == sorted(map(cpus_in, kinds))


@pytest.mark.parametrize("pinned", [False, True])
def test_this_machine_agrees_with_the_kernel(pinned):
    first = min(os.sched_getaffinity(0))
    ours = run_json("topology", preexec_fn=(lambda: os.sched_setaffinity(0, {first})) if pinned else None)["cpus"]
    assert len(ours) == os.sysconf("SC_NPROCESSORS_ONLN")
    for cpu in ours:
        folder = Path(f"/sys/devices/system/cpu/cpu{cpu['cpu']}/topology")
        cpu["kernel_package"] = (folder / "physical_package_id").read_text()
        cpu["kernel_core"] = (folder / "thread_siblings_list").read_text()
    assert groups(ours, "package") == groups(ours, "kernel_package")
    assert groups(ours, "package", "core") == groups(ours, "kernel_core")


def test_csv_has_a_row_for_each_cpu():
    lines = run("topology", "--machine", "sim:alderlake", "--format", "csv").stdout.splitlines()
    assert lines[0].startswith("cpu,apic_id,package,die,core,thread")
    assert len(lines) == 1 + 24


def test_dump_saved_on_windows(tmp_path):
    for cpu in (0, 1):
        text = "\ufeff" + ONE_CPU.format(apic=cpu * 3).upper().replace("\n", " \r\n\r\n")
        (tmp_path / f"pu{cpu}").write_bytes(text.encode())
    result = run_json("topology", "--cpuid-dump", tmp_path)
    assert result["machine"]["model"] == "GenuineIntel-6-3F-2"
    assert [cpu["apic_id"] for cpu in result["cpus"]] == [0, 3]


@pytest.mark.parametrize("files, message", [
    ({}, "pu0, pu1"),
    ({"pu0": ""}, "no CPUID leaf 1"),
    ({"pu0": ONE_CPU.format(apic=0) + "1 2 0 0 0 => 1 2\n"}, "pu0:4"),
    ({"pu8192": ONE_CPU.format(apic=0)}, "8191"),
    ({"pu0": ONE_CPU.format(apic=1), "pu1": ONE_CPU.format(apic=1)}, "same APIC ID"),
])
def test_bad_dump(files, message, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert message in run("topology", "--cpuid-dump", tmp_path, status=2).stderr
