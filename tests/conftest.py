"""Collects the cases of the Boost.Test programs, so that one run reports all tests and all skips."""

import re
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("harness")
from harness import BUILD, environment  # noqa: E402


def pytest_configure():
    # A shell's background job, or nohup, ignores these, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def pytest_collect_file(parent, file_path):
    if file_path.name == "CMakeLists.txt" and (name := re.search(r"pmukit_test\((\w+)", file_path.read_text())):
        return BoostProgram.from_parent(parent, path=file_path, program=BUILD / "tests" / f"test_{name[1]}")


class BoostProgram(pytest.File):
    def __init__(self, *, program, **rest):
        super().__init__(**rest)
        self.program = program

    def collect(self):
        listing = subprocess.run([self.program, "--list_content"], capture_output=True, text=True, check=True).stderr
        nodes = [(len(indent) // 4, name) for indent, name in re.findall(r"^( *)(\w+)", listing, re.M)]
        path = []
        for (depth, name), (next_depth, _) in zip(nodes, nodes[1:] + [(0, "")]):
            path[depth:] = [name]
            if next_depth <= depth:
                yield BoostCase.from_parent(self, name="/".join(path))


class BoostCase(pytest.Item):
    def runtest(self):
        command = [self.parent.program, f"--run_test={self.name}", "--log_level=test_suite", "--no_color_output"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment())
        if reason := re.search(rf'{self.name}" is skipped because (?!disabled)(.*)', done.stdout):
            pytest.skip(reason[1])
        if done.returncode != 0 or "did not check any assertions" in done.stdout:
            lines = [line for line in done.stdout.splitlines() if "is skipped because disabled" not in line]
            pytest.fail("\n".join(lines[-60:]) + done.stderr, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name
