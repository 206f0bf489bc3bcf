#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace pmukit::cli {

/// How far a command has come and the time left, on standard error. It is redrawn in place on a terminal; a log gets a
/// line for each step of the bar.
class ProgressBar {
 public:
  /// `unit` is what is counted, such as "runs". Without one the share is given.
  explicit ProgressBar(std::string unit = "");
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { end_line(); }

  void show(std::size_t done, std::size_t total);
  void end_line();

 private:
  std::string unit_;
  bool on_terminal_;
  bool line_is_open_ = false;
  std::size_t filled_ = SIZE_MAX;
  std::optional<std::pair<std::size_t, std::chrono::steady_clock::time_point>> first_;
};

}  // namespace pmukit::cli
