#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/cli/command.hpp"
#include "pmukit/tools/cli/live_stream.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit::cli {

/// --format and -o.
[[nodiscard]] Options output_options();

/// Writes to standard output.
void print(std::string_view text);
/// Writes "pmukit: ..." to standard error.
void note(std::string_view text);

/// Where results go. Make it before the work, so that a bad path or format stops a run that has not begun.
class Output {
 public:
  explicit Output(const Arguments& arguments);

  [[nodiscard]] Format format() const { return format_; }
  /// The file, with %h, %r and %j filled in; empty for standard output.
  [[nodiscard]] const std::string& path() const { return path_; }
  /// Whether standard output holds CSV or JSON, which a measured command must not write into.
  [[nodiscard]] bool owns_stdout() const { return format_ != Format::table && !file_; }
  /// Bytes that the caller has formatted itself; commit() ends them.
  void write(std::string_view bytes);
  void commit();
  void stream(const Result& part);
  /// Writes the result and its notes, and returns the exit status.
  [[nodiscard]] int finish(const Result& result);

 private:
  std::string path_;
  std::optional<OutputFile> file_;
  std::optional<LiveStream> live_;
  Format format_;
  ResultWriter writer_;
};

}  // namespace pmukit::cli
