#include "pmukit/tools/measure/engine/sound_runs.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace pmukit {
namespace {

constexpr int ended_by_signal = 128;
constexpr int broken_status = 1000;

/// The lower the better.
int rank_of(int status) { return status == 0 ? 0 : status < ended_by_signal ? 1 : status < broken_status ? 2 : 3; }

}  // namespace

bool SoundRuns::is_broken(const Outcome& run, std::span<const Outcome> runs, std::size_t passes) {
  if (!run.flaw.empty()) return true;
  if (run.status == 0 || passes == 1) return false;
  return run.status >= ended_by_signal ||
         std::any_of(runs.begin(), runs.end(), [&](const Outcome& other) { return other.status != run.status; });
}

SoundRuns::Verdict SoundRuns::judge(std::span<const Outcome> runs, std::size_t passes) {
  const bool whole = runs.size() == passes && std::none_of(runs.begin(), runs.end(), [&](const Outcome& run) {
                       return is_broken(run, runs, passes);
                     });
  const int status = whole ? runs[0].status : broken_status;
  if (!kept_status_ || (status == *kept_status_ && whole)) {
    kept_status_ = status;
    ++kept_;
    return Verdict::keep;
  }
  if (rank_of(status) >= rank_of(*kept_status_)) {
    ++left_out_;
    return Verdict::leave_out;
  }
  kept_status_ = status;
  left_out_ += std::exchange(kept_, 1);
  return Verdict::keep_only_this;
}

std::optional<std::string> SoundRuns::note() const {
  if (left_out_ == 0) return std::nullopt;
  return fmt::format("{} of {} repeats failed or were cut short, and are left out", left_out_, left_out_ + kept_);
}

}  // namespace pmukit
