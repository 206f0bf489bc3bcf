"""`pmukit run`, as a user drives it."""

import csv
import itertools
import json
import os
import pty
import signal
import subprocess

import pytest
from built import needs_perf
from harness import PMUKIT, environment, run, run_json, wait_until

SIMULATED = """machine = "sim:haswell-ep"
workload = "chase:{size}"
events = "cycles,instructions"
cpus = [1, 2]
repeats = 2
duration = 0.2
[parameters]
size = ["16K", "8M"]
"""
LOGGING = """command = ["sh", "-c", "echo $0 $THREADS >> log; test ! -e hold-$0 || exec sleep 60", "{n}"]
events = "page-faults"
repeats = 2
[parameters]
n = [1, 2, 3]
[environment]
THREADS = "t{n}"
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="e.toml"):
    with open(name, "w", newline="") as file:
        file.write(text)
    return name


def read(name="e.csv"):
    with open(name, newline="") as file:
        return file.read()


def rows(name="e.csv"):
    return list(csv.DictReader(read(name).splitlines(keepends=True)))


def test_the_whole_matrix_is_one_tidy_table():
    text = SIMULATED.replace("cpus =",
                             'thresholds = [8, 128]\ngroups = "BRANCH"\nisolate = ["none", "single-thread"]\ncpus =')
    run("run", write(text))
    table = rows()
    cells = {(r["size"], r["measured"], r["cpus"], r["isolate"], r["repeat"]) for r in table}
    assert cells == set(itertools.product(["16K", "8M"], ["cycles,instructions", "BRANCH", "8,128"], "12",
                                          ["none", "single-thread"], "12"))
    assert {r["run"] for r in table} == {str(n + 1) for n in range(len(cells))}
    assert {r["simulated"] for r in table} == {"true"}
    for row in (r for r in table if r["threshold"] == "8"):
        assert float(row["share"]) == pytest.approx(1 if row["size"] == "8M" else 0, abs=0.1)


def test_a_cell_gives_what_stat_gives():
    result = run_json("run", write(SIMULATED))
    alone = run_json("stat", "--machine", "sim:haswell-ep", "--workload", "chase:8M", "-C", "1", "--duration", "0.2")
    summary = next(r for r in result["summary"] if (r["size"], r["cpus"], r["event"]) == ("8M", 1, "instructions"))
    assert summary["n"] == 2 and summary["mean"] == pytest.approx(alone["totals"][1]["value"], rel=0.02)
    assert len(result["results"]) == len(rows()) == 16


def test_the_order_is_random_and_follows_the_seed():
    write(SIMULATED.replace("repeats = 2", "repeats = 5"))
    order = [[r["cell"] for r in run_json("run", "e.toml", "--dry-run", "--seed", seed)["runs"]] for seed in (1, 1, 2)]
    assert order[0] == order[1] != order[2]
    assert len({tuple(order[0][i:i + 4]) for i in range(0, 20, 4)}) > 1
    assert os.listdir() == ["e.toml"]


@needs_perf
def test_warm_up_runs_and_is_not_recorded():
    run("run", write("warmup = 2\n" + LOGGING))
    assert sorted(read("log").splitlines()) == [f"{n} t{n}" for n in (1, 2, 3) for _ in range(4)]
    assert len(rows()) == 6


@needs_perf
def test_parameters_stay_one_word_and_multiply_only_the_cells_that_use_them():
    values = ["a b; touch x", "$(touch x)", '=1,"2"\n']
    run("run", write(f"""commands = ["sh -c 'printf %s/ \\"$1\\" >> log' - {{text}}", "true"]
