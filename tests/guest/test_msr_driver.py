"""The real msr driver and real CPU hotplug, in a guest with no PMU.

Machine-check registers, which keep their values, stand in where a value must come back.
"""

import json
import shlex

import pytest
from guests import AS_USER
from harness import BUILD

CPUS = "/sys/devices/system/cpu"
KEEPS_VALUES = 0x402
NO_JOURNAL = "! ls /run/pmukit/*.journal"
USER_WITH_RAW_IO = f"{AS_USER} --inh-caps=+sys_rawio --ambient-caps=+sys_rawio"
KILLED = 128 + 9


def groups(rows):
    return sorted(sorted(cpu for cpu, key in rows if key == wanted) for wanted in {key for _, key in rows})


@pytest.mark.guest("no-pmu", "no-pmu-dies")
@pytest.mark.parametrize("offline", [[], [1, 4, 5]], ids=["all", "some"])
def test_cpus_are_grouped_as_the_kernel_groups_them(guest, offline):
    guest.set_online(offline, False)
    ours = guest.json("pmukit topology")["cpus"]
    listing = guest.output("lscpu -b -p=cpu,socket,core").splitlines()
    theirs = [[*map(int, line.split(","))] for line in listing if line[0] != "#"]
    dies = guest.output("cat " + " ".join(f"{CPUS}/cpu{cpu}/topology/die_cpus_list" for cpu, _, _ in theirs)).split()
    confined = guest.json(f"taskset -c 0 {AS_USER} pmukit topology")["cpus"]
    guest.set_online(offline, True)
    assert groups([(c["cpu"], c["package"]) for c in ours]) == groups([(c, s) for c, s, _ in theirs])
    assert groups([(c["cpu"], (c["package"], c["die"])) for c in ours]) == groups(
        [(cpu, die) for (cpu, _, _), die in zip(theirs, dies)])
    assert groups([(c["cpu"], (c["package"], c["core"])) for c in ours]) == groups([(c, k) for c, _, k in theirs])
    assert confined == ours


@pytest.mark.guest("no-pmu")
def test_reads_and_writes_agree_with_msr_tools(guest):
    guest.run(f"wrmsr -p 3 {KEEPS_VALUES} 0xfedcba9876543210")
    rows = guest.json(f"pmukit msr read {KEEPS_VALUES:#x}")["registers"]
    theirs = [guest.rdmsr(cpu, KEEPS_VALUES) for cpu in range(12)]
    assert [int(row["value"], 16) for row in rows] == theirs and theirs[3] == 0xFEDCBA9876543210
    assert "0xfedcba9876543210" in guest.output(f"pmukit msr write {KEEPS_VALUES:#x}=0x8000000000000001 --force -C 3")
    assert [guest.rdmsr(cpu, KEEPS_VALUES) for cpu in (3, 4)] == [0x8000000000000001, 0]
    assert "faulted" in guest.run("pmukit msr write 0xC0010117=1 --force -C 3", status=3).stderr


@pytest.mark.guest("no-pmu")
@pytest.mark.parametrize("who", ["", USER_WITH_RAW_IO], ids=["root", "user"])
def test_a_run_holds_its_register_and_kill_9_is_restored(guest, who):
    guest.run(f"wrmsr -p 2 {KEEPS_VALUES} 7; chmod 666 /dev/cpu/2/msr")
    write = f"pmukit msr write {KEEPS_VALUES:#x}=0x20 --force -C 2"
    pid = guest.start(f"{who} {write} -- sleep 600")
    guest.wait_until(f"[ $(rdmsr -p 2 {KEEPS_VALUES}) = 20 ]")
    assert f"PID {pid}" in guest.run(write, status=3).stderr
    guest.run(f"kill -9 -{pid}")
    assert guest.wait(pid) == KILLED
    guest.wait_until(f"[ $(rdmsr -p 2 {KEEPS_VALUES}) = 7 ] && {NO_JOURNAL}")


