#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The results files of experiments as one table, with each run once.
class JoinedRuns {
 public:
  void add(std::string_view text, const std::string& path);
  /// The tables "results" and "summary".
  [[nodiscard]] Result finish() &&;

 private:
  [[nodiscard]] Table summary() const;
  void judge(Result& result) const;

  Table runs_;
  std::string first_path_;
  std::set<std::string> seen_;
  std::size_t repeated_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace pmukit
