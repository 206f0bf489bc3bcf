#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "pmukit/msr/machine.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

using LineSink = std::function<void(std::string_view line)>;

/// Every register access passes here: it takes the chosen route, is logged, and in a dry run is held back.
class Bus {
 public:
  explicit Bus(Machine& machine, LineSink trace = {}, bool dry_run = false)
      : machine_(machine), trace_(std::move(trace)), dry_run_(dry_run) {}

  [[nodiscard]] Machine& machine() const { return machine_; }
  [[nodiscard]] bool dry_run() const { return dry_run_; }
  [[nodiscard]] MsrDriver driver() const { return driver_; }
  void use(MsrDriver driver);

  /// Whether accesses to many CPUs are made side by side, in one system call.
  [[nodiscard]] bool batches() const { return batches_; }
  /// The bits of a register that the route lets us change. Nothing if msr-safe does not tell.
  [[nodiscard]] std::optional<std::uint64_t> write_mask(const Register& reg);
  /// Whether msr-safe's allowlist turned this access down, so that it changed nothing.
  [[nodiscard]] bool is_denied(const Access& access) const;

  /// Makes the accesses in order, in one system call where msr-safe allows. Each has its own error and time.
  /// After a write fails, later writes to the same CPU or device are cancelled, except within one batch.
  void transfer(std::span<Access> accesses);
  [[nodiscard]] std::optional<std::uint64_t> try_read(const Register& reg, std::string_view comment = {});
  /// Refuses with a diagnosis if the register cannot be read.
  [[nodiscard]] std::uint64_t read(const Register& reg, std::string_view comment = {});
  /// As read(), but nothing if the hardware has no such register.
  [[nodiscard]] std::optional<std::uint64_t> read_unless_absent(const Register& reg, std::string_view comment);
  /// What was tried, why it failed and what to do, for an access with an error.
  [[nodiscard]] std::string diagnose(const Access& failed) const;

  [[nodiscard]] std::optional<std::string> read_setting(const Setting& setting);
  [[nodiscard]] int write_setting(const Setting& setting, const std::string& value, std::string_view comment);

  [[nodiscard]] bool tracing() const { return static_cast<bool>(trace_); }
  /// A line for an access that is no register's: `what` is "W perf 2 0x4 0x1cd".
  void log(std::string_view what, std::string_view comment, int error = 0);
  void comment(std::string_view text);
  /// Ends the trace for this copy of the process.
  void stop_tracing() { trace_ = {}; }

 private:
  void transfer_one(Access& access);
  void rehearse(Access& access);
  [[nodiscard]] bool transfer_batch(std::span<Access> accesses);
  void read_allowlist();
  void log(const Access& access);

  Machine& machine_;
  LineSink trace_;
  bool dry_run_;
  MsrDriver driver_ = MsrDriver::msr;
  bool batches_ = false;
  bool assumed_idle_ = false;
  bool has_read_allowlist_ = false;
  std::map<std::uint64_t, std::uint64_t> write_masks_;  // msr-safe's, by address.
  std::map<Register, std::uint64_t> withheld_;          // What a dry run would have written.
  std::map<std::string, std::string> withheld_settings_;
};

}  // namespace pmukit
