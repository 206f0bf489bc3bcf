"""Files from real hardware, against perf's totals; and files that are cut short or damaged."""

import random
import struct
import subprocess

import pytest
from harness import DATA, PMUKIT, needs_data, run, run_json
from profiles import Profile, counts, needs_perf, needs_sampling, perf, perf_counts, rows, samples

REAL = DATA / "perf-data"
# From perf 6.1 and 6.3: samples and the sum of periods of each event that has any.
TOTALS = {
    "perf.data.weight_struct": [(14, 140_126)],
    "perf.data.mem-loads-4.4": [(16, 6_706)],
    "perf.data.hybrid_topology": [(7, 7_048_948)],
    "perf.data.lost_samples-4.4": [(97, 1_940_291), (80, 1_600_240), (14, 280_042)],
    "perf.data.PerfFormatLost": [(34, 7_221_496), (34, 6_379_415)],
    "perf.data.piped.header_features_aligned-6.12": [(9, 780_008)],
    "sleep.compressed.data": [(8, 2_201_546)],
    "fibo.compressed2.pipe.data": [(547, 942_061_728)],
    "perf.data.hw_and_sw-3.4": [(207, 207_000_000), (4_734, 4_734_000_000)],
    "perf.data.raw_callgraph_branch-3.4": [(513, 433_366_341)],
    "perf.data.forkexit-3.8": [(10_335, 1_891_051_206)],
    "perf.data.remmap-3.2": [(198, 538_511_820)],
}


@needs_data
@pytest.mark.parametrize("name", TOTALS)
def test_real_files_give_the_totals_of_perf(name):
    report = run_json("report", REAL / name, "--top", 0)
    assert [(e["samples"], e["period"]) for e in report["events"] if e["samples"]] == TOTALS[name]
    assert sum(row["period"] for row in report["rows"]) == sum(period for _, period in TOTALS[name])
    assert not report["files"][0]["truncated"]
    listed = samples(REAL / name)
    assert sum(int(sample["period"]) for sample in listed) == sum(period for _, period in TOTALS[name])
    assert [int(s["time"]) for s in listed] == sorted(int(s["time"]) for s in listed)


@needs_data
@pytest.mark.parametrize("name, expected, tlb_misses", [
    ("perf.data.weight_struct", {"L1": (4, 412), "LFB": (5, 729), "L2": (1, 77), "L3": (4, 507)}, 1),
    ("perf.data.mem-loads-4.4", {"L1": (14, 120), "LFB": (1, 14), "L2": (1, 22)}, 0)])
def test_real_load_latencies_by_source(name, expected, tlb_misses):
    assert {r["key"]: (r["samples"], r["weight"]) for r in rows(REAL / name, "--by", "source")} == expected
    assert counts(REAL / name, "--by", "tlb").get("miss", 0) == tlb_misses


@needs_data
@needs_perf
@pytest.mark.parametrize("name", ["perf.data.remmap-3.2", "perf.data.forkexit-3.8", "perf.data.hw_and_sw-3.4",
                                  "perf.data.lost_samples-4.4", "perf.data.weight_struct"])
def test_mappings_are_followed_as_perf_follows_them(name):
    assert counts(REAL / name, "--by", "dso") == perf_counts(REAL / name, "dso")


@needs_data
def test_losses_and_throttling_are_told():
    assert "2 samples were lost" in run("report", REAL / "perf.data.lost_samples-4.4").stderr
    assert run_json("report", REAL / "perf.data.hw_and_sw-3.4")["files"][0]["throttled"] == 27


@needs_data
@pytest.mark.parametrize("name", ["fibo.compressed2.pipe.data", "perf.data.remmap-3.2"])
def test_a_profile_can_come_through_a_pipe(name):
    done = subprocess.run([PMUKIT, "report", "-", "--samples"], input=(REAL / name).read_bytes(), capture_output=True)
    assert done.stdout.count(b"\n") == 1 + TOTALS[name][0][0]


@needs_data
@pytest.mark.parametrize("name", ["perf.data.PerfFormatLost", "sleep.compressed.data", "fibo.compressed2.pipe.data",
                                  "perf.data.piped.header_features_aligned-6.12", "perf.data.hybrid_topology"])
