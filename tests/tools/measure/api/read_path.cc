// Single-steps reads of 1 and of 9 counters, and prints the instructions that each took.
#include <x86intrin.h>

#include <cstdio>

#include "pmukit/tests/tools/measure/api/fake_pmu.hpp"

static volatile int steps = 0;

int main() {
  constexpr unsigned trap_flag = 0x100;
  const pmukit::testing::FakePmu pmu;
  pmukit::testing::FakePmu::on_rdpmc = [] { return steps = steps + 1, 0; };
  std::signal(SIGTRAP, [](int) { steps = steps + 1; });
  for (const int count : {1, 9}) {
    pmukit::ThreadCounters counters(pmu.events(count));
    pmukit::ThreadCounts counts{};
    counters.read_after(counts);
    steps = 0;
    __writeeflags(__readeflags() | trap_flag);
    counters.read_after(counts);
    __writeeflags(__readeflags() & ~trap_flag);
    std::printf("%d\n", steps);
  }
}
