// Derived claims on made-up lists, as those of a CPU that nobody has seen; and what rates say about each other.

#include <rapidcheck.h>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/validate/derived_claims.hpp"
#include "pmukit/tools/validate/likeness.hpp"
#include "pmukit/tools/workloads/assembly.hpp"

namespace pmukit {
namespace {

Event listed_event(const std::string& name, std::uint64_t config, const std::string& description = "") {
  return {.name = name, .encoding = {config}, .counters = 0xff, .description = description};
}

/// A line for each claim, with a question mark after those that are indicative.
std::string derived_from(const std::vector<Event>& list, int counters = 8) {
  const ClaimSet claims{.exercises = {{"IDLE.*", {}}, {"*", {"loop"}}}};
  std::string text;
  for (const Claim& claim : derive_claims(list, claims, counters)) {
    const double times = claim.counts.at(0).expected.value_or(0);
    text +=
        fmt::format("{}{}{}\n", claim.name, times == 1 ? "" : fmt::format(" x {}", times), claim.indicative ? "?" : "");
  }
  return text;
}

Rates exact_rates(std::initializer_list<double> values) {
  Rates rates;
  for (const double value : values) rates.emplace_back(Slope{value});
  return rates;
}

BOOST_AUTO_TEST_SUITE(derivation)

BOOST_AUTO_TEST_CASE(a_union_is_a_firm_sum_only_where_the_list_says_so) {
  const Event red = listed_event("A.RED", 0x0177), blue = listed_event("A.BLUE", 0x0277);
  BOOST_TEST(derived_from({red, blue, listed_event("A.BOTH", 0x0377, "Red and blue ones")}) ==
             "A.BOTH = A.RED + A.BLUE\n");
  BOOST_TEST(derived_from({red, blue, listed_event("A.BOTH", 0x0377, "Green ones")}) == "A.BOTH = A.RED + A.BLUE?\n");
  BOOST_TEST(derived_from({red, blue, listed_event("A.BOTH", 0x0377, "Cycles with red or blue")}) ==
             "A.BOTH <= A.RED + A.BLUE\n");
  BOOST_TEST(derived_from({red, blue, listed_event("A.MORE", 0x0777, "Red, blue and others")}).empty());
  // Runs of their own would differ by chance.
  BOOST_TEST(derived_from({red, blue, listed_event("A.BOTH", 0x0377, "Red and blue ones")}, 2).ends_with("?\n"));
}

BOOST_AUTO_TEST_CASE(a_product_of_two_choices_is_no_sum) {
  // Bits 0 and 1 are the request, and bits 6 and 7 its result. Reads that hit and writes that miss are not all.
  BOOST_TEST(derived_from({listed_event("A.READ_HIT", 0x4177), listed_event("A.READ_MISS", 0x8177),
                           listed_event("A.WRITE_MISS", 0x8277), listed_event("A.ALL", 0xc377, "read write hit miss")})
                 .empty());
}

BOOST_AUTO_TEST_CASE(thresholds_inverses_and_aliases) {
  BOOST_TEST(derived_from({listed_event("A.UOPS", 0x0177), listed_event("A.GE_1", 0x01000177),
                           listed_event("A.GE_4", 0x04000177), listed_event("A.NONE", 0x01800177),
                           listed_event("A.LT_2", 0x02800177), listed_event("A.STARTS", 0x01040177),
                           listed_event("A.OLD", 0x0177, "This event is deprecated"),
                           listed_event("A.OTHER", 0x0177, "Something else")}) ==
             "A.OLD = A.UOPS\n"
             "A.GE_1 <= $cycles\nA.GE_1 <= A.UOPS\n"
             "A.GE_4 <= $cycles\nA.GE_4 <= A.UOPS x 0.25\nA.GE_4 <= A.GE_1\n"
             "A.NONE + A.GE_1 = $cycles\nA.LT_2 + A.UOPS:c2 = $cycles\nA.STARTS <= A.GE_1\n");
}

BOOST_AUTO_TEST_CASE(nothing_is_claimed_of_what_no_kernel_makes_count) {
  BOOST_TEST(derived_from({listed_event("IDLE.A", 0x0177), listed_event("IDLE.GE_1", 0x01000177)}).empty());
}

// Hardware that counts each bit of a mask on its own must bear out every sum, whatever masks the list has.
BOOST_AUTO_TEST_CASE(every_derived_sum_has_each_bit_of_the_whole_once) {
  BOOST_TEST(rc::check([] {
    std::vector<Event> list;
    for (const int mask : *rc::gen::container<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(0, 16))))
      list.push_back(listed_event(fmt::format("A.{}", mask), mask << 8 | 0x77));
    for (const Claim& claim : derive_claims(list, {.exercises = {{"*", {"loop"}}}}, 8)) {
      int sum = 0, bits = 0;
      for (const Claim::Term& term : split_sum(claim.other)) {
        sum += std::stoi(term.spellings[0].substr(2));
        bits |= std::stoi(term.spellings[0].substr(2));
      }
      RC_ASSERT(sum == std::stoi(claim.event.substr(2)));
      RC_ASSERT(bits == sum);
    }
  }));
}

BOOST_AUTO_TEST_CASE(a_sum_is_read_with_its_signs) {
  BOOST_TEST(rc::check([](const std::vector<bool>& minus) {
    std::string text = "page-faults";
    for (const bool is_minus : minus) text += is_minus ? " - ref-cycles | r13c" : "+ref-cycles|r13c";
    const std::vector<Claim::Term> terms = split_sum(text);
    RC_ASSERT(terms.size() == minus.size() + 1);
    for (std::size_t i = 0; i < minus.size(); ++i) {
      RC_ASSERT(terms[i + 1].sign == (minus[i] ? -1 : 1));
      RC_ASSERT(terms[i + 1].spellings == (std::vector<std::string>{"ref-cycles", "r13c"}));
    }
  }));
}

BOOST_AUTO_TEST_CASE(rates_tell_events_apart_and_suggest_sums) {
  const Rates all = exact_rates({8, 8, 2, 0}), loads = exact_rates({8, 0, 1, 0}), stores = exact_rates({0, 8, 1, 0});
  const Rates loads_again = exact_rates({8.05, 0, 1, 0}), other = exact_rates({0, 7, 1, 0});
  BOOST_TEST(are_alike(loads, loads_again));
  BOOST_TEST(!are_alike(stores, other));
  BOOST_TEST(!are_alike(exact_rates({0, 0}), exact_rates({0, 0})));
  BOOST_TEST(are_alike({Slope{5, 1}, std::nullopt}, exact_rates({6, 3})));
  const auto pairs = pairs_that_add_up(all, std::array{&all, &loads, &loads_again, &other, &stores});
  BOOST_TEST((pairs == decltype(pairs){{1, 4}}));
}

BOOST_AUTO_TEST_CASE(only_text_that_writes_r15_is_said_to) {
  for (const char* text : {"inc R15", "nop; mov r15d, 1", "again: pop r15", "xchg rax, r15", "lock xadd [r14], r15",
                           "mulx rax, r15, rbx", "imul r15, rax", "lea r15, [r15 + 1]", "nop # x\r\nsete r15b"})
    BOOST_TEST(writes_r15(text), text);
  for (const char* text : {"mov rax, r15", "cmp r15, 1", "mov [r14 + r15], rax", "push r15; pop rax", "imul r15",
                           "nop # inc r15", "/* inc r15 */ nop", "br15: jmp br15", "mov qword ptr [r14], r15"})
    BOOST_TEST(!writes_r15(text), text);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
