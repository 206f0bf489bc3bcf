"""Fields, allocations and listings of programs whose every access is known."""

import re
import shutil

import pytest
from harness import SOURCE, run, run_json
from profiles import (BASE, DRAM, EXACT, L1, USER, compile_program, counts, instructions, load_profile, needs_sampling,
                      rows, symbols, tool)

FIELDS = """#include <sys/mman.h>
struct Point { long x, y; };
struct alignas(4096) Base { long id; };
namespace space { struct Body : Base { alignas(4096) Point at; alignas(4096) long history[1024]; }; }
struct alignas(4096) Node { long unused; Node* next; alignas(4096) space::Body* body; };
typedef struct { alignas(4096) long hits; alignas(4096) union { long whole; char bytes[8]; }; } Totals;
Totals totals[3];
template <typename T> T* fresh(int count) { return (T*)mmap(0, count * sizeof(T), 3, MAP_SHARED | MAP_ANON, -1, 0); }
#define KEPT extern "C" [[gnu::noinline]]
KEPT long walk(Node* node) {
  long sum = 0;
  for (; node; node = node->next) sum += node->body->at.y;
  return sum;
}
KEPT long scan(space::Body* bodies, int count, int step) {
  long sum = 0;
  for (space::Body* body = bodies; body != bodies + count; ++body) sum += body->id + body->history[step];
  return sum;
}
KEPT long opaque(void* memory) { return ((long*)memory)[1]; }
KEPT void count() { for (Totals& one : totals) *(volatile long*)&one.hits = *(volatile long*)&one.whole; }
int main(int step, char**) {
  Node* nodes = fresh<Node>(5);
  for (int i = 0; i < 5; ++i) nodes[i].next = i < 4 ? nodes + i + 1 : nullptr, nodes[i].body = fresh<space::Body>(1);
  madvise(nodes, 5 * sizeof(Node), MADV_DONTNEED);
  madvise(nodes, 5 * sizeof(Node), MADV_RANDOM);
  count();
  return walk(nodes) + scan(fresh<space::Body>(7), 7, step) + opaque(fresh<long>(2));
}
"""


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("fields") / "program", FIELDS)


@needs_sampling
@pytest.mark.parametrize("compiler, level", [("g++", "-O2"), ("g++", "-O0"), ("clang++", "-O2")])
def test_fields_of_real_page_faults(fields, tmp_path, compiler, level):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    tool(compiler, "-g", level, fields.with_suffix(".cpp"), "-o", tmp_path / "program")
    run("record", "-e", "page-faults:u,cpu-clock:u", "--", tmp_path / "program", cwd=tmp_path)
    path = tmp_path / "perf.data"
    got = {name: counts(path, "--by", "field", "--where", f"function={name}") for name in ("walk", "scan", "count")}
    assert got["walk"]["space::Body::at.y"] == 5
    assert got["walk"].keys() <= {"space::Body::at.y", "Node::body", "Node::next"}
    # Unoptimised code adds the offset of an array to its index, so the instruction no longer tells the member.
    assert got["scan"] == {"Base::id": 7, "[unknown]" if level == "-O0" else "space::Body::history": 7}
    assert got["count"] == {"Totals::hits": 3, "Totals::whole|bytes": 3}
    report = run_json("report", path, "--by", "field", "--where", "function=opaque")
    assert [(event["name"], event["field_unknown"]) for event in report["events"]] == [("page-faults:u", 1)]
    assert "point at an access" in run("report", path, "--by", "field", "-e", "cpu-clock", status=2).stderr


@needs_sampling
def test_the_worked_example_shows_the_handles_extra_load(tmp_path):
    source = (SOURCE / "docs/examples/smart_pointers.cpp").read_text()
    program = compile_program(tmp_path / "smart_pointers", source.replace("pass < 20", "pass < 1"))
    run("record", "-e", "page-faults:u", "--", program, cwd=tmp_path)
    got = counts(tmp_path / "perf.data", "--by", "field,function", "--where", "function=sum_*")
    assert {key.split("(")[0] for key in got} == {
        "Handle::object | sum_through_handles", "Object::value | sum_through_handles", "Object::value | sum_directly"}


@pytest.fixture
def loads(fields, tmp_path):
    [ip] = [address for address, text in instructions(fields, "walk").items() if re.match(r"add +0x1008\(", text)]
    profile = load_profile()
    profile.load(fields, BASE)
    for weight, source in [(10, L1), (200, DRAM), (300, DRAM)]:
        profile.sample(BASE + ip, address=0x7000, weight=weight, source=source, mode=USER | EXACT)
    profile.sample(BASE + symbols(fields)["walk"][0], address=0x7000, weight=90, source=L1, mode=USER | EXACT)
    profile.sample(BASE + ip, address=0x7000, weight=400, source=DRAM)
    return profile.write(tmp_path / "loads.data"), ip


