"""Runs the manual's commands that need no hardware, each page in an empty folder of its own."""

import os
import re
import subprocess

import pytest
from harness import BUILD, SOURCE, environment, run

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    return [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(c.startswith("pmukit ") for c in commands(p))], ids=lambda p: p.name
)
def test_commands_run(page, tmp_path):
    for command in (line for line in commands(page) if line.startswith("pmukit ")):
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env=environment(PATH=f"{BUILD}:{os.environ['PATH']}"),
        )
        if done.returncode == 3 and "perf_event_paranoid" in done.stderr:
            pytest.skip(done.stderr)
        assert done.returncode == 0, f"{command}\n{done.stderr}"


def test_commands_for_hardware_use_options_that_exist():
    for command in (line for page in PAGES for line in commands(page) if line.startswith("sudo pmukit ")):
        words = command.split(" -- ")[0].split("#")[0].split()[2:]
        name = words[:2] if words[0] in ("msr", "events") else words[:1]
        usage = run(*name, "--help").stdout
        assert all(word in usage for word in words if re.fullmatch(r"--?[a-zA-Z][-a-z]*", word)), command


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_readme_shows_the_demos_true_output():
    demo = re.search(r"build/pmukit (sweep .*)", (SOURCE / "dev").read_text())[1]
    shown = re.search(rf"\$ pmukit {re.escape(demo)}\n(.*?)```", (SOURCE / "README.md").read_text(), re.S)[1]
    assert shown == run(*demo.split()).stdout
