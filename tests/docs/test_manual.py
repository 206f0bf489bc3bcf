"""Runs the manual's commands that need no hardware, each page in an empty folder of its own.

In an `sh` block, the lines that start with `pmukit` must work. In a `console` block every command must also print what
follows it, where `...` stands for any lines. The figures of a simulation are exact; others may be any numbers.
"""

import os
import re
import subprocess

import pytest
from harness import BUILD, DATA, SOURCE, environment, needs_data, run

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
NEED_LISTS = {"metrics.md"}


def steps(page):
    """Each command, with what it prints if that is shown."""
    for kind, block in re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text().replace("\\\n", " "), re.M | re.S):
        if kind == "sh":
            yield from ((line, None) for line in block.splitlines())
        else:
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


def runnable(page):
    return [(command, shown) for command, shown in steps(page) if shown is not None or command.startswith("pmukit ")]


def execute(command, page, folder):
    lists = {"PMUKIT_PERFMON": DATA / "perfmon"} if page.name in NEED_LISTS else {}
    if not (folder / "docs").exists():
        (folder / "docs").symlink_to(SOURCE / "docs")
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True,
                          env=environment(PATH=f"{BUILD}:{os.environ['PATH']}", **lists))


def shows(command, shown, printed):
    if not re.search("sim:|--model", command) and not shown.startswith("SIMULATED"):
        shown, printed = (re.sub(r" *\d[\d,.]*| +", "#", text) for text in (shown, printed))
    pattern = "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + r"\n" for line in shown.splitlines())
    return re.fullmatch(pattern, printed) is not None


@pytest.mark.parametrize("page", [pytest.param(page, id=page.name, marks=[needs_data] * (page.name in NEED_LISTS))
                                  for page in PAGES if runnable(page)])
def test_commands_run_and_print_what_is_shown(page, tmp_path):
    for command, shown in runnable(page):
        done = execute(command, page, tmp_path)
        if done.returncode == 3 and "perf_event_paranoid" in done.stderr:
            pytest.skip(done.stderr)
        assert done.returncode == (4 if ",double=" in command else 0), f"{command}\n{done.stderr}"
        assert shown is None or shows(command, shown, done.stdout), f"{command}\n{done.stdout}"


def test_commands_for_hardware_use_options_that_exist():
    for command in (line for page in PAGES for line, _ in steps(page) if line.startswith("sudo pmukit ")):
        words = command.split(" -- ")[0].split("#")[0].split()[2:]
        name = words[:2] if words[0] in ("msr", "events") else words[:1]
        usage = run(*name, "--help").stdout
        assert all(word in usage for word in words if re.fullmatch(r"--?[a-zA-Z][-a-z]*", word)), command


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_the_readme_shows_the_demo():
    demo = re.search(r"build/(pmukit sweep .*)", (SOURCE / "dev").read_text())[1]
    assert demo in dict(steps(SOURCE / "README.md"))
