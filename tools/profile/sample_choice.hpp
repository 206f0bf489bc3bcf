#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/tools/profile/key_reader.hpp"
#include "pmukit/tools/profile/label.hpp"
#include "pmukit/tools/profile/sample_reader.hpp"

namespace pmukit {

/// Which samples count. By default all do.
struct SampleChoice {
  std::vector<std::string> events;  ///< Names or patterns.
  /// "KEY=PATTERN" or "KEY!=PATTERN". A sample must match one of the patterns of each key, and none after "!=".
  std::vector<std::string> where;
  std::uint64_t min_latency = 0;
  std::string time;  ///< "FROM..TO", in seconds since a file's first sample; either may be missing.

  [[nodiscard]] bool narrows_samples() const { return !where.empty() || min_latency != 0 || !time.empty(); }
  /// Indexes into Profiles::events(). A pattern that matches none is bad input.
  [[nodiscard]] std::vector<std::size_t> chosen_events(const Profiles& profiles) const;
  /// Whether samples need their callers, for these conditions or for `keys`.
  [[nodiscard]] Callers callers(std::span<const Key> keys) const;
};

/// Whether a pattern of --where or --annotate means the label of a named key.
[[nodiscard]] bool names_label(const std::string& pattern, const Label& label);

/// One thread's use of a SampleChoice on one file.
class SampleFilter {
 public:
  SampleFilter(const SampleChoice& choice, Profiles& profiles, const Profile& profile);

  /// Drops the samples that do not count.
  void apply(std::vector<Sample>& samples);

 private:
  struct Condition {
    Key key;
    bool wanted;
    std::vector<std::string> patterns;
    KeyReader reader;
    std::unordered_map<std::uint64_t, bool> verdicts;
  };

  void add_condition(std::string_view text, const Profile& profile);
  void set_time(std::string_view text, const PerfFile& file);
  [[nodiscard]] bool passes(Condition& condition, std::uint64_t value);

  Profiles& profiles_;
  std::vector<Condition> conditions_;
  std::vector<bool> events_;
  bool plain_;  ///< Whether only `conditions_` can drop a sample.
  std::uint64_t min_latency_;
  std::uint64_t from_ = 0;
  std::uint64_t until_ = UINT64_MAX;
};

}  // namespace pmukit