def test_only_exact_samples_have_the_field_of_their_instruction(loads):
    assert counts(loads[0], "--by", "field", field="weight") == {"space::Body::at.y": 510, "[unknown]": 490}


def test_a_listing_has_the_instructions_of_objdump_with_their_loads(fields, loads):
    path, ip = loads
    listed = run_json("report", path, "--annotate", "walk")["rows"]
    theirs = instructions(fields, "walk")
    assert [int(row["key"], 16) for row in listed] == list(theirs)
    [load] = [row for row in listed if row["key"] == hex(ip)]
    assert [load[name] for name in ("samples", "share", "p50", "p99", "sources", "line_number")] == [
        4, 0.91, 200, 400, "local DRAM 75%, L1 25%", 12]
    assert load["instruction"].startswith("add ") and load["text"] == FIELDS.splitlines()[11].strip()
    table = run("report", path, "--annotate", "w*").stdout
    assert re.search(r"program.cpp:12  for \(; node.*\n(.*\n)*? *91.00% .* add ", table)
    assert "walk" in run("report", path, "--annotate", "wal", status=2).stderr


OBJECTS = """#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdlib>
#include <thread>
#include <vector>
extern "C" [[gnu::noipa]] void touch(void* object, int pages) {
  char* first = (char*)(((unsigned long)object + 4095) & -4096);
  madvise(first, pages * 4096, MADV_DONTNEED);
  for (int page = 0; page < pages; ++page) first[page * 4096] = 1;
}
int main() {
  void* first = malloc(100000);
  touch(first, 11);
  free(first);
  void* second = malloc(100000);
  touch(second, 12);
  std::vector<long> grown;
  while (grown.size() < 16384) grown.push_back(1);
  touch(grown.data(), 13);
  std::thread([] { touch(new char[70000], 14); }).join();
  char* mapped = (char*)mmap(0, 64 << 12, 3, MAP_PRIVATE | MAP_ANON, -1, 0);
  munmap(mapped, 32 << 12);
  touch(mapped + (32 << 12), 15);
  if (fork() == 0) return touch(second, 4), 0;
  wait(nullptr);
  for (int i = 0; i < 50000; ++i) touch(malloc(8), 0);
  try { touch(new char[1L << 60], 0); } catch (const std::bad_alloc&) { return first != second; }
  return 2;
}
"""


@needs_sampling
def test_each_fault_belongs_to_the_object_that_was_there(tmp_path):
    program = compile_program(tmp_path / "program", OBJECTS)
    summary = run_json("record", "--allocations", "--user-only", "--", "sh", "-c", f"{program}; exit", cwd=tmp_path,
                       env={"TMPDIR": tmp_path})
    assert summary["allocations"]["objects"] > 50000 and summary["allocations"]["cost_seconds"] > 0
    got = rows(tmp_path / "perf.data", "--by", "allocation", "--where", "function=touch")
    assert {row["key"]: (row["samples"], row["size"]) for row in got if row["size"]} == {
        "program.cpp:13": (11, 100000), "program.cpp:16": (12 + 4, 100000), "program.cpp:19": (13, 131072),
        "program.cpp:21": (14, 70000), "program.cpp:22": (15, 64 << 12)}
    # The vector doubles from one element of 8 bytes.
    assert [(row["objects"], row["bytes"]) for row in got if row["key"] == "program.cpp:19"] == [(15, 2 * 131072 - 8)]


@needs_sampling
def test_what_cannot_be_followed_is_told(tmp_path):
    program = compile_program(tmp_path / "program", "int main() {}", "-static")
    options = {"cwd": tmp_path, "env": {"TMPDIR": tmp_path}}
    assert "1 of 1 programs" in run("record", "--allocations", "--", program, **options).stderr
    assert "1 of 1 programs" in run("report", "--by", "allocation", **options).stderr
    for wrong, message in [(["-e", "cpu-clock", "--", "true"], "data addresses"),
                           (["--workload", "mixed"], "a command")]:
        assert message in run("record", "--allocations", *wrong, status=2, **options).stderr
    run("record", "-e", "page-faults", "--", "true", **options)
    assert "--allocations" in run("report", "--by", "allocation", status=2, **options).stderr
