#include <rapidcheck.h>

#include "pmukit/msr/safety/changes.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;

BOOST_AUTO_TEST_SUITE(journal)

std::string any_line() {
  return *rc::gen::container<std::string>(rc::gen::element('a', ' ', '"', '\\', '#', '/', '0', '\t'));
}

Changes any_changes() {
  const auto number = [] { return *rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()); };
  Changes changes{any_line(),
                  *rc::gen::inRange(1, 4'000'000),
                  *rc::gen::element(MsrDriver::msr, MsrDriver::msr_safe),
                  {any_line()}};
  for (int n = *rc::gen::inRange(0, 3); n > 0; --n) {
    changes.settings.push_back(
        {{any_line(), n % 2 == 0 ? std::optional(any_line()) : std::nullopt, "", n == 1}, any_line()});
  }
  for (int n = *rc::gen::inRange(0, 5); n > 0; --n) {
    Control control{.reg = n % 2 == 0 ? msr(n, number()) : mmio(number(), 4),
                    .name = any_line(),
                    .kind = Kind(n % 3),
                    .mask = number()};
    if (n > 2) control.guard = pci_config(number(), n);
    if (n < 3) control.neutral = number();
    changes.registers.push_back({control, number(), {number(), number()}});
  }
  return changes;
}

BOOST_AUTO_TEST_CASE(what_is_written_is_read) {
  BOOST_TEST(rc::check([] {
    const Changes changes = any_changes();
    const Changes read = parse_journal(format_journal(changes)).value();
    RC_ASSERT(read.boot_id == changes.boot_id && read.pid == changes.pid && read.claims == changes.claims);
    RC_ASSERT(read.settings.size() == changes.settings.size() && read.registers.size() == changes.registers.size());
    for (std::size_t i = 0; i < read.settings.size(); ++i) {
      const SavedSetting &a = read.settings[i], &b = changes.settings[i];
      RC_ASSERT_FALSE(a.old != b.old || a.setting.name() != b.setting.name() || a.setting.value != b.setting.value);
    }
    for (std::size_t i = 0; i < read.registers.size(); ++i) {
      const SavedRegister &a = read.registers[i], &b = changes.registers[i];
      RC_ASSERT(a.old == b.old && a.written == b.written && a.control.mask == b.control.mask);
      const bool same = a.control.reg == b.control.reg && a.control.guard == b.control.guard &&
                        a.control.neutral == b.control.neutral;
      RC_ASSERT(same);
    }
  }));
}

BOOST_AUTO_TEST_CASE(a_torn_or_damaged_one_gives_its_whole_lines_and_nothing_else) {
  BOOST_TEST(rc::check([] {
    const std::string text = format_journal(any_changes());
    const std::size_t place = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size()));
    std::string damaged = text;
    damaged[place] ^= 0x40;
    const std::string whole = text.substr(0, text.substr(0, place).rfind('\n') + 1);
    for (const std::string& broken : {text.substr(0, place), damaged}) {
      const auto read = parse_journal(broken);
      RC_ASSERT((read ? format_journal(*read) : "") == whole);
    }
  }));
}

BOOST_AUTO_TEST_SUITE_END()
