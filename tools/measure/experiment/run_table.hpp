#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/results/result.hpp"

namespace pmukit {

inline constexpr std::size_t max_results_bytes = std::size_t{1} << 30;

/// The table "results" of an experiment with these parameters, without rows.
[[nodiscard]] Table empty_run_table(std::span<const std::string> parameters);
/// Whether the table always has a column of this name.
[[nodiscard]] bool is_run_column(std::string_view name);
/// Whether the text starts as that table does in CSV.
[[nodiscard]] bool is_run_table(std::string_view text);
/// A number if the text is exactly how one is written, null if it is empty, and otherwise the text.
[[nodiscard]] Value number_or_text(std::string_view text);

/// A results file, read a run at a time. Every row says how many its run has, so the file alone shows what is whole.
class RunReader {
 public:
  /// Bad input unless `text`, which must outlive the reader, starts with the header.
  RunReader(std::string_view text, std::string path);

  [[nodiscard]] const Table& header() const { return header_; }
  /// The rows of the next run; none at the end, or where only the torn start of a run is left. Damage before that is
  /// bad input.
  [[nodiscard]] std::vector<std::vector<Value>> next();
  /// Up to the end of the last run read.
  [[nodiscard]] std::size_t whole_bytes() const { return whole_bytes_; }
  [[nodiscard]] bool torn() const { return torn_; }

 private:
  [[nodiscard]] std::vector<Value> next_record();
  [[nodiscard]] Value next_field();
  void skip_blank_lines();
  void settle_numbers(std::vector<Value>& row, std::size_t start) const;
  [[noreturn]] void fail_at(std::size_t start, std::string_view message) const;

  std::string_view text_;
  std::string path_;
  std::size_t at_ = 0;
  std::size_t whole_bytes_ = 0;
  bool torn_ = false;
  Table header_;
  std::vector<std::size_t> numeric_;
};

}  // namespace pmukit
