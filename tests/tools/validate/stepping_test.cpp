// The known answers must be true of the machine code.

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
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

/// What each event's description says that it counts, in the words of the stepper's tally.
const std::map<std::string, std::string>& meanings_of_events() {
  static const std::map<std::string, std::string> all{
      {"INST_RETIRED.ANY_P", "instructions"},
      {"INST_RETIRED.NOP", "nop"},
      {"MISC2_RETIRED.LFENCE", "lfence"},
      {"MISC_RETIRED.PAUSE_INST", "pause"},
      {"CPU_CLK_UNHALTED.PAUSE_INST", "pause"},
      {"BR_INST_RETIRED.ALL_BRANCHES_PEBS", "branches"},
      {"BR_INST_RETIRED.COND_TAKEN", "conditional_taken"},
      {"BR_INST_RETIRED.INDIRECT", "indirect"},
      {"MEM_INST_RETIRED.ANY", "loads stores"},
      {"MEM_UOP_RETIRED.ANY", "loads stores"},
      {"SW_PREFETCH_ACCESS.NTA", "prefetchnta"},
      {"SW_PREFETCH_ACCESS.T0", "prefetcht0"},
      {"SW_PREFETCH_ACCESS.T1_T2", "prefetcht1 prefetcht2"},
      {"SW_PREFETCH_ACCESS.PREFETCHW", "prefetchw"},
      {"SW_PREFETCH_ACCESS.ANY", "prefetchnta prefetcht0 prefetcht1 prefetcht2 prefetchw"},
      {"UOPS_EXECUTED.X87", "x87"},
      {"FP_ARITH_INST_RETIRED.SCALAR_SINGLE", "single_scalar"},
      {"FP_ARITH_INST_RETIRED.128B_PACKED_SINGLE", "single_128"},
      {"FP_ARITH_INST_RETIRED.256B_PACKED_SINGLE", "single_256"},
      {"FP_ARITH_INST_RETIRED.512B_PACKED_SINGLE", "single_512"},
      {"FP_ARITH_INST_RETIRED.SCALAR", "fp_scalar single_scalar"},
      {"FP_ARITH_INST_RETIRED.VECTOR", "fp_128 fp_256 fp_512 single_128 single_256 single_512"},
      {"FP_ARITH_INST_RETIRED.4_FLOPS", "single_128 fp_256"},
      {"FP_ARITH_INST_RETIRED.8_FLOPS", "single_256 fp_512"},
      {"FP_ARITH_INST_RETIRED2.SCALAR_HALF", "half_scalar"},
      {"FP_ARITH_INST_RETIRED2.128B_PACKED_HALF", "half_128"},
      {"FP_ARITH_INST_RETIRED2.256B_PACKED_HALF", "half_256"},
      {"FP_ARITH_INST_RETIRED2.512B_PACKED_HALF", "half_512"},
      {"FP_ARITH_INST_RETIRED2.SCALAR", "half_scalar"},
      {"FP_ARITH_INST_RETIRED2.VECTOR", "half_128 half_256 half_512"},
      {"INT_VEC_RETIRED.ADD_128", "paddd/128 vpaddd/128"},
      {"INT_VEC_RETIRED.ADD_256", "vpaddd/256"},
      {"INT_VEC_RETIRED.MUL_256", "vpmuludq/256"},
      {"INT_VEC_RETIRED.SHUFFLES", "vpshufd"}};
  return all;
}

BOOST_AUTO_TEST_SUITE(stepping)

BOOST_AUTO_TEST_CASE(every_claim_that_rests_on_stepping_is_true_of_the_machine_code) {
  int compared = 0;
  // Sapphire Rapids has every one of them.
  for (const Claim& claim : load_claims(Lineage(parse_model("sapphirerapids")), {}).claims) {
    if (claim.basis != "single-stepping") continue;
    const std::string event = split_sum(claim.event).at(0).spellings.at(0);
    BOOST_TEST_REQUIRE((event.starts_with('$') || meanings_of_events().contains(event)), event);
    const std::string meaning = event.starts_with('$') ? event.substr(1) : meanings_of_events().at(event);
    for (const Claim::Count& count : claim.counts) {
      Tally tally = per_iteration(kernel_named(count.kernel));
      double stepped = 0;
      for (const std::string_view kind : words(meaning)) stepped += tally[std::string(kind)];
      BOOST_TEST(stepped == count.expected.value_or(-1), event << " on " << count.kernel << " is " << stepped);
      ++compared;
    }
  }
  BOOST_TEST(compared >= 160);
}

BOOST_AUTO_TEST_CASE(the_kernels_do_what_they_are_named_for) {
  BOOST_TEST(per_iteration(kernel_named("alias-4k"))["aliased_loads"] == 1);
  BOOST_TEST(per_iteration(kernel_named("self-modifying"))["stores_into_code"] == 1);
  BOOST_TEST(per_iteration(kernel_named("int-divide"))["div"] == 1);
  BOOST_TEST(per_iteration(kernel_named("l2-prefetch"))["prefetcht0"] == 1);
  // Its two callees lie in different lines, and 200 tosses of a coin are within 40 of even.
  const testing::Executed calls = execute(kernel_named("random-call"), 4096, 200);
  BOOST_TEST(std::count_if(calls.visits.begin(), calls.visits.end(),
                           [](const auto& place) { return place.second > 60 && place.second < 140; }) == 2);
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
  BOOST_TEST(execute(kernel_named("l2-code"), 16384, 256).code_lines.size() == 256U);
  for (const std::size_t pages : {1, 34, 64})
    BOOST_TEST(execute(kernel_named("tlb-4k-code"), pages * 4096, pages).code_pages.size() == pages);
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
