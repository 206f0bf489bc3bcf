#define BOOST_TEST_MODULE pmukit
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "pmukit/tests/support/testing.hpp"

namespace pmukit::testing {
namespace {

struct Environment {
  Environment() {
    setenv("RC_PARAMS", "seed=1", 0);
    setenv("PMUKIT_CONFIG", "/nonexistent", 1);
  }
};
BOOST_TEST_GLOBAL_CONFIGURATION(Environment);

}  // namespace

std::string data_path(const std::string& relative) {
  const char* folder = getenv("PMUKIT_TEST_DATA");
  return std::string(folder != nullptr ? folder : "") + "/" + relative;
}

boost::unit_test::decorator::precondition needs_data() {
  return boost::unit_test::precondition([](boost::unit_test::test_unit_id) {
    boost::test_tools::assertion_result present(getenv("PMUKIT_TEST_DATA") != nullptr);
    present.message() << "PMUKIT_TEST_DATA is not set";
    return present;
  });
}

boost::test_tools::assertion_result fails(Fault fault, std::initializer_list<std::string> fragments,
                                          const std::function<void()>& action) {
  boost::test_tools::assertion_result result(false);
  try {
    action();
    result.message() << "nothing was thrown";
  } catch (const Error& error) {
    const std::string message = error.what();
    bool matches = error.fault() == fault;
    for (const std::string& fragment : fragments) matches = matches && message.find(fragment) != std::string::npos;
    result = matches;
    result.message() << "fault " << static_cast<int>(error.fault()) << ": " << message;
  }
  return result;
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "pmukit-test-XXXXXX") {
  BOOST_REQUIRE(mkdtemp(path_.data()) != nullptr);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& relative, const std::string& text) const {
  const std::filesystem::path file = path_ + "/" + relative;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << text;
  return file;
}

}  // namespace pmukit::testing
