"""The library, regions and ranks on real device files, where the registers can be watched from outside."""

import json
import signal
import subprocess
import sys

import pytest
from built import PYTHON_PATH, compile_program, mpirun, needs_module, needs_mpi
from harness import PMUKIT, SOURCE, environment, run_json, wait_until

BOX_EVENT = "UNC_C_CLOCKTICKS"
WAIT = "(print('counting', flush=True), time.sleep(60))"


@needs_module
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("script", [f"with pmukit.count('r00c4', root=root, cpus=1): {WAIT}",
                                    f"pmukit.stat('r00c4', lambda: {WAIT}, root=root, cpus=1, repeat=5)",
                                    "pmukit.stat('r00c4', root=root, cpus=1, duration=60)"],
                         ids=["with", "callable", "duration"])
def test_a_signal_to_python_restores_the_machine(tree, script, ending):
    before = tree.state()
    python = subprocess.Popen([sys.executable, "-c", f"import pmukit, time\nroot = '{tree.root}'\n{script}"], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment(PYTHONPATH=PYTHON_PATH),
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    tree.started.append(python)
    wait_until(lambda: any(tree.rdmsr(1, select) == 0x4300C4 for select in range(0x186, 0x18A)))
    if "counting" in script:
        python.stdout.readline()
    python.send_signal(ending)
    errors = python.communicate(timeout=20)[1]
    assert python.returncode == -ending
    assert ending != signal.SIGINT or (errors.endswith("KeyboardInterrupt\n") and "pmukit.Invalid" not in errors)
    if ending == signal.SIGKILL:
        wait_until(lambda: not tree.journals())
    assert tree.state() == before and not tree.journals()


def test_a_region_on_the_msr_route_counts_cpus_and_boxes(tree, tmp_path):
    before = tree.state()
    marked = compile_program(SOURCE / "tests/tools/api/marked.c", tmp_path)
    result = run_json("stat", "--regions", "--root", tree.root, "-C", "1", "-e", f"cycles,{BOX_EVENT}", "--", marked,
                      "sleep")
    assert result["machine"]["access"] == "msr"
    assert [row["scope"] for row in result["regions"]][:3] == ["cpu1", "socket0/cbox0", "socket0/cbox1"]
    assert 0 < result["region_totals"][1]["value"] < 0.7 * result["totals"][1]["value"]
    assert tree.state() == before


@needs_mpi
def test_the_boxes_count_from_before_the_first_rank_until_after_the_last(tree, tmp_path):
    # Rank 0, which has the boxes, comes late and ends at once. Rank 1 looks at the box when it starts and ends.
    look = f"dd if={tree.root}/dev/cpu/0/msr bs=8 count=1 skip={0xE01} iflag=skip_bytes status=none >> {tmp_path}/seen"
    stat = f"{PMUKIT} stat --root {tree.root} -e {BOX_EVENT} -o {tmp_path}/%r.json"
    mpirun(1, "sh", "-c", f"sleep 0.3; {stat} -C 0 -- true", ":", "-n", "1", "sh", "-c",
           f"{stat} -C 1 -- sh -c '{look}; sleep 0.5; {look}'")
    seen = (tmp_path / "seen").read_bytes()
    assert [int.from_bytes(seen[i:i + 8], "little") >> 22 & 1 for i in (0, 8)] == [1, 1]
    owner, other = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert owner["seconds"] >= 0.5 and owner["totals"][0]["value"] > 0 and other["totals"] == []
    assert tree.rdmsr(0, 0xE01) == 0
