"""Charts and the page: their data, their text, and that gnuplot and a browser take them."""

import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml
from urllib.parse import unquote

import pytest
from harness import SOURCE, run
from profiles import CALLCHAIN, DRAM, L1, USER_CONTEXT, Profile, compile_program, counts, load_profile, needs_sampling

needs_gnuplot = pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot is not installed")
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
SIMULATED = ("--machine", "sim:haswell-ep", "--workload", "mixed", "--duration", 0.2)
HOSTILE = "'\"`touch x`@a\\</script><script>document.title=1</script>&#x;%s^_{\\"


def two_events(path, name="misses", binary="/a.so"):
    profile = Profile({"cpu-clock": (1, 0), name: (4, 0x412E)})
    profile.map(binary, 0x1000, 0x1000)
    profile.map("/far.so", 0x7F0000000000, 0x1000)
    for ip, time, misses in [(0x1000, 60, 10), (0x1040, 30, 40), (0x7F0000000000, 10, 0)]:
        profile.sample(ip, period=time)
        profile.sample(ip + 1, event=1, period=misses)
    return profile.write(path)


def script(folder, *arguments):
    run(*arguments, "--plot", folder / "chart.gp")
    return (folder / "chart.gp").read_text()


def block(text, name="data"):
    lines = re.search(rf"\${name} << END\n(.*?)END", text, re.S)[1].splitlines()
    return [[float.fromhex(x) if x.startswith("0x") else float(x) for x in line.split()] for line in lines]


