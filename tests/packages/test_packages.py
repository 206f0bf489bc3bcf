"""Each way of installing gives a program, a library and a module that work with no source tree."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from built import CACHE, needs_module, needs_perf
from harness import BUILD, SOURCE, environment

pytestmark = [needs_module, needs_perf]
PYTHON_DIR = CACHE.get("PMUKIT_PYTHON_DIR", "")
# With the options of the build under test, the compiler cache has every object already.
SAME_OPTIONS = ["-G", CACHE["CMAKE_GENERATOR"], *(f"-D{name}={CACHE.get(name, '')}" for name in (
    "CMAKE_BUILD_TYPE", "CMAKE_CXX_FLAGS", "CMAKE_UNITY_BUILD", "PMUKIT_WERROR", "CMAKE_CXX_COMPILER_LAUNCHER"))]
LAUNCHER = CACHE.get("CMAKE_CXX_COMPILER_LAUNCHER", "")
needs_ccache = pytest.mark.skipif("ccache" not in LAUNCHER, reason="a second build takes minutes without ccache")


def call(*command, cwd=None, **variables):
    if shutil.which("ccache"):
        variables["CCACHE_DIR"] = subprocess.check_output(["ccache", "-k", "cache_dir"], text=True).strip()
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True,
                          env=environment(**variables))
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a repository that holds the working tree."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    call(*git, "init", "-q", folder)
    git += [f"--git-dir={folder}/.git", f"--work-tree={SOURCE}"]
    call(*git, "add", "--all", cwd=SOURCE)
    call(*git, "commit", "-qm", "Working tree", cwd=SOURCE)
    return folder.as_uri()


def check_program(program, folder):
    sweep = call(program, "sweep", "--machine", "sim:haswell-ep", "--workload", "mixed", "--format", "json", cwd=folder)
    assert {point["status"] for point in json.loads(sweep)["points"]} == {"ok"}
    assert str(SOURCE).encode() + b"/" not in program.read_bytes()


def check_installation(prefix, folder):
    program, examples = prefix / "bin/pmukit", prefix / "share/doc/pmukit/examples"
    check_program(program, folder)
    call("cmake", "-S", examples, "-B", folder / "examples", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}",
         f"-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER}")
    call("cmake", "--build", folder / "examples", CCACHE_BASEDIR=folder)
    assert "page-faults" in call(folder / "examples/count")
    assert "SIMULATED" in call(folder / "examples/sweep", "sim:haswell-ep")
    assert call(folder / "examples/registers", "sim:haswell-ep").split() == ["during:", "0x4100c4", "after:", "0x0"]

    # The examples of the last release build and run unchanged.
    call("cmake", "-S", SOURCE / "tests/release/0.1.1/examples", "-B", folder / "old", "-G", "Ninja",
         f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER}")
    call("cmake", "--build", folder / "old", CCACHE_BASEDIR=folder)
    assert "page-faults" in call(folder / "old/count")
    assert "SIMULATED" in call(folder / "old/sweep", "sim:haswell-ep")
    assert "0x4100c4" in call(folder / "old/registers", "sim:haswell-ep")
    assert "page faults in" in call(sys.executable, SOURCE / "tests/release/0.1.1/examples/analysis.py", cwd=folder,
                                    PYTHONPATH=prefix / PYTHON_DIR)

    libraries = prefix / CACHE["CMAKE_INSTALL_LIBDIR"]
    flags = call("pkg-config", "--cflags", "--libs", "pmukit", PKG_CONFIG_PATH=libraries / "pkgconfig").split()
    call("cc", "-std=c99", "-Wall", "-Werror", "-pedantic", examples / "regions.c", "-o", folder / "regions", *flags)
    assert "solve/sum" in call(program, "stat", "--regions", "-e", "task-clock", "--", folder / "regions",
                               LD_LIBRARY_PATH=libraries)

    assert "page faults in" in call(sys.executable, examples / "analysis.py", cwd=folder,
                                    PYTHONPATH=prefix / PYTHON_DIR)
    assert "48 runs" in call(program, "run", examples / "sweep.toml", cwd=folder)
    assert (prefix / "share/man/man1/pmukit.1").read_text() == call(program, "man")
    assert (prefix / "share/bash-completion/completions/pmukit").read_text() == call(program, "completion")
    assert not any(path.is_symlink() and not path.resolve().is_relative_to(prefix) for path in prefix.rglob("*"))


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="dpkg-dev is not installed")
def test_the_deb(tmp_path):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "deb", cwd=tmp_path)
    [deb] = (tmp_path / "deb").glob("pmukit_*.deb")
    depends = call("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libc6", "libfmt", "libpfm4", "libdw1", "libzydis"))
    call("dpkg-deb", "--extract", deb, tmp_path)
    check_installation(tmp_path / "usr", tmp_path)


@needs_ccache
def test_cmake_install_from_a_clone(repository, tmp_path):
    clone = tmp_path / "clone"
    call("git", "clone", "-q", repository, clone)
    call("cmake", "-S", ".", "-B", "build", *SAME_OPTIONS, "-DPMUKIT_TESTS=OFF", cwd=clone)
    call("cmake", "--build", "build", cwd=clone, CCACHE_BASEDIR=clone, CCACHE_NOHASHDIR=1)
    call("cmake", "--install", "build", "--prefix", tmp_path / "usr", cwd=clone)
    shutil.rmtree(clone)
    check_installation(tmp_path / "usr", tmp_path)


@needs_ccache
def test_pip_install_from_a_git_url(repository, tmp_path):
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    os.mkdir(tmp_path / "pip")
    call(python, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--no-cache-dir", f"git+{repository}",
         cwd=tmp_path, TMPDIR=tmp_path / "pip", CCACHE_BASEDIR=tmp_path, CCACHE_NOHASHDIR=1,
         CMAKE_ARGS=subprocess.list2cmdline(SAME_OPTIONS))
    shutil.rmtree(tmp_path / "pip")
    check_program(tmp_path / "venv/bin/pmukit", tmp_path)
    assert "page faults in" in call(python, SOURCE / "docs/examples/analysis.py", cwd=tmp_path)
    [package] = (tmp_path / "venv").glob("lib/*/site-packages/pmukit")
    assert (package / "__init__.pyi").exists() and (package / "py.typed").exists()
