"""Writes and reads perf.data files for tests, apart from the product's own code, and asks perf about them."""

import csv
import io
import re
import shutil
import struct
import subprocess
import sys

import pytest
from harness import SOURCE, environment, run, run_json

IP, TID, TIME, ADDR, CPU, PERIOD, WEIGHT, DATA_SRC, IDENTIFIER = (1 << n for n in (0, 1, 2, 3, 7, 8, 14, 15, 16))
CALLCHAIN = 1 << 5
USER, KERNEL, EXACT = 2, 1, 1 << 14
USER_CONTEXT, KERNEL_CONTEXT = 2**64 - 512, 2**64 - 128
L1, L3, DRAM, HITM = 2 | 0x0A << 5, 2 | 0x42 << 5, 2 | 0x82 << 5, 0x10 << 19
STORE = 4 | 0x0A << 5

needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")


def can_sample():
    """Whether the kernel lets this user sample a process; asked of the kernel, not of pmukit."""
    probe = ("import ctypes, struct, sys; attr = struct.pack('IIQ24xQ16x', 1, 64, 0, 0x61);"
             "sys.exit(ctypes.CDLL(None).syscall(298, attr, 0, -1, -1, 0) < 0)")
    return subprocess.run([sys.executable, "-c", probe]).returncode == 0


needs_sampling = pytest.mark.skipif(not can_sample(), reason="perf_event_open is not allowed here")


def perf(*arguments, check=True, **options):
    """perf, kept from debuginfod servers and from the user's build-ID cache."""
    env = environment(DEBUGINFOD_URLS="", PERF_CONFIG="/dev/null", HOME="/nonexistent")
    return subprocess.run(["perf", *map(str, arguments)], capture_output=True, check=check, env=env, **options).stdout


def perf_counts(path, key, *options):
    """Samples by one of perf report's keys, over all events."""
    text = perf("report", "-f", "-i", path, "--stdio", "-q", "--no-children", "-g", "none", "-t", "\x01",
                "-F", f"sample,{key}", "--sort", key, "--no-group", *options).decode()
    counts = {}
    for samples, name in re.findall(r"^ *(\d+) *\x01 *(?:\[.\] )?(.*?) *$", text, re.M):
        counts[name] = counts.get(name, 0) + int(samples)
    return counts


def rows(*arguments):
    return run_json("report", *arguments, "--top", 0)["rows"]


def counts(*arguments, field="samples"):
    sums = {}
    for row in rows(*arguments):
        sums[row["key"]] = sums.get(row["key"], 0) + row[field]
    return sums


def samples(*arguments):
    return list(csv.DictReader(io.StringIO(run("report", *arguments, "--samples").stdout)))


def compile_program(output, source, *flags):
    language = "c" if output.suffix == ".so" else "c++"
    path = output.with_suffix(".c" if language == "c" else ".cpp")
    path.write_text(source)
    subprocess.run(["g++", "-x", language, path, "-o", output, "-O2", "-g", "-pthread", *flags], check=True)
    return output


def tool(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, **options).stdout


def instructions(binary, name):
    """The text of each instruction of a function by its address, as objdump has it."""
    start, size = symbols(binary)[name]
    listing = tool("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}", f"--stop-address={start + size}",
                   binary)
    return {int(address, 16): text for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", listing, re.M)}


def folded(*arguments):
    lines = run("report", *arguments, "--format", "folded").stdout.splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def symbols(binary):
    """Address and size by name, as nm has them."""
    listing = subprocess.run(["nm", "-CS", "--defined-only", binary], capture_output=True, text=True, check=True).stdout
    return {name: (int(start, 16), int(size, 16)) for start, size, name in
            re.findall(r"^(\w{16}) (\w{16}) \w (.*)$", listing, re.M)}


def build_id(binary):
    notes = subprocess.run(["readelf", "-n", binary], capture_output=True, text=True, check=True).stdout
    return bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])


def make_mem_profile(binary, output, *options):
    return subprocess.run([sys.executable, SOURCE / "tests/bench/make-mem-profile", binary, "-o", output,
                           *map(str, options)], capture_output=True, text=True, check=True).stdout


