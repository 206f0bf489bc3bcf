#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// The kernel takes all perf events off a process that runs a setuid or an execute-only program, and they read on with
/// no error. This follows a command with two more events, which show whether that has happened.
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
  [[nodiscard]] bool lost_from_the_start();
  /// To be called before it is ended, which may be before it has come to run.
  void note_stop() { std::ignore = lost_from_the_start(); }
  /// When it has ended, having used `cpu_time` with its children.
  [[nodiscard]] bool lost(std::optional<Nanoseconds> cpu_time) const;

 private:
  [[nodiscard]] bool never_seen_to_run() const;

  Machine& machine_;
  int pid_;
  int first_fault_;  // Any program takes a page fault at its first instruction.
  int clock_;        // It runs while the command or one of its children does.
  Nanoseconds before_exec_ = 0;
  bool lost_ = false;
};

}  // namespace pmukit
