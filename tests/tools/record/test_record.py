"""Recording: software events through the real kernel, and PEBS on the simulator."""

import os
import re
import resource
import signal
import subprocess

import pytest
from harness import DATA, PMUKIT, environment, needs_data, run, run_json, wait_until
from profiles import compile_program, counts, needs_perf, needs_sampling, perf, perf_counts, rows, samples

PROGRAM = """#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define SPIN(name) [[gnu::noipa]] void* name(void*) { \\
  for (clock_t end = clock() + 30000; clock() < end;) for (volatile int i = 0; i < 99999; i = i + 1) {} return 0; }
extern "C" {
SPIN(in_main) SPIN(in_thread) SPIN(in_child)
[[gnu::noipa]] void touch(char* pages) { for (int i = 0; i < 300; ++i) pages[4096 * i] = 1; }
}
int main(int count, char** words) {
  pthread_t thread;
  if (count == 1) {
    pthread_create(&thread, 0, [](void*) -> void* { for (;;) in_thread(0); }, 0);
    puts("running"), fflush(stdout);
    for (;;) in_main(0);
  }
  in_main(0);
  pthread_create(&thread, 0, in_thread, 0), pthread_join(thread, 0);
  if (fork() == 0) return in_child(0) != 0;
  wait(0);
  touch((char*)mmap(0, 300 * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (int i = 1; i < count; ++i) {
    void* library = dlopen(words[i], RTLD_NOW);
    ((void (*)())dlsym(library, "enter"))();
    dlclose(library);
  }
  return 7;
}
"""
LIBRARY = "__attribute__((noipa)) void NAME(void) { for (volatile int i = 0; i < 40000000; ++i) {} }" \
          "void enter(void) { NAME(); }"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("record") / "program", PROGRAM)


@pytest.fixture(scope="module")
def command(program):
    return [program, *(compile_program(program.with_name(f"{name}.so"), LIBRARY.replace("NAME", f"in_{name}"),
                                       "-shared", "-fPIC") for name in ("one", "two"))]


@pytest.fixture(scope="module")
def recording(command):
    path = command[0].with_suffix(".data")
    return path, run_json("record", "-e", "cpu-clock,page-faults", "-o", path, "--", *command, status=7)


@needs_sampling
def test_threads_children_and_dlopen_are_followed(recording):
    path, summary = recording
    time = counts(path, "-e", "cpu-clock")
    assert all(time[f"in_{place}"] > 5 for place in ("main", "thread", "child", "one", "two"))
    assert counts(path, "-e", "page-faults")["touch"] == 300
    assert len(counts(path, "-e", "page-faults", "--where", "function=touch", "--by", "page")) == 300
    assert [e["samples"] for e in summary["events"]] == [e["samples"] for e in run_json("report", path)["events"]]
    assert (summary["lost"], summary["exit_status"]) == (0, 7)


@needs_sampling
@needs_perf
def test_perf_agrees_about_our_file(recording):
    ours, theirs = counts(recording[0]), perf_counts(recording[0], "sym")
    assert sum(ours.values()) == sum(theirs.values())
    assert all(ours[name] == theirs[name] for name in ours if name.startswith("in_") or name == "touch")
    assert counts(recording[0], "--by", "dso")["one.so"] == perf_counts(recording[0], "dso")["one.so"]


@needs_sampling
@needs_perf
@pytest.mark.parametrize("options", [["-z", "-g"], ["-e", "{cpu-clock,page-faults}:S", "-i"], ["-o", "-"]])
def test_we_agree_about_the_files_of_perf(command, tmp_path, options):
    path = tmp_path / "perf.data"
    piped = perf("record", "-N", "--no-bpf-event", *([] if "-e" in options else ["-e", "cpu-clock"]),
                 *([] if "-o" in options else ["-o", path]), *options,
                 "--", *command, check=False)
    if "-o" in options:
        path.write_bytes(piped)
    ours, theirs = counts(path), perf_counts(path, "sym")
    assert ours["in_one"] > 5 and all(ours[name] == theirs[name] for name in ours if name.startswith("in_"))


