#include "pmukit/tools/cli/progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <tuple>

#include "pmukit/msr/support/file.hpp"

namespace pmukit::cli {

ProgressBar::ProgressBar(std::string unit) : unit_(std::move(unit)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::size_t done, std::size_t total) {
  constexpr std::size_t width = 30;
  const auto share_of = [&](std::size_t whole) { return total > 0 ? done * whole / total : whole; };
  const std::size_t filled = share_of(width);
  const auto now = std::chrono::steady_clock::now();
  if (!first_) first_ = {done, now};
  if (!on_terminal_ && std::exchange(filled_, filled) == filled) return;
  std::string line = fmt::format("[{:#<{}}{:.<{}}] ", "", filled, "", width - filled);
  line += unit_.empty() ? fmt::format("{}%", share_of(100)) : fmt::format("{}/{} {}", done, total, unit_);
  if (done > first_->first && done < total) {
    const auto left = (now - first_->second) / (done - first_->first) * (total - done) / std::chrono::seconds(1);
    line += fmt::format(", {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
  }
  std::ignore = write_all(STDERR_FILENO, on_terminal_ ? "\r" + line + "\x1b[K" : line + "\n");
  line_is_open_ = on_terminal_;
}

void ProgressBar::end_line() {
  if (std::exchange(line_is_open_, false)) std::ignore = write_all(STDERR_FILENO, "\n");
}

}  // namespace pmukit::cli
