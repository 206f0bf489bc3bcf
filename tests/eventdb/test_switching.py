"""Our side of the table in docs/switching.md, on a simulated machine."""

import re
import shlex

import pytest
from harness import DATA, SOURCE, needs_data, run

COMMANDS = re.findall(r"\| `pmukit (.*)` \|$", (SOURCE / "docs/switching.md").read_text(), re.M)
FILES = {
    "MINE.txt": "EVENTSET\nPMC0 L1D_REPLACEMENT\n\nMETRICS\nFills PMC0\n",
    "events.txt": "cycles,\nimc/config=0x400304;\n",
    "cfg.txt": "0E.01 UOPS_ISSUED.ANY\n",
}


@needs_data
@pytest.mark.parametrize("command", COMMANDS)
def test_our_command_runs(command, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    words = shlex.split(command.replace(" -- ./app", ""))
    options = ["--machine", "sim:skylake-sp", *(["--dry-run"] if words[0] in ("stat", "record") else [])]
    subject = ["--", "true"] if "./app" in command else []
    assert run(*words, *options, *subject, cwd=tmp_path, env={"PMUKIT_PERFMON": DATA / "perfmon"}).stdout
