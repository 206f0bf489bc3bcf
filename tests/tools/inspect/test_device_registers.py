"""`msr read` of PCI configuration space and of physical memory."""

import pytest
from harness import run, run_json


def read(model, *registers):
    rows = run_json("msr", "read", "--machine", f"sim:{model}", *registers)["registers"]
    return [int(row["value"], 16) for row in rows]


def test_registers_are_read_by_the_addresses_that_topology_shows():
    boxes = run_json("topology", "--uncore", "--machine", "sim:icelake-sp")["boxes"]
    in_pci, in_memory = (next(box for box in boxes if box["space"] == space) for space in ("pci", "mmio"))
    assert read("icelake-sp", f"pci:{in_pci['device']}:{in_pci['controls'][0]}", f"mmio:{in_memory['controls'][0]}",
                f"pci:{in_pci['device']}:{in_pci['counters'][0]}/64", f"mmio:{in_memory['counters'][0]}/64") == [0] * 4


@pytest.mark.parametrize("register", ["pci:0000:00:00.0:0x48", "PCI:00:00.0:48H", "0000:00:00.0:72", "0:0.0:0x48/64"])
def test_the_host_bridge_shows_its_memory_window(register):
    assert read("alderlake", register) == [0xFEDC0001]


def test_64_bits_are_read_whole():
    table = 0x2000700000
    assert read("sapphirerapids", "pci:6a:00.4:0x18/64", f"mmio:{table + 8:#x}/64") == [table | 0xC, 0x2FF0]


@pytest.mark.parametrize("register, hint", [
    ("pci:7f:12:0xd8", "pci:0000:7f:12.1:0xd8"), ("pci:7f:20.0:0", "not a PCI register"),
    ("pci:7f:12.1:0x1000", "4092"), ("pci:7f:12.1:0xd9", "multiple of 4"), ("mmio:0x1004/64", "multiple of 8"),
    ("mmio:0x1000/16", "32"), ("mmio:", "physical address")])
def test_a_malformed_address_is_bad_input(register, hint):
    assert hint in run("msr", "read", "--machine", "sim:haswell-ep", register, status=2).stderr


def test_a_function_that_is_not_there_is_an_error_and_no_value():
    assert run("msr", "read", "--machine", "sim:haswell-ep", "pci:01:02.3:0x40", status=3).stdout == ""
