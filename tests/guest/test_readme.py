"""Each command of the README works, or its advice does: as root, under sudo, as a plain user and under lockdown."""

import re

import pytest
from guests import AS_USER
from harness import SOURCE

BLOCKS = re.findall(r"^```sh\n(.*?)^```", (SOURCE / "README.md").read_text(), re.M | re.S)
LINES = [line for block in BLOCKS for line in block.splitlines() if line.startswith("sudo pmukit ")]
REFUSED, INVALID = 3, 4


def follow(advice, command):
    """The command as the first piece of advice that needs no administrator would have it."""
    if "without -C" in advice and " -C " in command:
        return re.sub(r" -C \S+", "", command)
    if "--access perf" in advice and "--access perf fails too" not in advice and "--access" not in command:
        return re.sub(r"( -- |$)", r" --access perf\1", command, count=1)
    assert re.search(r"\broot\b|sudo", advice) and command.startswith(AS_USER), f"{command}\n{advice}"
    return command.removeprefix(AS_USER)


def expect_to_work(guest, who, line):
    command, _, comment = (part.strip() for part in line.removeprefix("sudo").partition("#"))
    guest.write("app", "#!/bin/sh\nexec spin 0.5\n")
    guest.run("chmod 755 app")
    command = f"{who} {command}"
    while (done := guest.run(command, status=None)).returncode == REFUSED:
        assert " validate " not in command, "it runs its own code, and so needs no rights"
        command = follow(done.stderr, command)
    # The guest's counts are made up, so validate finds fault with them.
    assert done.returncode == 0 or (done.returncode == INVALID and " validate " in command), done.stdout + done.stderr
    if comment.startswith("then: "):
        guest.run(f"{AS_USER if who else ''} {comment.removeprefix('then: ')}")


def each_command(test):
    return pytest.mark.parametrize("line", LINES, ids=[f"{n}-{line.split()[2]}" for n, line in enumerate(LINES)])(test)


@pytest.mark.guest("haswell-ep")
@each_command
def test_as_root(guest, line):
    expect_to_work(guest, "", line)


@pytest.mark.guest("haswell-ep")
@each_command
def test_under_sudo(guest, line):
    guest.run("""grep -q ^[^:]*:x:1000: /etc/passwd || echo user:x:1000:1000::/run/test:/bin/sh >>/etc/passwd
        printf 'Defaults !fqdn, !pam_acct_mgmt, !pam_session\\n#1000 ALL=(ALL) NOPASSWD: ALL\\n' >/etc/sudoers""")
    expect_to_work(guest, f"{AS_USER} sudo", line)
    assert guest.output("find . -user root ! -name . ! -name app") == ""


@pytest.mark.guest("haswell-ep")
@each_command
def test_as_a_plain_user(guest, line):
    expect_to_work(guest, AS_USER, line)


@pytest.mark.guest("haswell-ep", last=True)
def test_under_lockdown(guest):
    guest.run("echo integrity >/sys/kernel/security/lockdown")
    for line in LINES:
        expect_to_work(guest, "", line)
