#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// The steps of a validation. It tells how far they have come, and keeps what each found in a file, from which a run
/// that was cut short goes on.
class Steps {
 public:
  using OnProgress = std::function<void(std::size_t done, std::size_t total)>;

  /// With no `path` nothing is kept. Only reads; bad input if the file is of a run with another `identity`.
  Steps(std::string path, const std::string& identity, OnProgress on_progress);

  /// Forgets the steps announced, for a run that goes on to another route.
  void start_over();
  /// Announces a step, before any is taken. `work` is about the number of runs that it takes.
  void expect(const std::string& name, std::size_t work);
  /// What an earlier run found in this step, or else what `measure` does. That is kept unless a signal has come.
  [[nodiscard]] Value take(const std::string& name, const std::function<Value()>& measure);
  /// Removes the file once all steps are done. Returns what there is to tell the user, if anything.
  [[nodiscard]] std::string finish();

 private:
  void keep(const std::string& name, const Value& found);
  void show_progress() const;

  std::string path_;
  std::string heading_;
  OnProgress on_progress_;
  std::map<std::string, Value> earlier_;
  std::map<std::string, std::size_t> work_;
  std::size_t done_ = 0, total_ = 0;
  std::size_t steps_resumed_ = 0;
  std::optional<OutputFile> file_;
};

/// The work of mapping and touching so many bytes, in the unit of Steps::expect().
[[nodiscard]] std::size_t work_of_setting_up(std::uint64_t bytes);

}  // namespace pmukit
