// Single-steps reads of 1 and of 9 counters, and prints the instructions that each took.
#include <x86intrin.h>

#include <cstdio>

#include "pmukit/tests/tools/api/fake_pmu.hpp"

static volatile int steps = 0;

template <typename Code>
static int steps_of(Code code) {
  constexpr unsigned trap_flag = 0x100;
  steps = 0;
  __writeeflags(__readeflags() | trap_flag);
  code();
  __writeeflags(__readeflags() & ~trap_flag);
  return steps;
}

int main() {
  const pmukit::testing::FakePmu pmu;
  pmukit::testing::FakePmu::on_rdpmc = [] { return steps = steps + 1, 0; };
  std::signal(SIGTRAP, [](int) { steps = steps + 1; });
  for (const int count : {1, 9}) {
    pmukit::ThreadCounters counters(pmu.events(count));
    pmukit::ThreadCounts counts{};
    counters.read_after(counts);
    std::printf("%d\n", steps_of([&] { counters.read_after(counts); }) - steps_of([] {}));
  }
}
