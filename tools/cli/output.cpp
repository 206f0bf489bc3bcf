#include "pmukit/tools/cli/output.hpp"

#include <unistd.h>

#include <tuple>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit::cli {
namespace {

Format chosen_format(const Arguments& arguments) {
  const std::string path = lower(arguments.text("output"));
  const char* by_name = path.ends_with(".json") ? "json" : path.ends_with(".csv") ? "csv" : "table";
  return parse_format(arguments.text("format", by_name));
}

}  // namespace

Options output_options() {
  return {{"format", "FORMAT", "table, csv or json; by default table, or what the name of FILE says"},
          {"output,o", "FILE", "write the results to FILE, in which %h is the host, %r the rank and %j the job"}};
}

void print(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text)) refuse("cannot write the output: {}", error_text(error));
}

void note(std::string_view text) {
  std::string message = "pmukit: ";
  for (const char c : text) message += c == '\n' ? "\n        " : std::string(1, c);
  std::ignore = write_all(STDERR_FILENO, message + "\n");
}

Output::Output(const Arguments& arguments)
    : format_(chosen_format(arguments)), writer_(format_, [this](std::string_view bytes) { write(bytes); }) {
  if (arguments.text("output", "-") == "-") return;
  path_ = expand_rank_pattern(arguments.text("output"));
  file_.emplace(path_);
}

void Output::write(std::string_view bytes) {
  if (live_) return live_->write(bytes);
  if (file_) return file_->write(bytes);
  print(bytes);
}

void Output::commit() {
  if (live_) live_->flush();
  if (file_) file_->commit();
}

void Output::stream(const Result& part) {
  if (!live_) live_.emplace(file_ ? file_->descriptor() : STDOUT_FILENO, file_ ? path_ : "the output");
  writer_.stream(part);
  if (file_) file_->show_early();
}

int Output::finish(const Result& result) {
  constexpr int ended_by_signal = 128;
  if (result.invalid || result.command_status > ended_by_signal) CommandFiles::mark_failed();
  if (live_) live_->flush();
  if (const auto rank = launcher_rank()) {
    Result ranked = result;
    ranked.facts.emplace_back("rank", rank->describe());
    writer_.finish(ranked);
  } else {
    writer_.finish(result);
  }
  commit();
  for (const std::string& text : result.notes) note(text);
  return result.invalid ? static_cast<int>(Fault::invalid) : result.command_status;
}

}  // namespace pmukit::cli
