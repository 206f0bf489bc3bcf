"""Includes point one way, in the order of docs/architecture.md."""

import re

from harness import SOURCE

ROOMS = re.findall(r"^\| `([a-z/]+)` \|", (SOURCE / "docs/architecture.md").read_text().split("## Rooms")[1], re.M)


def room_of(path):
    """The manual has always shown the engine's `Host` one folder up."""
    path = path.replace("tools/measure/host.", "tools/measure/engine/host.")
    return max((room for room in ROOMS if path.startswith(room + "/")), key=len)


def test_a_room_includes_only_rooms_before_it():
    sources = [path for top in {room.split("/")[0] for room in ROOMS} for path in (SOURCE / top).rglob("*.?pp")]
    assert len(sources) > 300
    for path in sources:
        own = str(path.relative_to(SOURCE))
        for header in re.findall(r'^#include "pmukit/(.+/.+)"', path.read_text(), re.M):
            assert ROOMS.index(room_of(header)) <= ROOMS.index(room_of(own)), f"{own} includes {header}"
