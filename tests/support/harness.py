"""Runs the built program as a user would."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PMUKIT_BUILD", SOURCE / "build")).resolve()
PMUKIT = BUILD / "pmukit"
DATA = Path(os.environ.get("PMUKIT_TEST_DATA", "/nonexistent")).resolve()

needs_data = pytest.mark.skipif("PMUKIT_TEST_DATA" not in os.environ, reason="PMUKIT_TEST_DATA is not set")


def environment(**changes):
    """The tests' environment, free of the developer's own configuration and of sudo."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_") and k != "PMUKIT_PERFMON"}
    return {**clean, "PMUKIT_CONFIG": "/nonexistent", "XDG_DATA_HOME": "/nonexistent", "PMUKIT_CACHE_SIZE": "0",
            "XDG_CACHE_HOME": "/dev/null/cache", "PERF_BUILDID_DIR": "/nonexistent",
            **{k: str(v) for k, v in changes.items()}}


def run(*arguments, status=0, env=None, timeout=120, **options):
    """Runs pmukit and checks its exit status, unless `status` is None."""
    done = subprocess.run([PMUKIT, *map(str, arguments)], capture_output=True, text=True, timeout=timeout,
                          env=environment(**(env or {})), **options)
    assert status is None or done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def run_json(*arguments, **options):
    arguments = list(arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return json.loads(run(*arguments[:end], "--format", "json", *arguments[end:], **options).stdout)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.002)


def accesses(text):
    """The lines of a trace or dry run as (direction, space, device, address, value), with registers as numbers."""
    rows = [line.split()[:5] for line in text.splitlines() if not line.startswith("#")]
    return [(*r[:3], *(int(x, 16) if x.startswith("0x") else x for x in r[3:])) for r in rows]
