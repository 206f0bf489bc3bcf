"""Boots the emulated machines of tests/guest, and runs commands in them. The tests themselves stay on the host."""

import json
import re
import shlex
import socket
import subprocess
import time
from pathlib import Path

from harness import BUILD, DATA, PMUKIT, SOURCE

TOOLS = SOURCE / "tests/guest"
REGISTER_TABLE = SOURCE / "tests/conformance/uncore-registers.csv"
LIBRARIES = [path.resolve() for pattern in ("libpmukit.so", "python/pmukit/*.so") for path in BUILD.glob(pattern)]
PATIENCE = 600  # Seconds. Only a guest that hangs takes that long, however busy the host is.


def with_pmu(model, sockets, cores, threads):
    return ["--pmu", model, "--smp", f"sockets={sockets},cores={cores},threads={threads}", "--numa",
            "--boxes", REGISTER_TABLE]


# Siblings are adjacent: on haswell-ep CPUs 0 and 1 share a core. On alderlake CPUs 2 and 3 are E cores.
MACHINES = {
    "westmere-ep": with_pmu("westmere-ep", sockets=1, cores=2, threads=2),
    "haswell-ep": with_pmu("haswell-ep", sockets=1, cores=2, threads=2),
    "skylake-sp": with_pmu("skylake-sp", sockets=2, cores=2, threads=1),
    "icelake-sp": with_pmu("icelake-sp", sockets=1, cores=2, threads=1),
    "sapphirerapids": with_pmu("sapphirerapids", sockets=1, cores=2, threads=1),
    "graniterapids": with_pmu("graniterapids", sockets=1, cores=2, threads=1),
    "alderlake": with_pmu("alderlake", sockets=1, cores=4, threads=1),
    "no-pmu": ["--smp", "sockets=2,cores=3,threads=2"],
    "no-pmu-dies": ["--smp", "sockets=2,dies=2,cores=3,threads=1"],
}
MODELS = [name for name, options in MACHINES.items() if "--pmu" in options]

WITH_LISTS = f"PMUKIT_PERFMON={shlex.quote(str(DATA))}/perfmon"  # Before a command, in a test marked needs_data.
AS_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
BOUNDARY = b"\n--- end of the output ---\n"


def stage(folder):
    """Prepares what guests run: `spin`, and copies of the build in which CPUID shows the emulated PMU."""
    subprocess.run(["cc", "-O1", "-g", TOOLS / "spin.c", "-o", folder / "spin"], check=True)
    for original in [PMUKIT, *LIBRARIES]:
        subprocess.run([TOOLS / "pmu_guest.py", "trap-cpuid", original, folder / original.name], check=True)


def pci_register(function, offset):
    """The address that Guest.writes() gives to a register of a PCI function such as 0000:7e:12.1, on whichever bus."""
    device, number = function.split(":")[-1].split(".")
    return 1 << 28 | (int(device, 16) << 3 | int(number)) << 12 | offset


def perf_counts(text):
    """From the output of `perf stat -x,`."""
    return [int(count) for count in re.findall(r"^(?:CPU\d+,)?(\d+),", text, re.M)]