events = "page-faults"
parameters.text = {json.dumps(values)}"""))
    assert sorted(read("log").split("/")[:-1]) == sorted(values) and not os.path.exists("x")
    assert sorted(r["text"] for r in rows()) == sorted(["", *values[:2], "'" + values[2]])
    assert {r["text"] for r in run_json("merge", "e.csv")["results"]} == {None, *values}


@needs_perf
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_resuming_loses_and_repeats_nothing(ending):
    order = [str(r["n"]) for r in run_json("run", write(LOGGING), "--dry-run")["runs"]]
    write("", f"hold-{order[2]}")
    process = subprocess.Popen([PMUKIT, "run", "e.toml"], env=environment(), start_new_session=True)
    wait_until(lambda: os.path.exists("log") and len(read("log").splitlines()) == 3)
    assert "another 'pmukit run'" in run("run", "e.toml", status=3).stderr
    os.killpg(process.pid, ending)
    assert process.wait() in (128 + ending, -signal.SIGKILL)
    before = read()
    assert [r["n"] for r in rows()] == order[:2]
    os.remove(f"hold-{order[2]}")
    assert "2 of 6 runs were already done" in run("run", "e.toml").stderr
    assert read().startswith(before) and [r["n"] for r in rows()] == order
    run("run", "e.toml")
    assert [line[0] for line in read("log").splitlines()] == order[:3] + order[2:]


def test_a_torn_file_resumes_to_the_same_table():
    run("run", write(SIMULATED))
    whole = read()
    ends = [i + 1 for i, c in enumerate(whole) if c == "\n"]
    for cut in (0, 10, ends[0], ends[1], ends[2] - 1, ends[2] - 3, ends[4] + 25, len(whole) - 2):
        write(whole[:cut], "e.csv")
        run("run", "e.toml")
        assert read() == whole, cut


def test_files_as_editors_and_spreadsheets_save_them():
    run("run", write(SIMULATED))
    expected = run_json("merge", "e.csv")
    saved = "\ufeff" + read().replace("\n", "\r\n").replace("true", "TRUE") + "\r\n"
    write(saved, "e.csv")
    write("\ufeff# a comment\r\n\r\n" + SIMULATED.replace("\n", "\r\n").replace("repeats", "Repeats"))
    assert "8 of 8 runs were already done" in run("run", "e.toml").stderr
    assert read() == saved and run_json("merge", "e.csv") == expected


def test_numbers_are_understood_or_refused():
    run("run", write(SIMULATED))
    expected, text, value = run_json("merge", "e.csv"), read(), rows()[0]["value"]
    assert run_json("merge", write(text.replace(f",{value},", f",{value}.0,"), "f.csv")) == expected
    message = run("merge", write(text.replace(f",{value},", f',"{int(value):,}",'), "f.csv"), status=2).stderr
    assert "f.csv:2: 'value' must be a plain number" in message


@pytest.mark.parametrize("old, new", [("8M", "4M"), ("repeats = 2", "repeats = 3"), ("[1, 2]", "[1, 3]"), ("size", "n"),
                                      ("haswell-ep", "skylake-sp"), ("0.2", "0.1")])
def test_a_changed_experiment_is_noticed(old, new):
    run("run", write(SIMULATED))
    before = read()
    assert "e.toml has changed" in run("run", write(SIMULATED.replace(old, new)), status=2).stderr
    assert read() == before


def test_other_files_and_damaged_ones_are_left_alone():
    write("my,data\n1,2\n", "e.csv")
    assert "not a table of 'pmukit run'" in run("run", write(SIMULATED), status=2).stderr
    assert read() == "my,data\n1,2\n"
    run("run", "e.toml", "-o", "f.csv")
    lines = read("f.csv").splitlines(keepends=True)
    write("".join(lines[:3] + lines[4:]), "f.csv")
    assert "f.csv:5: " in run("run", "e.toml", "-o", "f.csv", status=2).stderr
    write("".join(lines[:3] + lines[5:]), "f.csv")
    run("run", "e.toml", "-o", "f.csv")
    assert sorted(read("f.csv").splitlines(keepends=True)) == sorted(lines)


@pytest.mark.parametrize("old, new, line, cause", [
    ("haswell-ep", "pentium", 1, "pentium"), ("chase:", "chose:", 2, "chose"), ("{size}", "{sise}", 2, "sise"),
    ('"cycles,instructions"', '["cycles",\n"NO_SUCH"]', 4, "NO_SUCH"), ("[1, 2]", "[1,\n\n999]", 6, "999"),
    ("[1, 2]", "[]", 4, "empty"), ("[1, 2]", "[1, 1]", 4, "twice"), ("repeats = 2", "repeats = 0", 5, "repeats"),
    ("repeats", "repeets", 5, "repeets"), ("repeats = 2", "thresholds = [1, 8]", 5, "threshold"),
    ("repeats = 2", "isolate = 'all'", 5, "single-thread"), ("repeats = 2", "groups = 'NOPE'", 5, "NOPE"),
    ("0.2", "", 6, ""), ('"8M"]', '"8M"]\nspare = 1', 9, "spare"), ('"8M"]', '"8M"]\nvalue = 1', 9, "column"),
    ('"8M"', '"8Q"', 2, "8Q")])
def test_a_mistake_is_named_with_its_line_before_anything_runs(old, new, line, cause):
    message = run("run", write(SIMULATED.replace(old, new)), status=2).stderr
    assert f"e.toml:{line}: " in message and cause in message
    assert os.listdir() == ["e.toml"]


@needs_perf
def test_a_missing_program_is_found_before_any_command_runs():
    message = run("run", write('commands = ["touch x",\n"./absent"]\nevents = "task-clock"'), status=2).stderr
    assert "e.toml:2: " in message and os.listdir() == ["e.toml"]


def test_a_matrix_past_the_limit_is_refused():
    parameters = "".join(f"p{i} = {list(range(10))}\n" for i in range(12))
    words = " ".join(f"{{p{i}}}" for i in range(12))
    text = f'command = "true {words}"\nevents = "task-clock"\nrepeats = 1000\n[parameters]\n{parameters}'
    assert "at most 100000 cells" in run("run", write(text), status=2).stderr


@needs_perf
def test_a_failing_command_is_recorded_and_kept_out_of_the_summary():
    result = run_json("run", write("""command = "sh -c 'exit {s}'"\nevents = "task-clock"\nparameters.s = [0, 7]"""),
                      status=7)
    assert {(r["s"], r["exit_status"]) for r in result["results"]} == {(0, 0), (7, 7)}
    assert {(r["s"], r["n"]) for r in result["summary"]} == {(0, 1), (7, 0)}


def test_the_progress_bar_is_redrawn_on_a_terminal():
    ours, theirs = pty.openpty()
    subprocess.run([PMUKIT, "run", write(SIMULATED)], stdout=subprocess.DEVNULL, stderr=theirs, env=environment(),
                   check=True)
    shown = os.read(ours, 4096).decode()
    assert f"\r[{'#' * 15}{'.' * 15}] 4/8 runs" in shown and shown.count("\n") == 1
