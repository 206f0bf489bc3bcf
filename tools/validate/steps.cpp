#include "pmukit/tools/validate/steps.hpp"

#include <unistd.h>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"

namespace pmukit {
namespace {

std::string step_line(const std::string& name, const Value& found) {
  return to_json(Value::Map{{"step", name}, {"found", found}}) + "\n";
}

}  // namespace

Steps::Steps(std::string path, const std::string& identity, OnProgress on_progress)
    : path_(std::move(path)),
      heading_(to_json(Value::Map{{"unfinished_validation", identity}})),
      on_progress_(std::move(on_progress)) {
  const AsInvokingUser user;
  if (path_.empty() || access(path_.c_str(), F_OK) != 0) return;
  const std::string text = try_read_file(path_).value_or("");
  // A line counts only if it has its end: the machine may have stopped while it was written.
  const auto whole_lines = lines(std::string_view(text).substr(0, text.rfind('\n') + 1));
  if (whole_lines.empty() || whole_lines[0] != heading_) {
    bad_input(
        "{} is not from this validation: the machine, the options or the event lists differ.\nRun that one "
        "again to finish it, or remove the file, or write the report elsewhere.",
        path_);
  }
  for (const std::string_view line : std::span(whole_lines).subspan(1)) {
    if (line.empty()) continue;
    const Value step = parse_json(line, path_);
    earlier_[step["step"].text()] = step["found"];
  }
}

void Steps::start_over() {
  work_.clear();
  done_ = total_ = steps_resumed_ = 0;
}

void Steps::expect(const std::string& name, std::size_t work) {
  work_[name] = work;
  total_ += work;
  if (earlier_.contains(name)) done_ += work;
}

Value Steps::take(const std::string& name, const std::function<Value()>& measure) {
  if (const auto known = earlier_.find(name); known != earlier_.end()) {
    ++steps_resumed_;
    return known->second;
  }
  if (interruption().signal == 0) show_progress();
  Value found = measure();
  if (interruption().signal != 0) return found;
  keep(name, found);
  done_ += work_.at(name);
  if (done_ == total_) show_progress();
  return found;
}

void Steps::show_progress() const {
  if (on_progress_ && work_.size() > 1) on_progress_(done_, total_);
}

void Steps::keep(const std::string& name, const Value& found) {
  if (path_.empty()) return;
  if (!file_) {
    file_.emplace(path_).write(heading_ + "\n");
    for (const auto& [earlier_name, earlier_found] : earlier_) file_->write(step_line(earlier_name, earlier_found));
    file_->replace();
  }
  file_->write(step_line(name, found));
}

std::string Steps::finish() {
  if (interruption().signal != 0) {
    return file_ || !earlier_.empty() ? fmt::format("the run was interrupted; the same command goes on from {}", path_)
                                      : "the run was interrupted";
  }
  const AsInvokingUser user;
  if (!path_.empty()) unlink(path_.c_str());
  if (steps_resumed_ == 0) return "";
  return fmt::format("{} of {} steps are those of an earlier run that was cut short", steps_resumed_, work_.size());
}

std::size_t work_of_setting_up(std::uint64_t bytes) {
  constexpr std::uint64_t bytes_in_a_run = 4 << 20;
  return 1 + bytes / bytes_in_a_run;
}

}  // namespace pmukit
