"""Things that share a name stay apart in every output, and two builds of one thing join."""

import re
import shutil

import pytest
from harness import run, run_json
from profiles import BASE, Profile, compile_program, counts, needs_sampling, profile_of, rows, samples, symbols, tool

WORK = "volatile int {0}_sink;\nstatic __attribute__((noinline)) void work(void) {{ {0}_sink++; }}\n" \
       "void from_{0}(void) {{ work(); }}\n"


def build_twins(folder, *flags):
    for part in "ab":
        (folder / part).mkdir(parents=True)
        (folder / part / "util.c").write_text(WORK.format(part))
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    tool("gcc", "-O1", *flags, "main.c", "a/util.c", "b/util.c", "-o", "program", cwd=folder)
    first, second = sorted(int(at, 16) for at in re.findall(r"^(\w+) t work$", tool("nm", folder / "program"), re.M))
    return profile_of(folder / "program", [first, second, second])


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return build_twins(tmp_path_factory.mktemp("twins"), "-g")


@pytest.mark.parametrize("key, first, second", [
    ("function", "work (a/util.c)", "work (b/util.c)"), ("inline", "work (a/util.c)", "work (b/util.c)"),
    ("line", "a/util.c:2", "b/util.c:2"), ("file", "a/util.c", "b/util.c")])
def test_namesakes_of_one_binary(twins, key, first, second):
    assert counts(twins, "--by", key) == {first: 1, second: 2}
    assert [sample[key] for sample in samples(twins, "--by", key)] == [first, second, second]
    assert sum(counts(twins, "--where", f"{key}={second}").values()) == 2
    assert first in run("report", twins, "--by", key).stdout


def test_namesakes_without_debug_information(tmp_path):
    assert counts(build_twins(tmp_path)) == {"work (util.c#1)": 1, "work (util.c#2)": 2}


def test_a_chart_names_both_functions_of_one_bin(twins, tmp_path):
    run("report", twins, "--by", "bin:4096", "--plot", tmp_path / "chart.gp")
    script = (tmp_path / "chart.gp").read_text()
    assert '"work (a/util.c)"' in script and '"work (b/util.c)"' in script
    assert re.findall(r"^\S+ 0x1000 (\S+)$", script, re.M) == ["33.333", "66.667"]


