#pragma once

#include <optional>
#include <string_view>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// The kernel takes all perf events off a process that runs a setuid or an execute-only program, and they read on with
/// no error. This follows a command with one more event, whose clock shows whether that has happened.
class ExecWatch {
 public:
  static constexpr std::string_view remedy =
      "the kernel stopped following the command: it does so when a process runs a program that is setuid, setgid or "
      "not readable, or has file capabilities.\nMeasure a readable copy without these, or whole CPUs with -C.";

  /// The process has yet to run the command.
  ExecWatch(Machine& machine, int pid);
  ExecWatch(const ExecWatch&) = delete;
  ~ExecWatch();

  /// To be called once it has.
  void note_exec();
  /// While it runs, this is known only of the command itself, and not of what that runs in turn.
  [[nodiscard]] bool lost_from_the_start() const;
  /// When it has ended, having used `cpu_time` with its children.
  [[nodiscard]] bool lost(std::optional<Nanoseconds> cpu_time) const;

 private:
  [[nodiscard]] int open() const;
  [[nodiscard]] std::optional<Nanoseconds> time_followed() const;

  Machine& machine_;
  int pid_;
  int descriptor_;
  Nanoseconds before_exec_ = 0;
};

}  // namespace pmukit
