"""What the build under test is, and programs compiled against its library."""

import re
import shutil
import subprocess

import pytest
from harness import BUILD, environment, run

CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
SANITIZED = CACHE["PMUKIT_SANITIZE"] == "ON"
PYTHON_PATH = BUILD / "python"

needs_module = pytest.mark.skipif(SANITIZED or CACHE["PMUKIT_PYTHON"] != "ON", reason="this build has no Python module")
needs_mpi = pytest.mark.skipif(not shutil.which("orterun") and not shutil.which("prterun"), reason="no Open MPI")
needs_perf = pytest.mark.skipif(run("stat", "-e", "page-faults", "--", "true", status=None).returncode == 3,
                                reason="the kernel allows no perf events")
needs_cpu_events = pytest.mark.skipif(
    run("stat", "-e", "page-faults", "-C", "0-1", "--", "true", status=None).returncode != 0,
    reason="the kernel allows no perf events on CPUs 0 and 1")


def compile_program(source, folder, *flags):
    program = folder / source.stem
    compiler = ["cc"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    subprocess.run([*compiler, source, "-o", program, "-pthread", f"-I{BUILD}/include", f"-L{BUILD}", "-lpmukit",
                    f"-Wl,-rpath,{BUILD}", *(["-fsanitize=address,undefined"] if SANITIZED else []), *flags],
                   check=True)
    return program


def mpirun(ranks, *arguments, check=True):
    """On this host only."""
    local = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self"]
    done = subprocess.run(["mpirun", *local, "-n", str(ranks), *map(str, arguments)], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=120, env=environment(HWLOC_COMPONENTS="-gl,-opencl"))
    assert not check or done.returncode == 0, done.stderr
    return done