def padded(text):
    raw = text if isinstance(text, bytes) else str(text).encode()
    return raw + bytes(8 - len(raw) % 8)


class Profile:
    """A profile built record by record. Events are given as name=(type, config)."""

    def __init__(self, events=None, fields=IP | TID | TIME | ADDR | CPU | PERIOD, threshold=0):
        self.events = events or {"cpu-clock": (1, 0)}
        self.fields = fields | IDENTIFIER
        self.threshold = threshold
        self.records = []

    def add(self, kind, misc, body, pid=1, time=0):
        body += struct.pack("<IIQQQ", pid, pid, time, 0, 1)
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def map(self, name, start, length, offset=0, pid=1, time=0, identity=b"", data=False, mode=2):
        body = struct.pack("<IIQQQB3x20sII", pid, pid, start, length, offset, len(identity), identity, 5, 2)
        self.add(10, mode | bool(identity) << 14 | data << 13, body + padded(name), pid, time)

    def load(self, binary, base, **options):
        """Maps the code of a program or library as the loader would."""
        headers = subprocess.run(["readelf", "-lW", binary], capture_output=True, text=True, check=True).stdout
        found = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
        offset, address, size = (int(number, 16) for number in found.groups())
        self.map(binary, base + address, size, offset, identity=build_id(binary), **options)

    def comm(self, name, pid=1, time=0, execs=False):
        self.add(3, execs << 13, struct.pack("<II", pid, pid) + padded(name), pid, time)

    def fork(self, child, parent, time):
        self.add(7, 0, struct.pack("<IIIIQ", child, parent, child, parent, time), child, time)

    def sample(self, ip, time=1, pid=1, tid=None, event=0, address=0, cpu=0, period=1, weight=0, source=0, mode=2,
               chain=()):
        values = ((IDENTIFIER, event + 1), (IP, ip), (TID, pid | (tid or pid) << 32), (TIME, time), (ADDR, address),
                  (CPU, cpu), (PERIOD, period), *((CALLCHAIN, word) for word in (len(chain), *chain)),
                  (WEIGHT, weight), (DATA_SRC, source))
        words = [value for field, value in values if self.fields & field]
        self.records.append(struct.pack(f"<IHH{len(words)}Q", 9, mode, 8 + 8 * len(words), *words))

    def write(self, path):
        count = len(self.events)
        attrs = [struct.pack("<IIQQQQQ8xQ64x", kind, 128, config, 1, self.fields, 4, 1 << 18, self.threshold)
                 for kind, config in self.events.values()]
        ids = struct.pack(f"<{count}Q", *range(1, count + 1))
        table = b"".join(attr + struct.pack("<QQ", 104 + 8 * i, 8) for i, attr in enumerate(attrs))
        names = struct.pack("<II", count, 128) + b"".join(
            attr + struct.pack("<II", 1, len(padded(name))) + padded(name) + struct.pack("<Q", i + 1)
            for i, (attr, name) in enumerate(zip(attrs, self.events)))
        data = b"".join(self.records) + struct.pack("<IHH", 68, 0, 8)
        start = 104 + len(ids) + len(table)
        layout = (104, 144, 104 + len(ids), len(table), start, len(data))
        head = b"PERFILE2" + struct.pack("<6Q16xQ24x", *layout, 1 << 12)
        path.write_bytes(head + ids + table + data + struct.pack("<QQ", start + len(data) + 16, len(names)) + names)
        return path


BASE = 0x555500000000


def profile_of(binary, addresses, base=BASE):
    """A sample at each of these addresses of objdump's."""
    profile = Profile()
    profile.load(binary, base)
    for time, address in enumerate(addresses):
        profile.sample(base + address, time + 1)
    return profile.write(binary.with_suffix(".data"))


def load_profile(threshold=3, **events):
    fields = IP | TID | TIME | ADDR | CPU | PERIOD | WEIGHT | DATA_SRC
    return Profile({"loads": (4, 0x1CD), **events}, fields, threshold)