class Guest:
    """A running machine. Commands are shell text, run as root in a folder that is new for each test."""

    def __init__(self, name, staged):
        self.name = name
        self.staged = staged
        self.log = staged / f"{name}.log"
        self.address = staged / f"{name}.socket"
        self.address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, self.log.open("w") as log:
            listener.bind(str(self.address))
            listener.listen()
            self.process = subprocess.Popen(
                [TOOLS / "guest", *MACHINES[name], "--mem", "768", "--timeout", "7200", "--socket", self.address,
                 "--", "sh", "-c", "echo; exec sh"], stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/")
            self.channel = self.accept(listener)
        self.channel.settimeout(PATIENCE)
        self.receive(rb"\n")
        self.furnish(staged)
        self.as_booted = self.state()

    def accept(self, listener):
        listener.settimeout(0.2)
        while self.process.poll() is None:
            try:
                return listener.accept()[0]
            except TimeoutError:
                pass
        raise RuntimeError(f"the guest did not start:\n{self.log.read_text()}")

    def furnish(self, staged):
        copies = [PMUKIT, *LIBRARIES] if self.name in MODELS else []
        binds = [f"mount --bind {shlex.join([str(staged / path.name), str(path)])}" for path in copies]
        self.channel.sendall(b"/.guest/busybox mount -t tmpfs none /run\n")
        self.channel.sendall(b"printf %s '" + BOUNDARY + b"' >/run/boundary\n")
        self.exchange("export PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin")
        # Busybox runs its own commands without loading anything, which counts in an emulator.
        self.run("/.guest/busybox sh -ec " + shlex.quote(f"""
            mkdir -m 1777 /run/lock /run/test
            mount -t tracefs none /sys/kernel/tracing; mount -t securityfs none /sys/kernel/security
            {"; ".join(binds)}
            mount -t tmpfs none /usr/local/bin; cd /usr/local/bin; touch pmukit spin
            mount --bind {shlex.quote(str(PMUKIT))} pmukit; mount --bind {staged}/spin spin
            echo 2 >/proc/sys/kernel/perf_event_paranoid  # Linux's default. Debian's forbids users everything."""))

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.channel.close()

    def receive(self, ending):
        data = b""
        while not re.search(ending + rb"\Z", data[-100:]):
            try:
                more = self.channel.recv(1 << 20)
            except TimeoutError:
                self.close()
                raise
            if not more:
                self.process.wait()
                raise RuntimeError(f"the guest died:\n{self.log.read_text()}")
            data += more
        return data

    def exchange(self, script):
        """Runs text in the guest's lasting shell. Returns its status, output and errors."""
        reply = "status=$?; /.guest/busybox cat /run/out /run/boundary /run/err /run/boundary; echo $status"
        self.channel.sendall(f"{{ {script}\n}} </dev/null >/run/out 2>/run/err; {reply}\n".encode())
        output, errors, status = self.receive(re.escape(BOUNDARY) + rb"\d+\n").split(BOUNDARY)
        return int(status), output, errors

    def run(self, script, status=0):
        """Runs shell text, and checks the status of its last command unless `status` is None."""
        code, output, errors = self.exchange(f"(eval {shlex.quote(script)})")
        done = subprocess.CompletedProcess(script, code, *(data.decode(errors="replace") for data in (output, errors)))
        assert status is None or code == status, f"{script}: exit {code}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        return done

    def output(self, script):
        return self.run(script).stdout.strip()

    def json(self, command, status=0):
        """Runs a command line of pmukit's with --format json."""
        options, separator, subject = command.partition(" -- ")
        return json.loads(self.run(f"{options} --format json{separator}{subject}", status).stdout)

    def perf_stat(self, arguments):
        """The counts of Debian's perf, scaled as it scales them."""
        return perf_counts(self.output(f"perf stat -x, -o perf.csv {arguments} >&2; cat perf.csv"))

    def start(self, command):
        """Starts a command in a session of its own, and returns its PID. Its output goes to the file PID.out."""
        script = shlex.quote(f"exec >$$.out 2>&1; exec {command}")
        return int(self.exchange(f"setsid env --default-signal sh -c {script} & echo $!")[1])

    def wait(self, pid):
        """The exit status of what start() started."""
        return self.exchange(f"wait {pid}")[0]

    def wait_until(self, condition):
        """Waits until this shell text succeeds."""
        deadline = time.monotonic() + PATIENCE / 4
        while self.run(condition, status=None).returncode != 0:
            assert time.monotonic() < deadline, f"it did not happen in time: {condition}"
            time.sleep(0.05)

    def install(self, *programs):
        """Puts programs of the host's on the guest's PATH."""
        self.run(shlex.join(["install", "-m", "755", *map(str, programs), "/usr/local/bin"]))

    def write(self, name, text):
        self.run(f"printf %s {shlex.quote(text)} >{name}")

    def read_json(self, name):
        return json.loads(self.output(f"cat {name}"))

    def fetch(self, name, folder):
        """Copies a file of the guest's into a folder of the host's."""
        status, data, errors = self.exchange(f"cat {name}")
        assert status == 0, errors
        copy = folder / Path(name).name
        copy.write_bytes(data)
        return copy

    def set_online(self, cpus, online):
        for cpu in cpus:
            self.run(f"echo {online:d} >/sys/devices/system/cpu/cpu{cpu}/online")

    def rdmsr(self, cpu, address):
        return int(self.output(f"rdmsr -p {cpu} {address:#x}"), 16)

    def writes(self, script, status=0):
        """Runs shell text. Returns its result, and each write to a register meanwhile as (CPU, address, value).

        PCI registers have the addresses of pci_register(). MMIO writes are not seen.
        """
        event = "/sys/kernel/tracing/events/msr/write_msr"
        self.run(f"echo >/sys/kernel/tracing/trace; echo 'msr < 0x6e0 || (msr > 0x6e0 && msr < 0x800) || "
                 f"(msr > 0x8ff && msr < 0xc0000000)' >{event}/filter; echo 1 >{event}/enable")
        try:
            done = self.run(script, status)
        finally:
            trace = self.output(f"echo 0 >{event}/enable; cat /sys/kernel/tracing/trace")
        pci_bus = 0xFF << 20
        found = re.findall(r"\[(\d+)\].* write_msr: (\w+), value (\w+)", trace)
        return done, [(int(cpu), int(address, 16) & ~pci_bus, int(value, 16)) for cpu, address, value in found]

    def state(self):
        """What each test must leave as it was."""
        return self.run("""
            /.guest/busybox cat /sys/devices/system/cpu/online /sys/kernel/security/lockdown \\
              /proc/sys/kernel/nmi_watchdog /proc/sys/kernel/perf_event_paranoid
            echo /run/pmukit/*.journal /dev/cpu/0/*""").stdout

    def enter_new_folder(self):
        self.exchange("cd $(/.guest/busybox mktemp -d -p /run/test); /.guest/busybox chmod 777 .")
