"""The Python module gives what the command line gives."""

import ast
import json
import mmap
import os
import sys
import threading

import pytest
from built import PYTHON_PATH, needs_cpu_events, needs_module, needs_perf
from harness import DATA, needs_data, run, run_json

pytestmark = needs_module
SIM = "sim:haswell-ep"


@pytest.fixture
def pmukit(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    monkeypatch.setenv("PMUKIT_CONFIG", "/nonexistent")
    monkeypatch.setenv("XDG_DATA_HOME", "/nonexistent")
    monkeypatch.delenv("PMUKIT_PERFMON", raising=False)
    return __import__("pmukit")


def touch(pages):
    with mmap.mmap(-1, pages * 4096, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * 4096] = 1


@pytest.mark.parametrize("call, command, table", [
    (lambda p: p.topology(machine=SIM), f"topology --machine {SIM}", "cpus"),
    (lambda p: p.encode(["r01d1", "cycles"], model="skylake"), "events encode --model skylake r01d1 cycles", "events"),
    (lambda p: p.stat(groups="BRANCH", machine=SIM, workload="mixed", cpus=[1, 2]),
     f"stat -g BRANCH --machine {SIM} --workload mixed -C 1,2", "totals"),
    (lambda p: p.sweep(thresholds=range(8, 40, 8), machine=SIM, workload="mixed", seed=3),
     f"sweep --thresholds 8..32:8 --machine {SIM} --workload mixed --seed 3", "points"),
    (lambda p: p.sweep(event="r010e", over="cmask=1..2", machine=SIM, workload="mixed"),
     f"sweep -e r010e --over cmask=1..2 --machine {SIM} --workload mixed", "points"),
    (lambda p: p.validate("instructions", machine=SIM), f"validate -e instructions --machine {SIM}", "results"),
], ids=["topology", "encode", "stat", "sweep", "over", "validate"])
def test_results_are_those_of_the_command_line(pmukit, call, command, table):
    import pandas
    result, expected = call(pmukit), run_json(*command.split())
    assert result[table] == list(result) == expected[table] != []
    assert {**json.loads(result.to_json()), "command_line": 0} == {**expected, "command_line": 0}
    assert all(result[key] == expected[key] for key in result.tables)
    assert pandas.DataFrame(result).equals(pandas.DataFrame(expected[table]))
    assert result.to_pandas().equals(pandas.DataFrame(expected[table]))


@pytest.mark.parametrize("call, command, kind, status", [
    (lambda p: p.encode("cpu/event=0xZZ/", model="skylake"), "events encode --model skylake cpu/event=0xZZ/",
     "BadInput", 2),
    (lambda p: p.count("cycles", machine=SIM, cpus=99).start(), f"stat --machine {SIM} -C 99 --workload mixed",
     "BadInput", 2),
    (lambda p: p.stat(machine=SIM, command=["true"]), f"stat --machine {SIM} -- true", "Refused", 3),
    (lambda p: p.samples("/nonexistent"), "report /nonexistent", "BadInput", 2)])
def test_errors_have_the_same_messages(pmukit, call, command, kind, status):
    with pytest.raises(getattr(pmukit, kind)) as raised:
        call(pmukit)
    assert isinstance(raised.value, pmukit.Error)
    assert f"pmukit: {raised.value}".split() == run(*command.split(), status=status).stderr.split()


def test_mistakes_in_python_are_pythons_errors(pmukit):
    for keywords in ({"cpu": 1}, {"repeat": "many"}, {"cpus": 1.5}, {"work": ["ls"]}):
        with pytest.raises(TypeError):
            pmukit.stat(**keywords)
    with pytest.raises(KeyError):
        pmukit.topology(machine=SIM)["nothing"]


@needs_perf
def test_the_context_manager_counts_its_block_and_keeps_nothing_open(pmukit):
    counter = pmukit.count(["page-faults", "task-clock"])
    descriptors = os.listdir("/proc/self/fd")
    with counter:
        touch(3000)
    touch(1000)
    assert 3000 <= counter["page-faults"] < 3100
    assert counter.result["totals"][0]["value"] == counter["page-faults"]
    assert os.listdir("/proc/self/fd") == descriptors


@needs_cpu_events
def test_named_cpus_pin_the_block_and_no_more(pmukit):
    before = os.sched_getaffinity(0)
    with pmukit.count("page-faults", cpus=1) as counter:
        assert os.sched_getaffinity(0) == {1}
        touch(1000)
    assert counter["page-faults"] >= 1000 and os.sched_getaffinity(0) == before


def test_exceptions_pass_through_blocks_and_callables(pmukit):
    with pytest.raises(ZeroDivisionError), pmukit.count("cycles", machine=SIM, cpus=1):
        1 / 0
    with pytest.raises(ZeroDivisionError):
        pmukit.sweep(lambda: 1 / 0, machine=SIM, method="rerun")


def test_a_sweep_calls_the_callable_on_this_thread(pmukit):
    threads = []
    result = pmukit.sweep(lambda: threads.append(threading.get_ident()), [8, 64], machine=SIM, repeat=2)
    assert threads == [threading.get_ident()] * 2
    assert result.simulated and not result.invalid and "SIMULATED" in repr(result)


@needs_perf
def test_regions(pmukit):
    script = "import pmukit\nwith pmukit.Region('a'), pmukit.Region('b'): b'x' * (8 << 20)"
    result = run_json("stat", "--regions", "-e", "page-faults", "--", sys.executable, "-c", script,
                      env={"PYTHONPATH": PYTHON_PATH})
    assert [(row["region"], row["calls"]) for row in result["regions"]] == [("a", 1), ("a/b", 1)]


def test_run_and_merge(pmukit, tmp_path):
    (tmp_path / "e.toml").write_text('workload = ["chase:16K", "chase:1M"]\nevents = "cycles"')
    result = pmukit.run(tmp_path / "e.toml", output=tmp_path / "e.csv", machine=SIM)
    assert len(result) == 2 and list(result) == list(pmukit.merge(tmp_path.glob("*.csv")))


def check_samples_against_report(pmukit, path):
    import pandas
    samples = pmukit.samples(path, by="dso")
    assert samples["ip"].dtype == "uint64" and samples["ip"].base is not None
    assert len(pandas.DataFrame(samples)) == len(samples["period"]) > 0
    sums = samples.to_pandas().groupby("event", observed=True)["period"].agg(["size", "sum"])
    assert {name: tuple(row) for name, row in sums.iterrows()} == {
        e["name"]: (e["samples"], e["period"]) for e in run_json("report", path)["events"] if e["samples"]}
    assert list(pmukit.report(path, by="dso")) == run_json("report", path, "--by", "dso", "--top", "0")["rows"]
    return samples


def test_samples_are_numpy_columns(pmukit, tmp_path):
    run("record", "--machine", SIM, "--load-latency", "30", "--workload", "mixed", "-o", tmp_path / "p.data")
    samples = check_samples_against_report(pmukit, tmp_path / "p.data")
    assert samples.simulated and samples["weight"].min() >= 30 and "source" in samples.labels


@needs_data
def test_samples_of_real_profiles(pmukit):
    paths = [path
             for path in (DATA / "perf-data").rglob("*") if path.is_file() and path.read_bytes()[:8] == b"PERFILE2"]
    assert paths
    for path in paths:
        check_samples_against_report(pmukit, path)


def test_the_stubs_describe_the_module(pmukit):
    stubs = ast.parse((PYTHON_PATH / "pmukit/__init__.pyi").read_text()).body
    declared = {node.name: node for node in stubs if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    assert set(declared) == {name for name in dir(pmukit) if not name.startswith("_")}
    for name, node in declared.items():
        real = getattr(pmukit, name)
        if isinstance(node, ast.ClassDef):
            methods = {method.name for method in node.body if isinstance(method, ast.FunctionDef)}
            assert {member for member in vars(real) if not member.startswith("_")} <= methods <= set(dir(real))
            continue
        keywords = {a.arg: None for a in node.args.args + node.args.kwonlyargs if f"{a.arg}: " not in real.__doc__}
        assert not keywords or "**kwargs" in real.__doc__
        if "binaries" in keywords:
            with pytest.raises(pmukit.BadInput, match="cannot read"):
                pmukit.samples("/nonexistent", **keywords)
        else:
            pmukit.topology(**{**keywords, "machine": SIM})


def test_sweeps_under_conditions_are_compared_and_drawn(pmukit, tmp_path):
    common = dict(machine="sim:haswell-ep", workload="chase:256M", thresholds=range(128, 512, 32), duration=0.3,
                  hold=["core=2GHz", "no-turbo"], msr="0x1a4[0]=1")
    idle = pmukit.sweep(**common, plot=tmp_path / "idle.gp")
    loaded = pmukit.sweep(**common, load=range(4, 12), load_rate="48G")
    assert idle["machine"]["core_hz"] == pytest.approx(2e9, rel=0.002) and idle["machine"]["msr"] == ["0x1a4[0]=1"]
    result = pmukit.compare({"idle": idle, "loaded": loaded}, plot=tmp_path / "both.gp")
    assert {row["verdict"] for row in result if row["name"] == "p90"} == {"higher"}
    assert 'title "loaded"' in (tmp_path / "both.gp").read_text() and "100 ns" in (tmp_path / "idle.gp").read_text()
    (tmp_path / "idle.json").write_text(idle.to_json())
    assert pmukit.compare([tmp_path / "idle.json", idle])["conditions"] == []


def test_an_experiment_is_drawn(pmukit, tmp_path):
    (tmp_path / "e.toml").write_text('workload = "stream:{size}"\nduration = 0.01\n[parameters]\nsize = ["8K", "1M"]')
    pmukit.run(tmp_path / "e.toml", output=tmp_path / "e.csv", machine="sim:haswell-ep", plot=tmp_path / "e.gp",
               plot_y="bytes_per_second")
    assert "bytes_per_second against size" in (tmp_path / "e.gp").read_text()


@pytest.mark.parametrize("where", [pytest.param({}, marks=needs_perf),
                                   pytest.param({"cpus": 0}, marks=needs_cpu_events)],
                         ids=["thread", "cpu"])
def test_a_counter_is_read_without_stopping(pmukit, where):
    with pmukit.count("page-faults", **where) as counter:
        touch(2000)
        first = counter["page-faults"]
        touch(3000)
        second = counter.read()["totals"][0]["value"]
        touch(1000)
    assert first >= 2000 and second >= first + 3000 and counter["page-faults"] >= second + 1000
    assert where or counter["page-faults"] < 6500
