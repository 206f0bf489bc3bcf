"""Names, lines and loops of real programs, against nm, addr2line and objdump."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import run
from profiles import BASE, Profile, compile_program, counts, instructions, profile_of, rows, samples, symbols, tool

SOURCE = """extern "C" int puts(const char*);
long table[4096];
long seed = 7;
namespace space {
struct Cell { long* value; long get() const { return *value * 3; } };
inline long twice(const Cell& cell) { return cell.get() ^ cell.value[1]; }
[[gnu::noinline]] long nest(const Cell* cells, int rows, int columns) {
  long sum = 0;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) sum += twice(cells[row * 64 + column]);
    sum = sum * 31 / (row + 1);
  }
  return sum;
}
}
int main(int count, char** words) { space::Cell cell{table}; puts(*words); return space::nest(&cell, count, seed); }
"""
NEST = "space::nest(space::Cell const*, int, int)"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("symbols") / "program", SOURCE)


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-gdwarf-4", "-gz"], ["-Wl,--compress-debug-sections=zstd"],
                                   ["-gsplit-dwarf"]])
def test_lines_and_inlining_are_those_of_addr2line(tmp_path, flags):
    binary = compile_program(tmp_path / "program", SOURCE, *flags)
    # addr2line cannot follow inlining into .dwo files, but the code is the same without them.
    oracle = tmp_path / "whole"
    tool("g++", binary.with_suffix(".cpp"), "-o", oracle, "-O2", "-g", *set(flags) & {"-no-pie", "-gdwarf-4"})
    addresses = list(instructions(binary, NEST))
    got = samples(profile_of(binary, addresses, 0 if "-no-pie" in flags else BASE),
                  "--by", "function,inline,line,call-line,pc")
    for address, sample in zip(addresses, got, strict=True):
        frames = re.findall(r"(.*)\n.*/(\S+)", tool("addr2line", "-Cfie", oracle, hex(address)))
        assert (sample["inline"], sample["line"], sample["call-line"]) == (*frames[0], frames[-1][1])
        assert (sample["function"], sample["pc"]) == (NEST, hex(address))
    assert "space::Cell::get() const" in {sample["inline"] for sample in got}


def test_loops_are_the_backward_branches_of_objdump(program):
    code = instructions(program, NEST)
    ends = dict(zip(code, list(code)[1:]))
    jumps = [(int(found[1], 16), ends[address]) for address, text in code.items()
             if (found := re.match(r"j(?!mp)\w+ +([0-9a-f]+)", text)) and int(found[1], 16) < address]
    inner = min(jumps, key=lambda loop: loop[1] - loop[0])
    start = min(code)
    got = rows(profile_of(program, code), "--by", "loop")
    [row] = [r for r in got if r["key"].startswith(f"{NEST}+{inner[0] - start:#x}..{inner[1] - start:#x}")]
    assert (row["samples"], row["line_number"]) == (sum(inner[0] <= address < inner[1] for address in code), 10)
    assert {r["line_number"] or 0 for r in got} == {0, 9, 10}


def test_a_loop_that_ends_in_inlined_code_has_the_line_of_its_own_function(tmp_path):
    source = """inline bool more(volatile long* cell) {
      return *cell != 0;
    }
    extern "C" [[gnu::noinline]] void drain(volatile long* cell) {
      while (more(cell)) *cell = *cell - 1;
    }
    int main() {}"""
    binary = compile_program(tmp_path / "program", source.replace(
        "return *cell != 0;", 'asm goto("cmpq $0, %0; jne %l1" :: "m"(*cell) :: yes); return false; yes: return true;'))
    got = rows(profile_of(binary, instructions(binary, "drain")), "--by", "loop")
    assert {row["line_number"] for row in got if "0x" in row["key"]} == {5}


def test_split_debug_information_that_is_gone_is_named(tmp_path):
    binary = compile_program(tmp_path / "program", SOURCE, "-gsplit-dwarf")
    profile = profile_of(binary, instructions(binary, NEST))
    lines = counts(profile, "--by", "line")
    [part] = tmp_path.glob("*.dwo")
    part.unlink()
    assert counts(profile, "--by", "line") == lines
    assert counts(profile, "--by", "inline").keys() == {f"{NEST} (inlining unknown)"}
    assert part.name in run("report", profile, "--by", "inline").stderr


def test_rust_is_demangled(tmp_path):
    # From the documentation of rustc's two schemes.
    names = {"_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_ZN36_$LT$T$u20$as$u20$core..any..Any$GT$7type_id17h0123456789abcdefE": "<T as core::any::Any>::type_id",
             "_RNvCs15kBYyAo9fc_7mycrate7example": "mycrate::example"}
    source = "".join(f'void f{n}() asm("{name}"); void f{n}() {{ asm("nop"); }}\n' for n, name in enumerate(names))
    binary = compile_program(tmp_path / "program", source + "int main() {}", "-O0")
    addresses = re.findall(r"^(\w+) T _[ZR]N", tool("nm", binary), re.M)
    assert counts(profile_of(binary, [int(address, 16) for address in addresses])).keys() == set(names.values())


def test_bins_and_stubs(program):
    start = symbols(program)[NEST][0]
    assert counts(profile_of(program, [start, start + 1, start + 64]), "--by", "bin:64") == {
        hex(start & -64): 2, hex(start + 64 & -64): 1}
    stub = re.search(r"([0-9a-f]+) <puts@plt>:", tool("objdump", "-d", program))[1]
    assert counts(profile_of(program, [int(stub, 16)])) == {"puts@plt": 1}


def test_data_symbols(program):
    table, seed = (BASE + symbols(program)[name][0] for name in ("table", "seed"))
    profile = Profile()
    profile.load(program, BASE)
    profile.map("[heap]", BASE + (1 << 30), 4096, data=True)
    for address in (table, table + 8 * 4095, seed, BASE + (1 << 30), 0x1234):
        profile.sample(0, address=address)
    assert counts(profile.write(program.with_name("data.data")), "--by", "symbol") == {
        "table": 2, "seed": 1, "[heap]": 1, "[unknown]": 1}


@pytest.fixture
def recorded(program, tmp_path):
    copy = tmp_path / "program"
    shutil.copy(program, copy)
    return copy, profile_of(copy, [symbols(copy)[NEST][0]])


def test_a_separate_debug_file(recorded):
    binary, profile = recorded
    debug = binary.with_suffix(".debug")
    tool("objcopy", "--only-keep-debug", binary, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", binary)
    assert counts(profile, "--by", "function,line").keys() <= {f"{NEST} | program.cpp:{n}" for n in (7, 8, 9)}
    debug.unlink()
    assert counts(profile) == {"[unknown]": 1}
    assert "no debug information" in run("report", profile, "--by", "line").stderr


def test_a_rebuilt_binary_is_reported_not_misread(recorded, tmp_path):
    binary, profile = recorded
    (tmp_path / "kept").mkdir()
    binary.rename(tmp_path / "kept/program")
    assert "not found" in run("report", profile).stderr
    compile_program(binary, SOURCE.replace("nest", "other"))
    done = run("report", profile)
    assert "build ID differs" in done.stderr and "other" not in done.stdout and "[unknown]" in done.stdout
    assert counts(profile, "--binaries", tmp_path / "kept") == {NEST: 1}


def test_a_binary_without_a_build_id_that_is_newer_than_its_profile(tmp_path):
    binary = compile_program(tmp_path / "program", SOURCE, "-Wl,--build-id=none", "-no-pie")
    profile = Profile()
    profile.map(binary, 0x400000, 0x10000)
    profile.sample(symbols(binary)[NEST][0])
    path = profile.write(tmp_path / "old.data")
    assert counts(path) == {NEST: 1}
    os.utime(path, (0, binary.stat().st_mtime - 10))
    assert counts(path) == {"[unknown]": 1} and "changed since" in run("report", path).stderr


def test_a_pipe_named_as_a_binary_is_not_opened(tmp_path):
    tool("mkfifo", tmp_path / "pipe")
    profile = Profile()
    profile.map(tmp_path / "pipe", 0, 4096)
    profile.sample(16)
    assert "not found" in run("report", profile.write(tmp_path / "pipe.data"), timeout=20).stderr


def test_functions_of_a_jit_compiler():
    jit_map = Path(f"/tmp/perf-{os.getpid()}.map")
    profile = Profile()
    profile.map("//anon", 0x5000, 4096, pid=os.getpid())
    for ip in (0x5010, 0x5020):
        profile.sample(ip, pid=os.getpid())
    try:
        jit_map.write_bytes(b"0x5000 20 JS:*hot loop.js:3\r\nnonsense\n")
        assert counts(profile.write(jit_map.with_suffix(".data"))) == {"JS:*hot loop.js:3": 1, "[unknown]": 1}
    finally:
        jit_map.unlink()
        jit_map.with_suffix(".data").unlink(missing_ok=True)


def test_kernel_functions_after_the_kernel_has_moved(tmp_path):
    table = {name: int(address, 16) for address, _, name, *_ in
             map(str.split, Path("/proc/kallsyms").read_text().splitlines())}
    if not table.get("_text"):
        pytest.skip("the kernel hides its addresses")
    moved = 0x200000
    profile = Profile()
    profile.map("[kernel.kallsyms]_text", table["_text"] + moved, 1 << 26, table["_text"] + moved, mode=1)
    profile.sample(table["vfs_read"] + moved + 4, mode=1)
    assert counts(profile.write(tmp_path / "kernel.data"), "--by", "function,dso") == {
        "vfs_read | [kernel.kallsyms]": 1}
