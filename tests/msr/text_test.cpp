#include "pmukit/msr/support/text.hpp"

#include <fmt/core.h>
#include <rapidcheck.h>

#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;
using testing::fails;

BOOST_AUTO_TEST_SUITE(text)

BOOST_AUTO_TEST_CASE(numbers_read_back_in_every_notation) {
  BOOST_TEST(rc::check([](std::uint64_t value) {
    for (const auto& text : {fmt::format("{}", value), fmt::format("{:#x}", value), fmt::format(" {:X}H", value)}) {
      RC_ASSERT(parse_number(text, "n") == value);
    }
  }));
}

BOOST_AUTO_TEST_CASE(numbers_are_strict) {
  for (const char* text : {"", "0xZZ", "4301cd", "-1", "1.5", "1 2", "0x", "0x100", "18446744073709551616"}) {
    BOOST_TEST(fails(Fault::bad_input, {"umask", "0xff"}, [&] { std::ignore = parse_number(text, "umask", 0, 255); }));
  }
}

BOOST_AUTO_TEST_CASE(bandwidths_take_decimal_units_unless_they_say_otherwise) {
  BOOST_TEST(parse_size("40GB", "rate", 1, UINT64_MAX, Kilo::decimal) == 40'000'000'000U);
  BOOST_TEST(parse_size("1GiB", "rate", 1, UINT64_MAX, Kilo::decimal) == 1'073'741'824U);
}

BOOST_AUTO_TEST_CASE(sizes_take_binary_units) {
  BOOST_TEST(parse_size("64m", "size", 1, 1 << 30) == 67108864U);
  BOOST_TEST(parse_size("32 KiB", "size", 1, 1 << 30) == 32768U);
  BOOST_TEST(fails(Fault::bad_input, {"2G"}, [] { std::ignore = parse_size("2G", "size", 1, 1 << 30); }));
}

BOOST_AUTO_TEST_CASE(toml_takes_bom_crlf_and_any_case_and_names_the_line_of_a_mistake) {
  const Toml file = Toml::parse("\xEF\xBB\xBFName = 'a'\r\n\r\nmask = '0xffffffffffffffff'\r\ntypo = 1\r\n", "f.toml");
  BOOST_TEST(file.at("name").text() == "a");
  BOOST_TEST(file.at("mask").number() == UINT64_MAX);
  BOOST_TEST(fails(Fault::bad_input, {"f.toml:4", "typo"}, [&] { file.allow_only({"name", "mask"}); }));
}

BOOST_AUTO_TEST_CASE(a_users_data_file_extends_the_built_in_one_that_it_hides) {
  const testing::TemporaryFolder config;
  config.write("cpus/old.toml", "base = 'old'\n[counters]\nfixed = 4\n");
  config.write("cpus/a.toml", "base = 'b'");
  config.write("cpus/b.toml", "base = 'a'");
  setenv("PMUKIT_CONFIG", config.path().c_str(), 1);
  const DataFile built_in[] = {{"cpus/old.toml", "[counters]\nfixed = 3\ngeneral = 8\n"}};
  const DataFolder folder(built_in, "cpus");
  const Toml file = folder.load("old");
  BOOST_TEST(file.at("counters").at("fixed").number() == 4U);
  BOOST_TEST(file.at("counters").at("general").number() == 8U);
  BOOST_TEST(fails(Fault::bad_input, {"circle"}, [&] { std::ignore = folder.load("a"); }));
}

BOOST_AUTO_TEST_SUITE_END()
