import pytest
from harness import run


@pytest.fixture(scope="module")
def native():
    done = run("stat", "-e", "page-faults:u", "--workload", "loop", status=None)
    if done.returncode != 0:
        pytest.skip("perf_event_open is not allowed here: " + done.stderr)
