"""A latency study from Python, and a Counter that is read while it counts."""

import mmap

import pytest
from built import PYTHON_PATH, needs_cpu_events, needs_module, needs_perf

pytestmark = needs_module


@pytest.fixture
def pmukit(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    monkeypatch.setenv("PMUKIT_CONFIG", "/nonexistent")
    return __import__("pmukit")


def touch(pages):
    with mmap.mmap(-1, pages * 4096, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * 4096] = 1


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