def texts(path):
    return ["".join(node.itertext()).strip() for node in xml.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_an_iceberg_has_time_up_misses_down_and_no_gaps(tmp_path):
    path = two_events(tmp_path / "two.data")
    data = block(script(tmp_path, "report", path, "--by", "bin:64", "--chart", "iceberg"))
    assert [row[1:] for row in data] == [[0, 60, -20], [64, 30, -80], [0, 10, 0]]
    assert data[2][0] - data[1][0] <= 2 * (data[1][0] - data[0][0])
    data = block(script(tmp_path, "report", path, "--chart", "interleaved", "--normalize", "max"))
    assert [row[2:] for row in data] == [[100, 25], [50, 100], [pytest.approx(100 / 6, 1e-3), 0]]


def test_each_half_of_an_iceberg_has_its_own_scale(tmp_path):
    profile = Profile({"cpu-clock": (1, 0), "faults": (1, 2)})
    for n in range(200):
        profile.sample(64 * n)
    profile.sample(0, event=1)
    text = script(tmp_path, "report", profile.write(tmp_path / "flat.data"))
    assert "'0.5' 1," in text and "'100' -1)" in text and '"cpu-clock against faults ' in text


def test_a_narrow_latency_axis_has_enough_ticks(tmp_path):
    profile = load_profile()
    for weight in (90, 100, 110):
        profile.sample(1, weight=weight, source=DRAM)
    text = script(tmp_path, "report", profile.write(tmp_path / "narrow.data"), "--chart", "latency")
    assert "set xtics (70, 80, 90, 100, 110, 120)" in text


def test_xy_states_the_share_of_its_upper_right(tmp_path):
    text = script(tmp_path, "report", two_events(tmp_path / "two.data"), "--by", "bin", "--chart", "xy")
    assert sorted(block(text)) == [[0, 10, 0], [20, 60, 1], [80, 30, 1]]
    assert "2 bins of 64 bytes with 90% of cpu-clock (time) and 100% of misses" in text


def test_loads_alone_are_set_against_their_own_misses(tmp_path):
    profile = load_profile()
    for ip, weight, source in [(0, 10, L1), (0, 10, L1), (64, 180, DRAM)]:
        profile.sample(ip, weight=weight, source=source)
    path = profile.write(tmp_path / "loads.data")
    assert [row[2:] for row in block(script(tmp_path, "report", path))] == [[10, 0], [90, -100]]
    assert "L2 misses" in script(tmp_path, "report", path, "--chart", "interleaved")
    text = script(tmp_path, "report", path, "--by", "source")
    assert [(low < latency <= high, l1 > 0, top > l1) for latency, (low, high, _, l1, top) in
            zip((10, 180), block(text))] == [(True, True, False), (True, False, True)]
    assert "L1: 66.7%" in text and "local DRAM: 33.3%" in text


@pytest.mark.parametrize("kind", ["iceberg", "xy"])
def test_thinning_loses_no_peak(tmp_path, kind):
    profile = Profile({"cpu-clock": (1, 0), "misses": (4, 1)})
    for n in range(20_000):
        profile.sample(4 * n, period=1000 if n == 12_345 else 1 + n % 7)
        profile.sample(4 * n, event=1, period=500 if n == 12_346 else 1 + n % 5)
    text = script(tmp_path, "report", profile.write(tmp_path / "wide.data"), "--by", "pc", "--chart", kind,
                  "--normalize", "max")
    data = block(text)
    assert len(data) <= 401 and sum(abs(value) == 100 for row in data for value in row[-3:]) == 2


@needs_gnuplot
@pytest.mark.parametrize("ending, magic", [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("SVG", b"<?xml")])
def test_each_format(tmp_path, ending, magic):
    run("report", two_events(tmp_path / "two.data"), "--plot", tmp_path / f"chart.{ending}")
    assert (tmp_path / f"chart.{ending}").read_bytes().startswith(magic)


@needs_gnuplot
@pytest.mark.parametrize("kind", ["iceberg", "xy"])
@pytest.mark.parametrize("name", [HOSTILE[:18], "'a''b\\", "%s %n ^_{x} &#x3c;", b"\xff\xc3 \n\x1b"])
def test_names_stay_text_in_scripts(tmp_path, kind, name):
    path = two_events(tmp_path / "two.data", name)
    run("report", path, "--chart", kind, "--plot", tmp_path / "|chart.gp", errors="replace")
    subprocess.run(["gnuplot", "./|chart.gp"], cwd=tmp_path, check=True)
    expected = "\ufffd\ufffd" if isinstance(name, bytes) else name.replace("&#", "& #")
    assert any(expected in text for text in texts(tmp_path / "|chart.svg"))
    assert len(list(tmp_path.iterdir())) == 3


@needs_gnuplot
@pytest.mark.parametrize("arguments, words", [
    (["sweep", "--thresholds", "4..1024:x4"], ["95% interval", "core cycles"]),
    (["sweep", "-e", "r010e", "--over", "cmask=1..4"], ["cmask"]),
    (["stat", "-I", 20, "-C", "0,1", "-e", "cycles,r81d0"], ["cycles", "r81d0", "cpu1", "events/s", "time (s)"]),
    (["stat", "-I", 20, "-g", "MEM"], ["memory_bandwidth", "MB/s", "UNC_M_CAS_COUNT.RD", "box of socket0"])])
def test_measurements_are_drawn_and_marked(tmp_path, arguments, words):
    run(*arguments, *SIMULATED, "--plot", tmp_path / "chart.svg")
    drawn = " ".join(texts(tmp_path / "chart.svg"))
    assert all(word in drawn for word in [*words, "simulated"])


def test_a_sweeps_script_holds_its_points(tmp_path):
    profile = load_profile()
    for weight in (5, 5, 5, 100):
        profile.sample(1, weight=weight)
    text = script(tmp_path, "sweep", "--from", profile.write(tmp_path / "loads.data"), "--thresholds", "4,8,128")
    assert [(row[0], row[2]) for row in block(text, "points")] == [(4, 100), (8, 25), (128, 0)]
    assert [row[:3] for row in block(text, "bins")] == [[3, 4, 0], [4, 8, 75], [8, 128, 25], [128, 256, 0]]


def test_refusals_come_before_the_work_and_leave_no_file(tmp_path):
    path = two_events(tmp_path / "two.data")
    for options, message in [(["--plot", "a.jpg"], ".svg"), (["--chart", "xy"], "--plot"),
                             (["--chart", "pie", "--plot", "a.gp"], "iceberg"),
                             (["--chart", "latency", "--plot", "a.gp"], "no sample has a latency"),
                             (["--chart", "xy", "-e", "misses", "--plot", "a.gp"], "two events"),
                             (["--where", "dso=none", "--plot", "a.gp"], "no samples")]:
        assert message in run("report", path, *options, cwd=tmp_path, status=2).stderr
    assert "needs -I" in run("stat", *SIMULATED, "--plot", "a.gp", cwd=tmp_path, status=2).stderr
    assert "FILE.gp" in run("report", path, "--plot", "a.svg", cwd=tmp_path, env={"PATH": "/none"}, status=3).stderr
    assert list(tmp_path.iterdir()) == [path]
    run("report", path, "--plot", "a.gp", cwd=tmp_path, env={"PATH": "/none"})


POINT_AT_THE_FIRST_BAR = """<script>
const first = document.querySelector("figure");
const area = first.querySelector("svg").getBoundingClientRect();
const [x, y] = JSON.parse(first.querySelector("script").textContent).points[0];
const zoom = area.width / 1000;
first.dispatchEvent(new MouseEvent("mousemove", {clientX: area.left + x * zoom, clientY: area.top + y * zoom}));
document.body.textContent = encodeURIComponent([document.title, document.getElementById("tip").textContent,
  document.querySelectorAll("figure svg").length, performance.getEntriesByType("resource").length].join("|"));
</script>"""


def in_browser(page, script):
    page.write_text(page.read_text() + script)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
             f"--user-data-dir={page.parent / 'browser'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    dom = subprocess.run(["chromium", *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True,
                         timeout=120, check=True).stdout
    return unquote(re.search(r"<body>(.*?)</body>", dom, re.S)[1]).split("|")


