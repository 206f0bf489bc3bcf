#pragma once

#include <optional>
#include <span>
#include <string>

#include "pmukit/tools/workloads/subject.hpp"

namespace pmukit {

/// Decides which repeats a mean may rest on: those that ended alike, and of those the kind that ended best. A program
/// may well fail in every run and still have done its work; one that fails only sometimes has not.
class SoundRuns {
 public:
  enum class Verdict { keep, keep_only_this, leave_out };

  /// Judges one repeat by the outcomes of its runs, of which there should be `passes`.
  [[nodiscard]] Verdict judge(std::span<const Outcome> runs, std::size_t passes = 1);
  /// Whether one of a repeat's runs is not like a whole one.
  [[nodiscard]] static bool is_broken(const Outcome& run, std::span<const Outcome> runs, std::size_t passes);
  /// Says how many were left out, if any were.
  [[nodiscard]] std::optional<std::string> note() const;

 private:
  std::optional<int> kept_status_;
  int kept_ = 0;
  int left_out_ = 0;
};

}  // namespace pmukit