def test_namesakes_in_libraries_that_share_a_name(tmp_path):
    profile = Profile()
    for number, folder in enumerate("ab", 1):
        (tmp_path / folder).mkdir()
        library = compile_program(tmp_path / folder / "x.so", f"int work(void) {{ return {number}; }}", "-shared")
        profile.load(library, BASE * number // 2)
        profile.sample(BASE * number // 2 + symbols(library)["work"][0])
    path = profile.write(tmp_path / "two.data")
    assert [(row["key"], row["dso"]) for row in rows(path)] == [("work", "a/x.so"), ("work", "b/x.so")]
    assert [sample["function"] for sample in samples(path, "--by", "function")] == ["work (a/x.so)", "work (b/x.so)"]


def test_long_names_differ_in_a_table_and_match_as_printed(tmp_path):
    long = "a_type_whose_name_is_long_enough_that_no_table_has_room_for_all_of_it"
    source = f"""template <int> struct {long} {{}};
        template <typename> [[gnu::noinline]] void one() {{ asm(""); }}
        template <typename> [[gnu::noinline]] void two() {{ asm(""); }}
        int main() {{ one<{long}<1>>(); two<{long}<1>>(); two<{long}<2>>(); }}"""
    binary = compile_program(tmp_path / "program", source, "-O0")
    path = profile_of(binary, [start for name, (start, _) in symbols(binary).items() if long in name])
    printed = re.findall(r"(void .*\)) +program$", run("report", path).stdout, re.M)
    assert len(set(printed)) == 3 and "void one<>()" in printed
    assert [sum(counts(path, "--where", f"function={name}").values()) for name in printed] == [1, 1, 1]


def test_a_sample_has_the_name_that_its_task_had_then(tmp_path):
    profile = Profile()
    profile.comm("bash", time=1, execs=True)
    profile.fork(2, 1, time=5)
    profile.comm("sleep", time=10, execs=True)
    for time, pid in [(2, 1), (9, 1), (11, 1), (11, 2)]:
        profile.sample(1, time, pid)
    path = profile.write(tmp_path / "exec.data")
    assert counts(path, "--by", "process") == counts(path, "--by", "thread") == {"1:bash": 2, "1:sleep": 1, "2:bash": 1}
    assert counts(path, "--by", "command") == {"bash": 3, "sleep": 1}
    assert counts(path, "--by", "command", "--where", "process=1") == {"bash": 2, "sleep": 1}


def test_two_builds_in_two_trees_join_by_name(twins, tmp_path):
    later = build_twins(tmp_path, "-g", "-O0")
    for key, name in [("function", "work (b/util.c)"), ("line", "b/util.c:2")]:
        assert [row["difference"] for row in rows(twins, later, "--by", key) if row["key"] == name] == [None, 0]


def test_differences_include_what_has_gone(tmp_path):
    for name, periods in [("before", {"/a": 70, "/b": 20, "/gone": 10}), ("after", {"/a": 75, "/b": 50})]:
        profile = Profile()
        for number, (library, period) in enumerate(periods.items(), 1):
            profile.map(library, number << 12, 4096)
            profile.sample(number << 12, period=period)
        profile.write(tmp_path / name)
    got = rows(tmp_path / "before", tmp_path / "after", "--by", "dso", "--sort", "difference")
    assert [(row["key"], row["difference"], row["share_difference"]) for row in got if "after" in row["event"]] == [
        ("b", 30, pytest.approx(0.2)), ("gone", -10, pytest.approx(-0.1)), ("a", 5, pytest.approx(-0.1))]
    assert "two profiles" in run("report", tmp_path / "after", "--sort", "difference", status=2).stderr


TOUCH = """char pages[64][4096];
extern "C" [[gnu::noinline]] void NAME() { for (auto& page : pages) *(volatile char*)page = 1; }
int main() { NAME(); }"""


def record_build(folder, name, env, *flags):
    program = compile_program(folder / "program", TOUCH.replace("NAME", name), *flags)
    run("record", "-e", "page-faults:u", "-o", folder / f"{name}.data", "--", program, env=env)
    return folder / f"{name}.data"


def functions(path, env):
    return {row["key"] for row in run_json("report", path, env=env)["rows"]}


@needs_sampling
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_recording_keeps_its_names_after_the_next_build(tmp_path, flags):
    env = {"XDG_CACHE_HOME": tmp_path / "cache", "PMUKIT_CACHE_SIZE": "64M"}
    old, new = (record_build(tmp_path, name, env, *flags) for name in ("old", "newer"))
    assert "old" in functions(old, env) and "newer" in functions(new, env)
    shutil.rmtree(tmp_path / "cache")
    assert not {"old", "newer"} & functions(old, env) and "changed since" in run("report", old, env=env).stderr


@needs_sampling
def test_the_cache_stays_within_its_size_and_drops_the_oldest(tmp_path):
    program = compile_program(tmp_path / "program", TOUCH.replace("NAME", "first"), "-static")
    most = program.stat().st_size * 5 // 2
    env = {"XDG_CACHE_HOME": tmp_path / "cache", "PMUKIT_CACHE_SIZE": most}
    profiles = {name: record_build(tmp_path, name, env, "-static") for name in ("first", "second", "third")}
    program.unlink()
    assert [name in functions(path, env) for name, path in profiles.items()] == [False, True, True]
    assert sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*") if file.is_file()) <= most


def test_the_cache_of_perf_is_read(tmp_path):
    program = compile_program(tmp_path / "program", TOUCH.replace("NAME", "kept"))
    path = profile_of(program, [symbols(program)["kept"][0]])
    identity = re.search(r"Build ID: (\w+)", tool("readelf", "-n", program))[1]
    folder = tmp_path / ".build-id" / identity[:2] / identity[2:]
    folder.mkdir(parents=True)
    program.rename(folder / "elf")
    assert functions(path, {"PERF_BUILDID_DIR": tmp_path}) == {"kept"}