@needs_sampling
def test_attaching_takes_in_threads_that_run_already(program, tmp_path):
    with subprocess.Popen([program], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            run("record", "-e", "cpu-clock", "-p", process.pid, "--duration", 0.3, "-o", tmp_path / "p.data")
            assert process.poll() is None
        finally:
            process.kill()
    got = counts(tmp_path / "p.data")
    assert got["in_main"] > 0 and got["in_thread"] > 0
    assert f"no running process {process.pid}" in run("record", "-p", process.pid, cwd=tmp_path, status=2).stderr


@needs_sampling
def test_attaching_ends_with_the_process(tmp_path):
    with subprocess.Popen(["sleep", "1"]) as process:
        assert run_json("record", "-e", "cpu-clock", "-p", process.pid, cwd=tmp_path)["exit_status"] == 0


@needs_sampling
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_recording_can_be_read(program, tmp_path, ending):
    path = tmp_path / "p.data"
    with subprocess.Popen([PMUKIT, "record", "-e", "cpu-clock", "-o", path, "--", program], env=environment(),
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            wait_until(lambda: path.exists() and path.stat().st_size > 20_000)
            process.send_signal(ending)
            assert process.wait(20) in (130, -signal.SIGKILL)
        finally:
            if ending == signal.SIGKILL or process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    report = run_json("report", path)
    assert report["rows"][0]["key"] in ("in_main", "in_thread")
    assert report["files"][0]["truncated"] == (ending == signal.SIGKILL)


@needs_sampling
def test_a_run_that_fails_destroys_nothing(tmp_path):
    path = tmp_path / "perf.data"
    path.write_text("precious")
    run("record", "--", "/nonexistent", cwd=tmp_path, status=2)
    run("record", "-e", "no-such-event", "--", "true", cwd=tmp_path, status=2)
    run("record", "--machine", "sim:haswell-ep", "--", "true", cwd=tmp_path, status=3)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    assert "kept as" in run("record", "-e", "cpu-clock", "--", "false", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "perf.data.old").read_text() == "precious" and path.read_bytes().startswith(b"PERFILE2")


def simulate(folder, *options, machine="haswell-ep", workload="mixed", **keywords):
    summary = run_json("record", "--machine", f"sim:{machine}", "--workload", workload, "--duration", 0.1, *options,
                       cwd=folder, **keywords)
    return folder / "perf.data", summary


def test_a_full_disk_leaves_a_whole_file(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    path, summary = simulate(tmp_path, "--load-latency", 3, status=3, preexec_fn=limit_files)
    report = run_json("report", path)
    assert 150 < report["events"][0]["samples"] == summary["events"][0]["samples"]
    assert not report["files"][0]["truncated"] and "cannot write" in summary["notes"][-1]


@pytest.mark.parametrize("machine", ["westmere-ep", "haswell-ep", "skylake-sp", "icelake-sp", "sapphirerapids",
                                     "graniterapids", "alderlake"])
def test_simulated_loads_reach_the_report_in_every_format(tmp_path, machine):
    path, _ = simulate(tmp_path, "--load-latency", 8, machine=machine)
    got = {row["source"]: row for row in rows(path, "--by", "source,function,node")}
    assert set(got) == {"L2", "L3", "local DRAM"} and 8 < got["L2"]["mean"] < got["L3"]["mean"] < 100
    assert 150 < got["local DRAM"]["mean"] < 500
    assert {(row["function"], row["node"]) for row in got.values()} == {("pmukit_chase", "0")}


def test_a_simulated_file_stays_marked(tmp_path):
    path, summary = simulate(tmp_path, "--load-latency", 30, "-e", "instructions,cpu-clock", "-C", "0,12")
    assert summary["simulated"] and [event["precise"] for event in summary["events"]] == [2, 0, 0]
    assert {(s["cpu"], s["node"]) for s in samples(path, "-e", "mem-loads*")} == {("0", "0"), ("12", "1")}
    assert samples(path)[0]["simulated"] == "true" and run_json("sweep", "--from", path)["simulated"]
    path.write_bytes(path.read_bytes()[:5000])
    assert "SIMULATED" in run("report", path).stdout


@needs_perf
def test_perf_reads_simulated_loads(tmp_path):
    path, _ = simulate(tmp_path, "--load-latency", 3, machine="sapphirerapids")
    theirs = perf_counts(path, "mem", "--mem-mode")
    ours = counts(path, "--by", "source")
    # perf 6.1 says "Local RAM hit", and 6.12 "RAM hit".
    assert {name.removeprefix("Local ").split()[0]: n for name, n in theirs.items()} == {
        name.replace("local DRAM", "RAM"): n for name, n in ours.items()}
    assert b"SIMULATED" in perf("report", "-i", path, "--header-only")


def test_every_sample_is_written_or_counted_as_lost(tmp_path):
    options = ("-e", "cpu-clock", "-c", 10_000)
    whole = simulate(tmp_path, *options)[1]
    path, tight = simulate(tmp_path, *options, "--buffer", "4K")
    assert whole["lost"] == 0 < tight["lost"] == run_json("report", path)["files"][0]["lost"]
    assert tight["events"][0]["samples"] + tight["lost"] == pytest.approx(whole["events"][0]["samples"], abs=10)
    assert simulate(tmp_path, "-e", "instructions", "-c", 10)[1]["throttled"] > 0


def test_without_root_less_is_recorded_and_that_is_said(tmp_path):
    _, summary = simulate(tmp_path, "--load-latency", 30, machine="haswell-ep,root=off")
    assert summary["events"][0]["name"].endswith(":u") and "PHYS_ADDR" not in summary["events"][0]["attributes"]
    assert "physical addresses" in summary["notes"][0]


def test_a_recording_can_be_isolated(tmp_path):
    path, _ = simulate(tmp_path, "--load-latency", 30, "--isolate", "one-core", "-C", 12)
    assert set(counts(path, "--by", "cpu,function")) == {"12 | pmukit_chase"}


def test_events_that_share_counters_say_so(tmp_path):
    _, summary = simulate(tmp_path, "-e", "r81d0,r01d1,r02d1,r04d1,r08d1,r00c4")
    # With SMT, Linux gives these six events only two of the four counters.
    assert "had a counter for 33% of the time" in summary["notes"][0]


def attributes(machine, *options):
    """Those of each event, by its name, as a dry run prints them."""
    text = run("record", "--machine", f"sim:{machine}", "--dry-run", *options, "--", "./app").stdout
    return {name: dict(term.partition("=")[::2] for term in terms.split())
            for name, terms in re.findall(r"^W perf .*# (\S+) open (.*)$", text, re.M)}


@pytest.mark.parametrize("machine, loads, stores, weight, stores_have_latency", [
    ("ivybridge-ep", "0x1cd", "0x2cd", "WEIGHT", False), ("haswell-ep", "0x1cd", "0x82d0", "WEIGHT", False),
    ("icelake-sp", "0x1cd", "0x82d0", "WEIGHT", False), ("sapphirerapids", "0x1cd", "0x2cd", "WEIGHT_STRUCT", True),
    ("graniterapids", "0x1cd", "0x2cd", "WEIGHT_STRUCT", True)])
def test_attributes_of_each_generation(machine, loads, stores, weight, stores_have_latency):
    events = attributes(machine, "--load-latency", 30)
    load, store = events["mem-loads:ldlat=30"], attributes(machine, "--stores")["mem-stores"]
    assert (load["config"], load["config1"], load["precise_ip"]) == (loads, "0x1e", "2")
    assert {"IP", "TID", "CPU", "TIME", "ADDR", "PHYS_ADDR", "DATA_SRC", weight} <= set(load["sample_type"].split("|"))
    assert (store["config"], "WEIGHT" in store["sample_type"]) == (stores, stores_have_latency)
    assert load.get("leader") == ("mem-loads-aux" if machine == "sapphirerapids" else None)


def test_each_type_of_core_gets_its_own_event():
    events = attributes("alderlake", "--load-latency", 5)
    got = {name: (event["type"], event["config"]) for name, event in events.items()}
    assert got == {"mem-loads-aux": ("4", "0x8203"), "cpu_core/mem-loads:ldlat=5/": ("4", "0x1cd"),
                   "cpu_atom/mem-loads:ldlat=5/": ("10", "0x5d0"), "dummy": ("1", "0x9")}


@needs_data
@needs_perf
@pytest.mark.parametrize("name, machine, options", [
    ("perf.data.weight_struct", "skylake-sp", ["--load-latency", 64, "-c", 10009]),
    ("perf.data.mem-loads-4.4", "ivybridge-ep", ["--load-latency", 3])])
def test_attributes_are_those_inside_real_recordings(name, machine, options):
    line = perf("evlist", "-f", "-v", "-i", DATA / "perf-data" / name).decode().splitlines()[0]
    real = dict(re.findall(r"(\w+)(?: })?: ([\w|]+)", line.split(": ", 1)[1]))
    [ours] = attributes(machine, *options).values()
    assert all(ours[field] == real[field] for field in ("type", "config", "config1", "precise_ip"))
    assert ours.get("sample_period", ours.get("sample_freq")) == real["sample_freq"]
    # Before Golden Cove both kinds of weight hold the same one number.
    assert set(real["sample_type"].replace("_STRUCT", "").split("|")) - {"ID"} <= set(ours["sample_type"].split("|"))


def test_events_are_precise_only_where_they_can_be():
    assert [e["precise_ip"] for e in attributes("haswell-ep", "-e", "r01d1,r412e,r01d1:c1").values()] == ["2", "0", "0"]
    assert [e["precise_ip"] for e in attributes("icelake-sp", "-e", "r412e,cycles:ppp").values()] == ["2", "3"]


@pytest.mark.parametrize("machine, options, status, message", [
    ("haswell-ep", ["--load-latency", 30, "-e", "r01d1"], 2, "second recording"),
    ("haswell-ep", ["--load-latency", 30, "--stores"], 2, "second recording"),
    ("haswell-ep", ["--load-latency", 30, "-e", "cycles:pp"], 2, "must run alone"),
    ("haswell-ep", ["--load-latency", 2], 2, "65535"), ("haswell-ep", ["--load-latency", 3, "-c", 5], 2, "at least 32"),
    ("nehalem-ep", ["--stores"], 3, "cannot sample stores"), ("haswell-ep", ["-F", 9, "-c", 9], 2, "not both"),
    ("haswell-ep", ["--buffer", "5K"], 2, "power of two"), ("haswell-ep", ["--access", "msr"], 2, "only through perf"),
    ("haswell-ep", ["-o", "/nonexistent/x"], 2, "cannot write"), ("haswell-ep,root=off", ["-C", 1], 3, "paranoid")])
def test_refusals(tmp_path, machine, options, status, message):
    done = run("record", "--machine", f"sim:{machine}", "--workload", "mixed", *options, cwd=tmp_path, status=status)
    assert message in done.stderr and not list(tmp_path.iterdir())


@needs_perf
def test_uncore_counts_become_an_event_that_perf_reads_too(tmp_path):
    path = tmp_path / "app.data"
    lines = 1 << 24
    options = ["--machine", "sim:haswell-ep", "--isolate", "one-core", "--workload", f"stream:{64 * lines}"]
    counts = run_json("record", *options, "--uncore", "UNC_M_CAS_COUNT.RD", "-o", path)["uncore"][0]
    assert counts["attributed"] + counts["unattributed"] == pytest.approx(lines, rel=1e-3)
    events = {event["name"]: event["period"] for event in run_json("report", path)["events"]}
    assert events["UNC_M_CAS_COUNT.RD"] == counts["attributed"] > 0.99 * lines
    done = subprocess.run(["perf", "script", "-i", path, "-F", "event,period"], capture_output=True, text=True)
    periods = [int(line.split()[0]) for line in done.stdout.splitlines() if "UNC_M_CAS_COUNT.RD" in line]
    assert sum(periods) == counts["attributed"] and "out of order" not in done.stderr


def test_sandy_bridge_ep_records_load_latency_with_its_remedy(tmp_path):
    options = ["--machine", "sim:sandybridge-ep", "--load-latency", 30, "--workload", "chase:64M"]
    run("record", *options, "-o", tmp_path / "app.data", "--trace", tmp_path / "trace")
    trace = (tmp_path / "trace").read_text().splitlines()
    writes = [line.split()[3:5] for line in trace if line.startswith("W msr 0 ")]
    assert writes == [["0x39c", "0x1"], ["0x39c", "0x0"]]


def test_the_terms_and_groups_that_perfs_users_type():
    dry = ("record", "--machine", "sim:sapphirerapids", "-C", 0, "--dry-run", "-e")
    text = run(*dry, "cpu/event=0xd1,umask=0x20,period=1000,call-graph=fp/pp").stdout
    assert "sample_period=1000 " in text and "CALLCHAIN" in text
    text = run(*dry, "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/}:P").stdout
    assert text.count("config=0x8203 ") == text.count("config=0x1cd config1=0x1e ") == 1
    assert "leader=mem-loads-aux" in text