@pytest.mark.guest("no-pmu")
def test_isolation_is_undone_however_it_ends(guest):
    pinned = guest.start("sleep 3600")
    guest.run(f"""set -e; mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
        mkdir cpuset; mount -t cgroup -o cpuset none cpuset; mkdir -p cpuset/a/b; cd cpuset/a
        echo 0 | tee cpuset.mems b/cpuset.mems; echo 0-1,9-10 > cpuset.cpus; echo 9-10 > b/cpuset.cpus
        echo {pinned} > b/tasks; taskset -pc 9 {pinned}
        echo 9 > /proc/irq/4/smp_affinity_list; echo moved > /dev/ttyS0
        chmod 660 /dev/cpu/9/msr; chgrp 12 /dev/cpu/9/msr""")
    what_hotplug_destroys = f"""cd /sys/fs/cgroup/cpuset; taskset -p {pinned}
        cat {CPUS}/online /proc/{pinned}/cpuset a/cpuset.cpus a/b/cpuset.cpus
        grep . /proc/irq/*/smp_affinity_list; stat -c %a:%u:%g /dev/cpu/9/msr"""
    guest.set_online([11], False)
    before = guest.output(what_hotplug_destroys)
    for modes, online in [("single-thread", "0-8,10"), ("one-core", "0-5,8")]:
        for ending, status in [("true", 0), ("exit 5", 5), ("kill -9 $PPID", KILLED)]:
            command = shlex.quote(f"cat {CPUS}/online; {ending}")
            done = guest.run(f"pmukit isolate --isolate {modes} -C 8 -- sh -c {command}", status)
            assert done.stdout.strip() == online
            guest.wait_until(NO_JOURNAL)
            assert guest.output(what_hotplug_destroys) == before, (modes, ending, done.stderr)
    guest.set_online([11], True)
    guest.run(f"kill {pinned}")


@pytest.mark.guest("no-pmu")
def test_isolation_spares_someones_perf_event(guest):
    inner = "pmukit isolate --isolate single-thread -C 8 -- true"
    assert "has perf events" in guest.run(f"perf stat -e cpu-clock -C 9 -- {inner}", status=3).stderr


@pytest.mark.guest("no-pmu")
def test_isolation_rolls_back_if_one_cpu_refuses(guest):
    guest.run(f"echo 1 >fixed; mount --bind -o ro fixed {CPUS}/cpu10/online")
    done = guest.run("pmukit isolate --isolate one-core -C 8 -- true", status=3)
    guest.run(f"umount {CPUS}/cpu10/online")
    assert "CPU 10" in done.stderr
    assert guest.output(f"cat {CPUS}/online; {NO_JOURNAL}") == "0-11"


@pytest.mark.guest("no-pmu", last=True)
def test_each_obstacle_has_its_own_diagnosis(guest):
    """The guest reports no PMU, so a served cpuid file stands beside the real msr nodes."""
    assert "no performance counters" in guest.run("pmukit sweep -C 1 -- true", status=3).stderr
    guest.run("modprobe cuse; mkdir -p served run root/run; chmod 777 root/run; ln -s /sys /proc root")
    guest.start(f"{BUILD}/tests/serve_tree haswell-ep,cores=3 $PWD/served $PWD/run")
    guest.wait_until("[ -e served/dev ]")
    guest.run("""for cpu in $(seq 0 11); do
        mkdir -p root/dev/cpu/$cpu; ln -s /dev/cpu/$cpu/msr $PWD/served/dev/cpu/$cpu/cpuid root/dev/cpu/$cpu; done""")

    def count(status=3):
        done = guest.run("pmukit stat --root $PWD/root -C 1 -e r81d0 --duration 0.01 --format json", status)
        assert status == 4 or done.stdout == ""
        return done

    swallowed = count(status=4)
    assert json.loads(swallowed.stdout)["totals"][0]["value"] is None and "swallows writes" in swallowed.stderr
    assert "swallows writes" in guest.output("pmukit doctor --root $PWD/root --probe")
    guest.set_online([1], False)
    assert "CPU 1 is offline" in count(status=2).stderr
    guest.set_online([1], True)
    read_as_user = f"{AS_USER} pmukit msr read 0x186 -C 1"
    assert "permission denied" in guest.run(read_as_user, status=3).stderr
    guest.run("chmod 666 /dev/cpu/1/msr")
    assert "CAP_SYS_RAWIO" in guest.run(read_as_user, status=3).stderr
    guest.run("echo off > /sys/module/msr/parameters/allow_writes")
    assert "allow_writes=off" in count().stderr
    guest.run("rmmod msr")
    assert "modprobe msr" in count().stderr
    guest.run("modprobe msr; echo integrity > /sys/kernel/security/lockdown")
    assert "is in lockdown" in count().stderr
    guest.run("umount /sys/kernel/security")
    assert "is in lockdown" in count().stderr
    guest.run("! ls root/run/*/*.journal")
