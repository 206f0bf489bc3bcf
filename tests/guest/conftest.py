"""Gives each test marked `guest` the machines that it names. All tests of one machine share a boot."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from guests import MACHINES, Guest, stage


def pytest_generate_tests(metafunc):
    if mark := metafunc.definition.get_closest_marker("guest"):
        metafunc.parametrize("guest", mark.args, indirect=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def turn(item):
        mark = item.get_closest_marker("guest")
        if not mark:
            return (-1,)
        machine = list(MACHINES).index(item.callspec.params["guest"])
        return machine, "last" in mark.kwargs, "first" not in mark.kwargs

    items.sort(key=turn)


@pytest.fixture(scope="session")
def staged():
    if not shutil.which("qemu-system-x86_64") or "PMUKIT_TEST_GUEST" not in os.environ:
        pytest.skip("the guest needs QEMU and downloads a kernel; set PMUKIT_TEST_GUEST")
    with tempfile.TemporaryDirectory() as folder:  # Its name is short enough for a socket.
        stage(Path(folder))
        yield Path(folder)


@pytest.fixture(scope="session")
def running(staged):
    """The guest that is up, by name. There is one at a time, since even an idle one costs the host."""
    guests = {}
    yield guests
    for guest in guests.values():
        guest.close()


@pytest.fixture
def guest(request, running, staged):
    name = request.param
    if name not in running:
        if running:
            running.popitem()[1].close()
        running[name] = Guest(name, staged)
    guest = running[name]
    guest.enter_new_folder()
    yield guest
    left = guest.state() if guest.process.poll() is None else "The guest has ended."
    if left != guest.as_booted:
        running.pop(name).close()
        assert request.node.get_closest_marker("guest").kwargs.get("last"), f"the test left the guest changed:\n{left}"
