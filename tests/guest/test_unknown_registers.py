"""Registers that pmukit has no description of, through Linux's own drivers."""

import pytest


@pytest.mark.guest("haswell-ep")
def test_msr_read_gives_the_ids_that_linux_found_in_configuration_space(guest):
    device = next(box["device"] for box in guest.json("pmukit topology --uncore")["boxes"] if box["space"] == "pci")
    folder = f"/sys/bus/pci/devices/{device}"
    vendor, product = (int(guest.output(f"cat {folder}/{name}"), 16) for name in ("vendor", "device"))
    (row,) = guest.json(f"pmukit msr read pci:{device}:0")["registers"]
    assert int(row["value"], 16) == product << 16 | vendor


@pytest.mark.guest("haswell-ep")
def test_an_attached_msr_is_held_for_the_count_and_put_back(guest):
    before = guest.rdmsr(1, 0x1A7)
    _, writes = guest.writes("pmukit stat -C 1 -e r00c4:msr_0x1a7=0x10001 --duration 0.05")
    assert [value for cpu, address, value in writes if (cpu, address) == (1, 0x1A7)] == [0x10001, before]
