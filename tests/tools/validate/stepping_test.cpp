// The known answers must be true of the machine code.

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/tools/validate/stepper.hpp"
#include "pmukit/tools/validate/claims.hpp"

namespace pmukit {
namespace {

using testing::execute;
using testing::per_iteration;
using testing::Tally;

bool can_step(const Kernel& kernel) {
  return kernel.name != "handover";  // It spins for as long as its partner takes.
}

const std::map<std::string, Signal>& signals_of_roles() {
  using enum Signal;
  static const std::map<std::string, Signal> all{{"instructions", instructions},
                                                 {"branches", branches},
                                                 {"conditional", conditional_branches},
                                                 {"taken", taken_branches},
                                                 {"not_taken", untaken_branches},
                                                 {"calls", calls},
                                                 {"returns", returns},
                                                 {"loads", loads},
                                                 {"stores", stores},
                                                 {"split_loads", split_loads},
                                                 {"split_stores", split_stores},
                                                 {"locked_loads", locked_loads},
                                                 {"blocked_forwards", blocked_loads},
                                                 {"fp_scalar", fp_scalar},
                                                 {"fp_128", fp_128},
                                                 {"fp_256", fp_256},
                                                 {"fp_512", fp_512}};
  return all;
}

BOOST_AUTO_TEST_SUITE(stepping)

BOOST_AUTO_TEST_CASE(the_claims_are_true_of_the_machine_code) {
  int compared = 0;
  for (const Claim& claim : load_claims({}, {}).claims) {
    if (claim.form != Claim::Form::count || !signals_of_roles().contains(claim.name)) continue;
    for (const Claim::Count& count : claim.counts) {
      if (!can_step(kernel_named(count.kernel))) continue;
      BOOST_TEST(per_iteration(kernel_named(count.kernel))[claim.name] == count.expected.value_or(-1),
                 claim.name << " on " << count.kernel);
      ++compared;
    }
  }
  BOOST_TEST(compared >= 60);
}

BOOST_AUTO_TEST_CASE(the_simulator_runs_what_the_machine_code_does) {
  BOOST_TEST(built_in_kernels().size() >= 20U);
  for (const Kernel& kernel : built_in_kernels()) {
    if (!can_step(kernel)) continue;
    Tally tally = per_iteration(kernel);
    // Three standard deviations of 1000 tosses of a coin.
    const double allowed = kernel.name == "random-branch" ? 0.048 : 0;
    for (const auto& [role, signal] : signals_of_roles())
      BOOST_TEST(std::abs(tally[role] - kernel.shape.code[signal]) <= allowed,
                 role << " on " << kernel.name << " is " << tally[role]);
  }
}

BOOST_AUTO_TEST_CASE(a_lap_visits_every_line_or_page_once) {
  for (const char* name : {"chase", "l2-chase", "stream", "stream-store", "stream-nt"}) {
    BOOST_TEST(execute(kernel_named(name), 16384, 256).lines.size() == 256U, name);
    BOOST_TEST(execute(kernel_named(name), 16384, 300).lines.size() == 256U, name);
  }
  for (const char* name : {"tlb-4k", "tlb-2m"})
    BOOST_TEST(execute(kernel_named(name), 64 * 4096, 64).pages.size() == 64U, name);
  BOOST_TEST(execute(kernel_named("tlb-4k-store"), 96 * 4096, 64).pages.size() == 32U);
  for (const char* name : {"split-load", "split-store"})
    BOOST_TEST(execute(kernel_named(name), 4096, 4).pages.size() == 1U, name);
}

BOOST_AUTO_TEST_CASE(floating_point_kernels_leave_the_control_register_as_it_was) {
  const unsigned before = __builtin_ia32_stmxcsr();
  for (const char* name : {"fp-scalar", "fp-divide", "denormal"}) std::ignore = execute(kernel_named(name), 4096, 2);
  BOOST_TEST(__builtin_ia32_stmxcsr() == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