def test_damaged_real_files_end_in_a_result_or_an_error(name, tmp_path):
    whole, rng = (REAL / name).read_bytes(), random.Random(name)
    for _ in range(12):
        damaged = bytearray(whole[:rng.choice([len(whole), rng.randrange(len(whole))])])
        for _ in range(rng.randrange(1, 20)):
            at = int(len(damaged) * rng.random() ** 3)
            damaged[at:at + 4] = rng.choice([b"\xff\xff\xff\x7f", bytes(4), rng.randbytes(4)])
        (tmp_path / "damaged").write_bytes(damaged)
        done = run("report", tmp_path / "damaged", "--by", "dso", status=None, errors="replace")
        assert done.returncode == 0 or (done.returncode == 2 and "damaged" in done.stderr), done.stderr


@pytest.fixture
def hundred(tmp_path):
    profile = Profile()
    for time in range(100):
        profile.sample(0x1000, time)
    return profile.write(tmp_path / "hundred.data")


def test_a_truncated_file_gives_what_it_holds(hundred):
    start = struct.unpack_from("<Q", hundred.read_bytes(), 40)[0]
    hundred.write_bytes(hundred.read_bytes()[:start + 64 * 40 + 10])
    report = run_json("report", hundred)
    assert report["events"][0]["samples"] == 40 and "truncated" in report["notes"][0]
    hundred.write_bytes(hundred.read_bytes()[:150])
    assert "truncated" in run("report", hundred, status=2).stderr


def test_a_recording_that_was_killed_is_read_to_its_end(hundred):
    whole = bytearray(hundred.read_bytes())
    start, size = struct.unpack_from("<QQ", whole, 40)
    whole[48:56] = bytes(8)
    hundred.write_bytes(whole[:start + size])
    report = run_json("report", hundred)
    assert report["events"][0]["samples"] == 100 and report["files"][0]["truncated"]


@pytest.mark.parametrize("offset, patch, message", [
    (0, b"2ELIFREP", "big-endian"), (0, b"PERFFILE", "not a perf.data file"), (16, b"\xff" * 8, "each event in"),
    (32, b"\xff" * 7, "damaged"), (248, b"\xff" * 7, "IDs"), (256 + 6, bytes(2), "size 0"),
    (256 + 6, b"\x10\0", "damaged")])
def test_damage_is_named(hundred, offset, patch, message):
    whole = bytearray(hundred.read_bytes())
    whole[offset:offset + len(patch)] = patch
    hundred.write_bytes(whole)
    assert message in run("report", hundred, status=2).stderr


def test_what_is_no_profile_is_named(tmp_path):
    (tmp_path / "empty").touch()
    for path, message in [(tmp_path / "empty", "is empty"), (tmp_path, "is a folder"), ("/dev/zero", "is a device"),
                          (tmp_path / "missing", "No such file")]:
        assert message in run("report", path, status=2).stderr


def test_samples_that_look_like_records_do_not_mislead_the_parallel_scan(tmp_path):
    # Past 16 MiB a second thread guesses where records start. Every word of these samples is a plausible header.
    decoy = 9 | 8 << 48
    profile = Profile()
    profile.map("/odd", 0, 4096)
    profile.sample(decoy, decoy, 9, 8 << 16, address=decoy, cpu=decoy, period=decoy)
    profile.records[-1] = profile.records[-1][:8] + struct.pack("<Q", decoy) + profile.records[-1][16:]
    profile.records += profile.records[-1:] * 299_999
    assert run_json("report", profile.write(tmp_path / "decoys.data"))["events"][0]["samples"] == 300_000


@needs_perf
def test_perf_reads_the_files_that_these_tests_write(hundred):
    assert perf("script", "-f", "-i", hundred, "-F", "ip").split() == [b"1000"] * 100


@needs_data
def test_text_after_the_end_of_a_piped_file_is_ignored_with_a_note(tmp_path):
    name = "perf.data.piped.header_features_aligned-6.12"
    for text in (b"ok\n", b"[ perf record: Woken up 1 times to write data ]\n"):
        (tmp_path / "piped").write_bytes((REAL / name).read_bytes() + text)
        report = run_json("report", tmp_path / "piped")
        assert report["events"][0]["samples"] == TOTALS[name][0][0] and not report["files"][0]["truncated"]
        assert any(f"{len(text)} bytes of text" in note for note in report["notes"])


@needs_perf
@needs_sampling
@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_folder_of_perfs_threads_is_read(tmp_path, options):
    perf("record", "-N", "--threads", *options, "-e", "page-faults:u", "-c", 1, "-o", tmp_path / "parts", "--", "ls")
    theirs = perf_counts(tmp_path / "parts", "dso")
    assert theirs and counts(tmp_path / "parts", "--by", "dso") == theirs
    assert counts(tmp_path / "parts/data", "--by", "dso") == theirs
