"""Help, the man page and the completion script follow the table of commands."""

import re
import shlex
import shutil
import subprocess

import pytest
from harness import run

COMMANDS = re.findall(r"^  (\w+(?: \w+)?) ", run("--help").stdout, re.M)


def long_options(command):
    return set(re.findall(r"^  (?:-\w \[ )?(--[a-z][-a-z]*)", run(*command.split(), "--help").stdout, re.M))


def complete(line):
    words = line.split(" ")
    script = f"""{run("completion").stdout}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; _pmukit; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split())


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_has_every_command_and_option():
    shown = subprocess.run(["groff", "-man", "-Tascii", "-ww", "-P-cbou"], input=run("man").stdout, capture_output=True,
                           text=True, check=True)
    assert shown.stderr == ""
    sections = re.split(r"^   pmukit (?=\w+(?: \w+)? \[OPTION\])", shown.stdout, flags=re.M)[1:]
    assert [section.split(" [")[0] for section in sections] == COMMANDS
    for command, section in zip(COMMANDS, sections):
        assert all(option in section for option in long_options(command) - {"--help"}), command


@pytest.mark.parametrize("command, common, rare", [
    ("stat", "--cpus", "--penalties"), ("sweep", "--cpus", "--over"), ("record", "--output", "--buffer"),
    ("report", "--output", "--normalize"), ("validate", "--cpus", "--timeout")])
def test_common_options_come_first(command, common, rare):
    first, rest = run(command, "--help").stdout.split("More options:")
    assert f"[ {common} ]" in first and f"  {rare} " in rest


def test_completion_offers_every_option():
    for command in COMMANDS:
        assert complete(f"pmukit {command} --") == long_options(command)


@pytest.mark.parametrize("line, expected", [
    ("pmukit sw", {"sweep"}), ("pmukit events ex", {"explain"}), ("pmukit stat --format ", {"table", "csv", "json"}),
    ("pmukit stat -e cycles --reg", {"--regions"}), ("pmukit stat -o ", set()), ("pmukit merge ", set()),
    ("pmukit stat -- ./app --", set()), ("pmukit stat -- compge", {"compgen"}), ("pmukit nonsense --", set())])
def test_completion(line, expected):
    assert complete(line) == expected


@pytest.mark.parametrize("command", ["", "stat", "events", "events list"])
def test_help_may_come_first(command):
    assert run("help", *command.split()).stdout == run(*command.split(), "--help").stdout


@pytest.mark.parametrize("typed, advice", [
    ("stat -a", "-C all"),
    ("stat -x,", "--format csv"),
    ("stat --model haswell-ep", "--machine sim:MODEL"),
    ("sweep --threshold=8", "Did you mean --thresholds?"),
    ("report -i perf.data", "FILE]... with no option"),
    ("events encode --model haswell 0x0408", "08H/04H"),
    ("events encode --model haswell event=0x08,umask=0x04", "08H/04H"),
    ("events encode --model haswell cache", "Did you mean"),
])
def test_a_habit_from_another_tool_gets_our_spelling(typed, advice):
    assert advice in run(*typed.split(), status=2).stderr
