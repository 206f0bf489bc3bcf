"""Held conditions come back after a kill at any write."""

CPU = "sys/devices/system/cpu/"
FILES = [CPU + name for name in ("cpu1/cpufreq/scaling_min_freq", "cpu1/cpufreq/scaling_max_freq",
                                 "cpu0/cpuidle/state2/disable", "intel_pstate/no_turbo")]
HELD = ["--hold", "core=2GHz,uncore=2.4GHz,no-turbo,no-sleep", "--msr", "0x1b0[3:0]=0"]


def state(tree):
    return [(tree.root / path).read_text() for path in FILES], tree.rdmsr(0, 0x620), tree.rdmsr(1, 0x1B0)


def test_a_kill_after_any_write_undoes_them(tree):
    tree.kill_after_each_write(["-C", 1, "-e", "msr/tsc/", *HELD], lambda: state(tree), least_writes=28)


def test_a_limit_that_the_kernel_shows_otherwise_is_put_back_all_the_same(tree):
    before = state(tree)
    process = tree.counting(1, "-e", "instructions", *HELD)
    assert state(tree) == (["2000000\n", "2000000\n", "1\n", "1\n"], 0x1818, 0)
    tree.set(FILES[1], 1800000)
    process.terminate()
    assert "scaling_max_freq is not 2000000" in process.communicate()[1]
    assert state(tree) == before