@needs_gnuplot
@needs_chromium
def test_the_page_in_a_browser(tmp_path):
    page = tmp_path / "report.html"
    run("report", two_events(tmp_path / "two.data", HOSTILE, "/<img src=x>.so"), "--html", page)
    assert not re.search(r"https?:|<img|<script>document", page.read_text())
    title, tip, charts, requests = in_browser(page, POINT_AT_THE_FIRST_BAR)
    assert (title, charts, requests) == ("two.data: pmukit report", "3", "0")
    assert tip == f"<img src=x>.so 0x0\ncpu-clock (time): 60% (60 ns)\n{HOSTILE}: 20% (10 events)"


WIDTHS_BY_EACH_MEASURE = """<script>
const widths = () => [...flame.children].map((box) => box.style.width).join();
const byLatency = widths();
measureChoice.selectedIndex = 1;
measureChoice.dispatchEvent(new Event("change"));
document.body.textContent = encodeURIComponent([byLatency, widths(), flame.children[1].title].join("|"));
</script>"""


@needs_gnuplot
@needs_chromium
def test_the_flame_graph_is_weighted_by_latency_or_by_loads(tmp_path):
    profile = load_profile()
    profile.fields |= CALLCHAIN
    for start, name, weight in [(0x1000, "/<a>.so", 300), (0x2000, "/b.so", 100)]:
        profile.map(name, start, 0x1000)
        profile.sample(start, weight=weight, source=DRAM, chain=[USER_CONTEXT, start])
    run("report", profile.write(tmp_path / "loads.data"), "--html", tmp_path / "page.html")
    assert in_browser(tmp_path / "page.html", WIDTHS_BY_EACH_MEASURE) == [
        "100%,75%,25%", "100%,50%,50%", "[unknown]\n<a>.so\n50.0% (1 events)"]


@needs_gnuplot
def test_pages_of_a_simulation_and_of_nothing(tmp_path):
    run("record", *SIMULATED, "--load-latency", 3, cwd=tmp_path)
    run("report", "perf.data", "--html", "page.html", cwd=tmp_path)
    page = (tmp_path / "page.html").read_text()
    assert page.count("simulated, not measured") == page.count("<figure>") == 4
    assert all(text in page for text in ("--load-latency 3", "<h3>pmukit_chase</h3>", "local DRAM", "By cacheline"))
    assert "    mov rax, [rax]" in page
    run("report", Profile().write(tmp_path / "none.data"), "--html", "page.html", cwd=tmp_path)
    assert "There are no samples" in (tmp_path / "page.html").read_text()


@needs_sampling
def test_the_worked_example_shows_what_the_manual_says(tmp_path):
    source = (SOURCE / "docs/examples/smart_pointers.cpp").read_text()
    program = compile_program(tmp_path / "smart_pointers", source.replace("pass < 20", "pass < 2"))
    run("record", "-e", "cpu-clock:u,page-faults:u", "--", program, cwd=tmp_path)
    faults = counts(tmp_path / "perf.data", "-e", "page-faults", "--by", "inline", "--where", "function=sum_*")
    handles, objects, direct = (sum(n for name, n in faults.items() if name.startswith(prefix))
                                for prefix in ("HandlePointer::operator->", "sum_through_handles", "sum_directly"))
    assert direct > 0 and handles == pytest.approx(direct, rel=0.2) and objects == pytest.approx(direct, rel=0.2)
