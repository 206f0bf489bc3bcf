"""Runs the checks of inside.py in a QEMU guest, all those of one topology in one boot."""

import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD

HERE = Path(__file__).parent
CHECKS = {"sockets=2,cores=3,threads=2": re.findall(r"^def (check_\w+)", (HERE / "inside.py").read_text(), re.M),
          "sockets=2,dies=2,cores=3,threads=1": ["check_topology"]}


@functools.cache
def boot(topology):
    return subprocess.run([HERE / "guest", "--smp", topology, "--timeout", "600", "--", "/usr/bin/python3", "-S",
                           HERE / "inside.py", BUILD, *CHECKS[topology]], capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("qemu-system-x86_64") or "PMUKIT_TEST_GUEST" not in os.environ,
                    reason="the guest needs QEMU and downloads a kernel; set PMUKIT_TEST_GUEST")
@pytest.mark.parametrize("topology, check", [(topology, check) for topology in CHECKS for check in CHECKS[topology]])
def test_in_the_guest(topology, check):
    done = boot(topology)
    assert done.returncode == 0, done.stderr
    failure = json.loads(done.stdout.splitlines()[-1])[check]
    assert failure is None, failure
