#pragma once

#include <optional>
#include <string>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/cli/command.hpp"
#include "pmukit/tools/cli/output.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit::cli {

/// --machine and --root.
[[nodiscard]] Options machine_options();
/// --dry-run and --trace.
[[nodiscard]] Options trace_options();
/// -C, --workload, --duration, --access and the rest, with all the above and the catalogue's options.
[[nodiscard]] Options measure_options();
/// -p, which measure_options_from() reads too.
[[nodiscard]] Options pid_option();

/// The machine that a command line names, with its trace.
class CommandHost {
 public:
  explicit CommandHost(const Arguments& arguments, bool kernel_by_default = true);
  CommandHost(const CommandHost&) = delete;
  ~CommandHost();

  [[nodiscard]] Host& operator*() { return host_; }
  [[nodiscard]] Host* operator->() { return &host_; }
  /// Writes the result, or for a dry run nothing more, and returns the exit status.
  [[nodiscard]] int finish(Output& output, const Result& result);

 private:
  [[nodiscard]] HostOptions options_from(const Arguments& arguments, bool kernel_by_default);
  void trace(std::string_view line);
  void write_trace(const std::function<void()>& step);

  bool dry_run_;
  std::optional<OutputFile> trace_file_;
  std::optional<LiveStream> trace_stream_;
  bool traced_ = false;
  std::string trace_error_;
  Host host_;
};

[[nodiscard]] MeasureOptions measure_options_from(const Arguments& arguments, const Output& output);

}  // namespace pmukit::cli
