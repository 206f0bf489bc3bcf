"""Recording and reading profiles from Python gives what the command line gives."""

import shutil

import pytest
from built import PYTHON_PATH, needs_module
from harness import environment, run, run_json
from profiles import compile_program, needs_sampling

pytestmark = needs_module
SOURCE = """struct Page { alignas(4096) char first; };
extern "C" [[gnu::noipa]] void touch(Page* pages) { for (int i = 1; i < 41; ++i) pages[i].first = 1; }
int main() { touch(new Page[41]); asm(""); }"""


@pytest.fixture
def pmukit(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PYTHON_PATH)
    for name, value in environment(TMPDIR=tmp_path).items():
        monkeypatch.setenv(name, value)
    return __import__("pmukit")


@needs_sampling
def test_callers_objects_and_instructions(pmukit, tmp_path):
    path = tmp_path / "app.data"
    recorded = pmukit.record(command=[compile_program(tmp_path / "app", SOURCE)], output=path, user_only=True,
                             call_graph="dwarf", allocations=True)
    assert [event["name"] for event in recorded] == ["page-faults"]
    [row] = pmukit.report(path, by="caller,allocation,field", where="function=touch")
    assert (row["key"], row["samples"]) == ("main | app.cpp:3 | Page::first", 40)
    assert list(pmukit.report(path, inclusive=True)) == run_json("report", path, "--inclusive", "--top", 0)["rows"]
    assert list(pmukit.annotate(path, "touch")) == run_json("report", path, "--annotate", "touch")["rows"]
    chosen = ("--where", "function=touch", "--format", "folded")
    assert pmukit.folded(path, where="function=touch") == run("report", path, *chosen).stdout
    samples = pmukit.samples(path, by="stack", where=["caller=main", "function=touch"])
    assert [samples.labels["stack"][value][-11:] for value in samples["stack"]] == [";main;touch"] * 40


def test_filters_and_tables_for_a_notebook(pmukit, tmp_path):
    path = tmp_path / "<sim>.data"
    pmukit.record(machine="sim:haswell-ep", load_latency=3, workload="mixed", duration=0.1, output=path)
    slow = pmukit.report(path, by="source", min_latency=100)
    assert list(slow) == run_json("report", path, "--by", "source", "--min-latency", 100)["rows"] != []
    assert len(pmukit.samples(path, min_latency=100)["weight"]) == sum(row["samples"] for row in slow)
    html = slow._repr_html_()
    assert "<td>local DRAM</td>" in html and "simulated" in html and "&lt;sim&gt;.data" in html
    with pytest.raises(TypeError, match="wher"):
        pmukit.report(path, wher="dso=a")
    if shutil.which("gnuplot"):
        assert "<h3>pmukit_chase</h3>" in pmukit.page(path)
