#pragma once

#include <boost/test/unit_test.hpp>
#include <functional>
#include <initializer_list>
#include <string>

#include "pmukit/msr/support/error.hpp"

namespace pmukit::testing {

/// A path below $PMUKIT_TEST_DATA. A case that calls it carries the decorator `*needs_data()`.
std::string data_path(const std::string& relative);
boost::unit_test::decorator::precondition needs_data();

/// For BOOST_TEST: whether `action` throws an Error of that fault whose message has all the fragments.
boost::test_tools::assertion_result fails(Fault fault, std::initializer_list<std::string> fragments,
                                          const std::function<void()>& action);

/// A fresh folder that goes with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  [[nodiscard]] const std::string& path() const { return path_; }
  /// Writes a file, with the folders above it, and returns its path.
  std::string write(const std::string& relative, const std::string& text) const;

 private:
  std::string path_;
};

}  // namespace pmukit::testing
