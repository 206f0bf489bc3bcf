"""Checks that run as root inside the emulated guest, against the real msr driver and real CPU hotplug.

inside.py BUILD CHECK... prints a JSON object: for each check, null or why it failed. The guest has no PMU, so
machine-check registers, which keep their values, stand in where a value must come back.
"""

import json
import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

CPUS = Path("/sys/devices/system/cpu")
KEEPS_VALUES = "0x402"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout.strip()


def pmukit(*arguments, status=0, prefix=()):
    done = subprocess.run([*prefix, PMUKIT, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, f"{arguments}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def no_journal():
    return not list(Path("/run/pmukit").glob("*.journal"))


def set_online(cpu, online):
    (CPUS / f"cpu{cpu}/online").write_text(str(online))


def check_topology():
    """Our packages, dies and cores group the CPUs as the kernel's do, also with CPUs offline."""

    def groups(rows):
        return sorted(sorted(cpu for cpu, key in rows if key == wanted) for wanted in {key for _, key in rows})

    for offline in ([], [1, 4, 5]):
        for cpu in offline:
            set_online(cpu, 0)
        ours = json.loads(pmukit("topology", "--format", "json").stdout)["cpus"]
        theirs = [
            [*map(int, line.split(","))] for line in shell("lscpu -b -p=cpu,socket,core").splitlines() if line[0] != "#"
        ]
        dies = [(cpu, (CPUS / f"cpu{cpu}/topology/die_cpus_list").read_text()) for cpu, _, _ in theirs]
        assert groups([(c["cpu"], c["package"]) for c in ours]) == groups([(c, s) for c, s, _ in theirs])
        assert groups([(c["cpu"], (c["package"], c["die"])) for c in ours]) == groups(dies)
        assert groups([(c["cpu"], (c["package"], c["core"])) for c in ours]) == groups([(c, k) for c, _, k in theirs])
        confined = pmukit("topology", "--format", "json", prefix=["taskset", "-c", "0", *NOBODY])
        assert json.loads(confined.stdout)["cpus"] == ours
        for cpu in offline:
            set_online(cpu, 1)


def check_reads_and_writes_agree_with_msr_tools():
    shell(f"wrmsr -p 3 {KEEPS_VALUES} 0xfedcba9876543210")
    rows = json.loads(pmukit("msr", "read", KEEPS_VALUES, "--format", "json").stdout)["registers"]
    theirs = [int(shell(f"rdmsr -p {cpu} {KEEPS_VALUES}"), 16) for cpu in range(12)]
    assert [int(row["value"], 16) for row in rows] == theirs and theirs[3] == 0xFEDCBA9876543210
    assert (
        "0xfedcba9876543210" in pmukit("msr", "write", f"{KEEPS_VALUES}=0x8000000000000001", "--force", "-C", 3).stdout
    )
    assert shell(f"rdmsr -p 3 {KEEPS_VALUES}; rdmsr -p 2 {KEEPS_VALUES}").split() == ["8000000000000001", "0"]
    assert "faulted" in pmukit("msr", "write", "0xC0010117=1", "--force", "-C", 3, status=3).stderr


def check_kill_9_is_restored():
    shell(f"wrmsr -p 1 {KEEPS_VALUES} 7")
    process = subprocess.Popen(
        [PMUKIT, "msr", "write", f"{KEEPS_VALUES}=0x20", "--force", "-C", "1", "--", "sleep", "600"],
        start_new_session=True,
    )
    eventually(lambda: shell(f"rdmsr -p 1 {KEEPS_VALUES}") == "20")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    eventually(no_journal)
    assert shell(f"rdmsr -p 1 {KEEPS_VALUES}") == "7"


def check_a_user_without_root_gets_locks_and_a_journal():
    shell(f"wrmsr -p 2 {KEEPS_VALUES} 7; chmod 666 /dev/cpu/2/msr")
    user = [*NOBODY, "--inh-caps=+sys_rawio", "--ambient-caps=+sys_rawio"]
    write = ["msr", "write", f"{KEEPS_VALUES}=0x20", "--force", "-C", "2"]
    process = subprocess.Popen([*user, PMUKIT, *write, "--", "sleep", "600"], start_new_session=True, cwd="/")
    eventually(lambda: shell(f"rdmsr -p 2 {KEEPS_VALUES}") == "20")
    assert f"PID {process.pid}" in pmukit(*write, status=3).stderr
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    eventually(lambda: shell(f"rdmsr -p 2 {KEEPS_VALUES}") == "7")


def machine_state(pinned):
    """What hotplug destroys."""
    return {
        "online": (CPUS / "online").read_text(),
        "task": os.sched_getaffinity(pinned),
        "cpuset": shell(f"cd /sys/fs/cgroup/cpuset; cat /proc/{pinned}/cpuset a/cpuset.cpus a/b/cpuset.cpus"),
        "interrupts": shell("grep . /proc/irq/*/smp_affinity_list"),
        "node": shell("stat -c %a:%u:%g /dev/cpu/9/msr"),
    }


def check_isolation_is_undone_however_it_ends():
    pinned = subprocess.Popen(["sleep", "600"]).pid
    shell(
        f"""mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
              mkdir cpuset; mount -t cgroup -o cpuset none cpuset; mkdir -p cpuset/a/b; cd cpuset/a
              echo 0 | tee cpuset.mems b/cpuset.mems; echo 0-1,9-10 > cpuset.cpus; echo 9-10 > b/cpuset.cpus
              echo {pinned} > b/tasks; taskset -pc 9 {pinned}
              echo 9 > /proc/irq/4/smp_affinity_list; echo moved > /dev/ttyS0
              chmod 660 /dev/cpu/9/msr; chgrp 12 /dev/cpu/9/msr"""
    )
    set_online(11, 0)
    before = machine_state(pinned)
    for modes, online in [("single-thread", "0-8,10"), ("one-core", "0-5,8")]:
        for ending, status in [("true", 0), ("exit 5", 5), ("kill -9 $PPID", -signal.SIGKILL)]:
            done = pmukit(
                "isolate", "--isolate", modes, "-C", 8, "--", "sh", "-c", f"cat {CPUS}/online; {ending}", status=status
            )
            assert done.stdout.strip() == online, done.stdout
            eventually(no_journal)
            assert machine_state(pinned) == before, (modes, ending, machine_state(pinned), before, done.stderr)
    set_online(11, 1)


def check_isolation_spares_someones_perf_event():
    inner = f"{PMUKIT} isolate --isolate single-thread -C 8 -- true"
    assert "has perf events" in pmukit("stat", "-e", "cpu-clock", "-C", 9, "--", "sh", "-c", inner, status=3).stderr


def check_isolation_rolls_back_if_one_cpu_refuses():
    shell(f"echo 1 > /tmp/fixed; mount --bind -o ro /tmp/fixed {CPUS}/cpu10/online")
    assert "CPU 10" in pmukit("isolate", "--isolate", "one-core", "-C", 8, "--", "true", status=3).stderr
    shell(f"umount {CPUS}/cpu10/online")
    assert (CPUS / "online").read_text() == "0-11\n" and no_journal()


def check_each_obstacle_has_its_own_diagnosis():
    """The guest reports no PMU, so a served cpuid file stands beside the real msr nodes. Lockdown is last: it stays."""
    assert "no performance counters" in pmukit("sweep", "-C", 1, "--", "true", status=3).stderr
    shell("modprobe cuse; mkdir -p /tmp/served /tmp/run /tmp/root/run; chmod 777 /tmp/root/run")
    shell("ln -s /sys /proc /tmp/root")
    subprocess.Popen([BUILD / "tests/serve_tree", "haswell-ep,cores=3", "/tmp/served", "/tmp/run"])
    eventually(lambda: os.path.exists("/tmp/served/dev"))
    for cpu in range(12):
        nodes = f"dev/cpu/{cpu}"
        shell(f"mkdir -p /tmp/root/{nodes}; ln -s /{nodes}/msr /tmp/served/{nodes}/cpuid /tmp/root/{nodes}")

    def count(status=3):
        done = pmukit(
            "stat", "--root", "/tmp/root", "-C", 1, "-e", "r81d0", "--duration", 0.01, "--format", "json", status=status
        )
        assert status == 4 or done.stdout == ""
        return done

    swallowed = count(status=4)
    assert json.loads(swallowed.stdout)["totals"][0]["value"] is None and "swallows writes" in swallowed.stderr
    assert "swallows writes" in pmukit("doctor", "--root", "/tmp/root", "--probe").stdout
    set_online(1, 0)
    assert "CPU 1 is offline" in count(status=2).stderr
    set_online(1, 1)
    assert "permission denied" in pmukit("msr", "read", "0x186", "-C", 1, status=3, prefix=NOBODY).stderr
    shell("chmod 666 /dev/cpu/1/msr")
    assert "CAP_SYS_RAWIO" in pmukit("msr", "read", "0x186", "-C", 1, status=3, prefix=NOBODY).stderr
    shell("echo off > /sys/module/msr/parameters/allow_writes")
    assert "allow_writes=off" in count().stderr
    shell("rmmod msr")
    assert "modprobe msr" in count().stderr
    shell("modprobe msr; mount -t securityfs none /sys/kernel/security")
    shell("echo integrity > /sys/kernel/security/lockdown")
    assert "is in lockdown" in count().stderr
    shell("umount /sys/kernel/security")
    assert "is in lockdown" in count().stderr
    assert not list(Path("/tmp/root/run").glob("*/*.journal"))


if __name__ == "__main__":
    if not os.path.exists("/.guest"):
        sys.exit("these checks change kernel settings, and run only inside the guest")
    BUILD = Path(sys.argv[1])
    PMUKIT = shell(f"install -m 755 {BUILD}/pmukit /dev/shm/ && echo /dev/shm/pmukit")
    failures = {}
    for name in sys.argv[2:]:
        try:
            failures[name] = globals()[name]()
        except Exception as error:
            failures[name] = traceback.format_exc() + str(getattr(error, "stderr", ""))
    print(json.dumps(failures))
