#include "pmukit/tools/measure/experiment/run_log.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit {
namespace {

std::string with_rank_code(const std::string& pattern) {
  if (pattern.find("%r") != std::string::npos) return pattern;
  std::filesystem::path path = pattern;
  return path.replace_extension(".%r" + path.extension().string());
}

/// The files that the pattern names for any host, rank and job.
std::vector<std::string> files_of_all_ranks(std::string_view pattern) {
  std::string wild;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view code = pattern.substr(i, 2);
    const bool is_code = code == "%r" || code == "%h" || code == "%j" || code == "%%";
    wild += !is_code       ? (pattern[i] == '/' ? "/" : std::string{'\\', pattern[i]})
            : code == "%%" ? "%"
            : code == "%r" ? "[0-9]*"
                           : "*";
    i += is_code ? 1 : 0;
  }
  glob_t found{};
  glob(wild.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

RunLog::RunLog(const Experiment& experiment, const std::string& pattern, int ranks)
    : experiment_path_(experiment.path),
      fingerprint_(experiment.fingerprint()),
      header_(render({.tables = {empty_run_table(experiment.parameters)}}, Format::csv)),
      path_(expand_rank_pattern(ranks > 1 ? with_rank_code(pattern) : pattern)) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (lower(path_).ends_with(".json") || path_ == "-" || (exists(status) && !is_regular_file(status))) {
    bad_input(
        "the results of an experiment are added to a CSV file, which '{}' is not.\n--format json prints them as JSON "
        "too.",
        path_);
  }
  CommandFiles::declare(path_, CommandFiles::Use::log);
  if (exists(status)) std::ignore = read_own(read_file(path_, max_results_bytes));
  // One process with %h in the name is one of several hosts that each run the whole experiment.
  const bool whole_on_each_host = ranks == 1 && pattern.find("%h") != std::string::npos;
  for (const std::string& names :
       whole_on_each_host ? std::set<std::string>() : std::set{pattern, with_rank_code(pattern)}) {
    for (const std::string& other : files_of_all_ranks(names)) {
      if (other == path_) continue;
      const std::string text = read_file(other, max_results_bytes);
      if (is_run_table(text) && !header_.starts_with(text)) read_runs(text, other);
    }
  }
}

std::optional<std::size_t> RunLog::read_runs(std::string_view text, const std::string& path) {
  RunReader reader(text, path);
  if (!equal_ignoring_case(render({.tables = {reader.header()}}, Format::csv), header_)) return std::nullopt;
  const std::size_t experiment = reader.header().column("experiment");
  for (auto rows = reader.next(); !rows.empty(); rows = reader.next()) {
    if (!equal_ignoring_case(rows[0][experiment].text(), fingerprint_)) return std::nullopt;
    done_.insert(
        static_cast<std::size_t>(std::clamp<double>(rows[0][0].number().value_or(0), 0, max_experiment_runs + 1)));
  }
  return reader.whole_bytes();
}

std::size_t RunLog::read_own(std::string_view text) {
  if (header_.starts_with(text)) return 0;
  if (!is_run_table(text))
    bad_input("{} exists and is not a table of 'pmukit run'. Move it, or give -o another name", path_);
  const auto whole = read_runs(text, path_);
  if (!whole) {
    bad_input(
        "{} has changed since {} was begun, or the machine or seed has.\nUndo the change to resume. To start afresh, "
        "move {} away or give -o another name.",
        experiment_path_, path_, path_);
  }
  return *whole;
}

void RunLog::open() {
  const AsInvokingUser user;
  file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) bad_input("cannot write '{}': {}", path_, error_text(errno));
  // Some cluster file systems have no locks, which is no reason not to run.
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Busy(fmt::format("another 'pmukit run' is adding to {}", path_));
  const auto text = read_to_end(file_.get(), max_results_bytes);
  if (!text) refuse("cannot read {}: {}", path_, error_text(errno));
  const std::size_t whole = read_own(*text);
  if (whole < text->size() && ftruncate(file_.get(), static_cast<off_t>(whole)) != 0)
    refuse("cannot write {}: {}", path_, error_text(errno));
  if (whole == 0 || (*text)[whole - 1] != '\n') write(whole == 0 ? header_ : "\n");
}

void RunLog::append(const Table& rows) { write(render({.tables = {rows}}, Format::csv).substr(header_.size())); }

void RunLog::write(std::string_view bytes) {
  int error = write_all(file_.get(), bytes);
  if (error == 0 && fdatasync(file_.get()) != 0) error = errno;
  if (error != 0)
    refuse("cannot write {}: {}.\nThe runs before this one are kept; run again to resume.", path_, error_text(error));
}

}  // namespace pmukit
