"""Lets pip build the Python module and the program with CMake. $CMAKE_ARGS adds options."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

BUILD = "build-pip"


class CMakeBuild(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        subprocess.run(["cmake", "-S", ".", "-B", BUILD, "-DCMAKE_UNITY_BUILD=ON", "-DPMUKIT_TESTS=OFF",
                        f"-DPython3_EXECUTABLE={sys.executable}", *shlex.split(os.environ.get("CMAKE_ARGS", ""))],
                       check=True)
        subprocess.run(["cmake", "--build", BUILD, "--parallel", str(len(os.sched_getaffinity(0))),
                        "--target", "pmukit", "pmukit_python"], check=True)
        shutil.copytree(f"{BUILD}/python/pmukit", Path(self.get_ext_fullpath(extension.name)).parent,
                        dirs_exist_ok=True)


setup(version=re.findall(r"project\(pmukit VERSION ([0-9.]+)", Path("CMakeLists.txt").read_text())[0],
      packages=[],
      ext_modules=[Extension("pmukit.__init__", [])],
      data_files=[("bin", [f"{BUILD}/pmukit"])],
      cmdclass={"build_ext": CMakeBuild},
      options={"build": {"build_base": f"{BUILD}/setuptools"}})
