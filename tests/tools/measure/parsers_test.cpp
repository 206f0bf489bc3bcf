// Properties of the parsers of other tools' files, and of conditions.
#include <rapidcheck.h>

#include "pmukit/eventdb/likwid_group.hpp"
#include "pmukit/msr/assignment.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/measure/engine/conditions/conditions.hpp"
#include "pmukit/tools/metrics/stored_counts.hpp"

namespace pmukit {
namespace {

std::string any_text_of(const std::vector<std::string>& pieces) {
  return join(*rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)), "");
}

void expect_result_or_bad_input(const std::function<void()>& parse) {
  try {
    parse();
  } catch (const Error& error) {
    RC_ASSERT(error.fault() == Fault::bad_input);
  }
}

BOOST_AUTO_TEST_SUITE(parsers)

BOOST_AUTO_TEST_CASE(perfs_counts_read_back_in_any_layout) {
  BOOST_TEST(rc::check([](std::uint32_t first, const std::vector<std::uint32_t>& more, bool per_cpu) {
    const std::string separator = *rc::gen::element<std::string>(",", ";", "\t");
    const std::string ending = *rc::gen::element<std::string>("\n", "\r\n", "\n\n");
    std::vector<std::uint32_t> counts{first};
    counts.insert(counts.end(), more.begin(), more.end());
    std::string text;
    for (std::size_t i = 0; i < counts.size(); ++i) {
      std::vector<std::string> cells{std::to_string(counts[i]), "", fmt::format("cpu/event={},umask=1/", i), "5",
                                     "100"};
      if (per_cpu) cells.insert(cells.begin(), "CPU3");
      text += join(cells, separator) + ending;
    }
    const StoredCounts read = parse_perf_csv(text, "counts.csv");
    RC_ASSERT(read.whole.readings.size() == counts.size());
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const Reading& reading = read.whole.readings[i];
      RC_ASSERT(read.events.at(reading.event).name == fmt::format("cpu/event={},umask=1/", i));
      RC_ASSERT(static_cast<std::uint32_t>(reading.value) == counts[i]);
      RC_ASSERT((reading.scope == (per_cpu ? Scope::cpu(3) : Scope::total())));
    }
  }));
}

BOOST_AUTO_TEST_CASE(any_text_is_counts_or_bad_input) {
  BOOST_TEST(rc::check([] {
    const std::string text = any_text_of({",", ",", ",,", "\n", "7", "1.000000000", "CPU1", "S0-C", "cpu/", "/", " [",
                                          "]", "<not counted>", "cycles", "duration_time", "\"", ";"});
    expect_result_or_bad_input([&] { RC_ASSERT(!parse_perf_csv(text, "counts.csv").events.empty()); });
  }));
}

BOOST_AUTO_TEST_CASE(any_text_is_a_group_of_likwids_or_bad_input) {
  const testing::TemporaryFolder folder;
  BOOST_TEST(rc::check([&] {
    const std::string text = any_text_of({"\nMETRICS\n", "\nLONG\n", "\n", "\r\n", " ", "PMC0", "PMC1 X\n", "TMA3 X\n",
                                          ":", "name [s] ", "/", "(", ")", "time", "1E6", "-", "["});
    const std::string path = folder.write("G.txt", "EVENTSET\nPMC0 L1D_REPLACEMENT\n" + text);
    expect_result_or_bad_input([&] { RC_ASSERT(!read_likwid_group(path).events.empty()); });
  }));
}

BOOST_AUTO_TEST_CASE(an_assignment_sets_just_its_bits) {
  BOOST_TEST(rc::check([](std::uint64_t bits) {
    const int low = *rc::gen::inRange(0, 64), high = *rc::gen::inRange(low, 64);
    const std::uint64_t ones = ~std::uint64_t{0} >> (63 - high + low);
    const Assignment read = parse_assignment(fmt::format("0x1a4[{}:{}]={:#x}", high, low, bits & ones));
    RC_ASSERT(read.mask == ones << low);
    RC_ASSERT(read.value == (bits & ones) << low);
  }));
}

BOOST_AUTO_TEST_CASE(any_text_is_a_condition_or_bad_input) {
  BOOST_TEST(rc::check([] {
    const std::string text = any_text_of({"core=", "uncore=", "2.4", "GHz", "MHz", ",", "no-turbo", " ", "-", "0x620",
                                          "[", ":", "]", "=", "6", ".max_ratio"});
    expect_result_or_bad_input([&] { RC_ASSERT(parse_hold(text).core_hz.value_or(1) > 0); });
    expect_result_or_bad_input([&] {
      const Assignment read = parse_assignment(text);
      RC_ASSERT((read.value & ~read.mask) == 0U);
    });
  }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
