#pragma once

#include <set>
#include <string>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/measure/experiment/experiment.hpp"

namespace pmukit {

/// The results file of one rank, to which whole runs are added.
class RunLog {
 public:
  /// `pattern` may hold %h and %r. Ranks never share a file: without %r, each of several gets ".RANK" before ".csv".
  /// Only reads; bad input if the file belongs to another experiment, or to this one before a change.
  RunLog(const Experiment& experiment, const std::string& pattern, int ranks);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// The runs in this file and in those of the other ranks, however many there were.
  [[nodiscard]] const std::set<std::size_t>& done() const { return done_; }

  /// Makes or locks the file, and drops the torn start of a run from its end.
  void open();
  /// The rows are on the disk when it returns.
  void append(const Table& rows);

 private:
  /// The bytes of the header and whole runs; nothing if the file is not of this experiment.
  std::optional<std::size_t> read_runs(std::string_view text, const std::string& path);
  [[nodiscard]] std::size_t read_own(std::string_view text);
  void write(std::string_view bytes);

  std::string experiment_path_, fingerprint_, header_, path_;
  std::set<std::size_t> done_;
  Descriptor file_;
};

}  // namespace pmukit
