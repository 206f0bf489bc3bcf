#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/plan.hpp"
#include "pmukit/msr/safety/changes.hpp"

namespace pmukit {

class Guardian;
class Journal;

/// Says that a register holds what we never wrote.
[[nodiscard]] std::string someone_else_set(const Access& read);

/// The only way to change a machine. It locks what plans use, journals old values before the first change, and puts
/// everything back when it ends, however it ends.
class Session {
 public:
  /// First restores what runs that died have left.
  explicit Session(Bus& bus);
  Session(const Session&) = delete;
  ~Session();

  [[nodiscard]] Bus& bus() const { return bus_; }

  /// Throws Busy, with its PID, if another run holds one of these registers.
  void expect_free(std::span<const Control> controls) const;
  /// Locks all that the plans use, makes their settings, checks their requirements and saves their registers.
  void admit(std::span<const Plan* const> plans);
  void admit(const Plan& plan);
  /// What an admitted register held before; nothing for a command.
  [[nodiscard]] std::optional<std::uint64_t> old_value(const Register& reg) const;

  /// Makes writes of admitted plans, in order. The accesses returned tell errors and times.
  /// A counter that msr-safe lets nobody write is passed over, since differences need no certain start.
  std::vector<Access> write(std::span<const Write* const> writes);
  /// As write(), but refuses with a diagnosis if one fails.
  void write_or_refuse(std::span<const Write> writes);

  /// Whether the register holds this already, as far as we know.
  [[nodiscard]] bool holds(const Write& write) const;
  [[nodiscard]] bool has_written(const Register& reg) const { return shadows_[index_of_.at(reg)].mask != 0; }

  struct Mismatch {
    Access read;
    Status status = Status::ok;
    std::string message;
  };
  /// Reads controls back. One that differs is `write_ignored` if it was never seen to hold the value, else `disturbed`.
  [[nodiscard]] std::vector<Mismatch> verify(std::span<const Register> controls);

  /// Whether verify() has found that someone else changed it. It is then theirs, and must not be written again.
  [[nodiscard]] bool is_taken(const Register& reg) const { return shadows_[index_of_.at(reg)].theirs.has_value(); }

  /// Restores and unlocks. False if something could not be put back. The session can then be used afresh.
  bool finish();
  /// Whether the last finish() read back, in all that had changed, what was there before.
  [[nodiscard]] bool left_as_found() const { return as_found_; }
  /// Whether it holds anything: between the first admit() that does, and finish().
  [[nodiscard]] bool is_open() const { return changes_.pid != 0; }
  /// Unlocks, and leaves the changes in place on purpose.
  void keep_changes();

  /// What a user should hear: recoveries, failed restores, registers left to others.
  [[nodiscard]] std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  struct Shadow {
    std::uint64_t value = 0;
    std::uint64_t before = 0;             // The last value known to have been in it.
    std::uint64_t mask = 0;               // The bits written so far.
    std::optional<std::uint64_t> theirs;  // What someone else has put in it.
    bool read_only = false;               // By msr-safe's allowlist.
  };

  void claim(const std::vector<std::string>& keys);
  void expect_unclaimed(const std::vector<std::string>& keys) const;
  void apply(const Setting& setting);
  void save(const std::vector<const Control*>& controls);
  void expect_allowed(const Write& write);
  [[nodiscard]] std::optional<Mismatch> compare(const Access& read);
  void record(const std::string& lines);
  [[nodiscard]] std::string remember(std::size_t index, std::uint64_t value);
  void forget();

  Bus& bus_;
  Changes changes_;
  std::vector<Shadow> shadows_;  // Parallel to changes_.registers.
  std::unordered_map<std::string, std::size_t> index_of_key_;
  std::map<Register, std::size_t> index_of_;
  std::unique_ptr<Journal> journal_;
  std::unique_ptr<Guardian> guardian_;
  std::vector<std::string> notes_;
  bool as_found_ = true;
};

}  // namespace pmukit
