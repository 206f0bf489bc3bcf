#include "pmukit/msr/safety/restore.hpp"

#include <algorithm>
#include <cerrno>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr int restore_attempts = 3;

/// Whether the bits in `lane` are as our write of `value` would have left them. msr-safe merges the bits that
/// it allows into the old value; if it does not tell which those are, each bit may be either.
bool stems_from(const SavedRegister& saved, std::uint64_t value, std::uint64_t current, std::uint64_t lane,
                std::optional<std::uint64_t> write_mask) {
  const std::uint64_t allowed = write_mask.value_or(current ^ saved.old);
  return ((current ^ ((saved.old & ~allowed) | (value & allowed))) & lane & ~saved.control.transient) == 0;
}

/// The bits that are still ours: the lanes that hold the old value, or one of ours with or without its enable bits.
std::uint64_t bits_still_ours(const SavedRegister& saved, std::uint64_t current,
                              std::optional<std::uint64_t> write_mask) {
  const Control& control = saved.control;
  std::uint64_t ours = 0;
  for (int low = 0; low < 64; low += std::max<int>(control.lane, 1)) {
    const std::uint64_t lane = low_bits(control.lane) << low & control.mask;
    const auto holds = [&](std::uint64_t value) { return stems_from(saved, value, current, lane, write_mask); };
    const auto holds_ours = [&](std::uint64_t value) { return holds(value) || holds(value & ~control.enable); };
    if (holds(saved.old) || std::any_of(saved.written.begin(), saved.written.end(), holds_ours)) ours |= lane;
  }
  return control.verified ? ours : control.mask;
}

/// The write that gives a counter its old count. Without a full-width alias only some counts can be written, and any
/// other would land next to an overflow, so it becomes 0.
Access counter_write(const SavedRegister& saved) {
  const Control& control = saved.control;
  Access write{.reg = control.register_for(saved.old), .write = true, .value = saved.old};
  if (control.sign_extends_to != 0 && write.reg == control.reg)
    write.value = survives_sign_extension(saved.old, control.sign_extends_to) ? saved.old & low_bits(32) : 0;
  return write;
}

class Restorer {
 public:
  Restorer(Bus& bus, const Changes& changes) : bus_(bus), changes_(changes), states_(changes.registers.size()) {
    result_.failed = {changes.boot_id, changes.pid, changes.driver};
  }

  void restore_registers() {
    const auto& all = changes_.registers;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!all[i].written.empty() && all[i].control.kind == Kind::state) inspect_and_stop(all[i], states_[i]);
    }
    for (std::size_t i = all.size(); i-- > 0;) {
      if (!all[i].written.empty()) put_back(all[i], states_[i]);
    }
    std::reverse(result_.failed.registers.begin(), result_.failed.registers.end());
  }

  void restore_settings(const std::set<std::string>& still_needed) {
    for (auto saved = changes_.settings.rbegin(); saved != changes_.settings.rend(); ++saved) {
      const Setting& setting = saved->setting;
      if (setting.shared && still_needed.contains(setting.name())) continue;
      const auto current = bus_.read_setting(setting);
      // What was only to be preserved may have gone in the meantime, as a task does.
      if (current == saved->old || (!current && !setting.value)) continue;
      if (current && setting.value && current != setting.value) {
        result_.notes.push_back(fmt::format("someone else set {} to {}; it is left so", setting.name(), *current));
        result_.as_found = false;
      } else {
        put_back(*saved);
      }
    }
    std::reverse(result_.failed.settings.begin(), result_.failed.settings.end());
  }

  [[nodiscard]] Restored result() && {
    result_.as_found = result_.as_found && result_.failed.empty() && taken_.empty();
    return std::move(result_);
  }

 private:
  struct State {
    std::optional<std::uint64_t> current;
    std::uint64_t ours = ~std::uint64_t{0};
    bool changed = false;
  };

  std::optional<std::uint64_t> read(const Control& control) {
    std::optional<std::uint64_t> value;
    for (int attempt = 0; attempt < restore_attempts && !value; ++attempt)
      value = bus_.try_read(control.reg, control.name);
    return value;
  }

  void inspect_and_stop(const SavedRegister& saved, State& state) {
    const Control& control = saved.control;
    state.current = read(control);
    if (!state.current) return;
    state.ours = bits_still_ours(saved, *state.current, bus_.write_mask(control.reg));
    if (state.ours != control.mask) {
      taken_.insert(control.reg);
      result_.notes.push_back(fmt::format("someone else has set {} to {:#x}; it is left to them",
                                          describe_register(control.reg, control.name), *state.current));
    }
    const std::uint64_t running = *state.current & control.enable & state.ours;
    if (running == 0) return;
    const std::string comment = control.name + " restore: stop";
    Access stop{control.reg, true, *state.current & ~running, comment};
    bus_.transfer({&stop, 1});
    if (stop.error == 0) state = {read(control).value_or(*state.current), state.ours, true};
    if ((state.current.value_or(running) & running) != 0) still_running_.insert(control.reg);
  }

  /// Nothing if the register needs no write.
  std::optional<Access> restoring_write(const SavedRegister& saved, const State& state) {
    const Control& control = saved.control;
    if (control.kind == Kind::command) {
      return control.neutral ? std::optional(Access{control.reg, true, *control.neutral}) : std::nullopt;
    }
    if (control.kind == Kind::counter) {
      const bool taken = control.guard && taken_.contains(*control.guard);
      // In a dry run nothing counted, so the read would hide a write that a real run makes.
      if (taken || (!bus_.dry_run() && read(control) == saved.old)) return std::nullopt;
      return counter_write(saved);
    }
    const std::uint64_t current = state.current.value_or(saved.old);
    const std::uint64_t value = ((current & ~state.ours) | (saved.old & state.ours)) & ~control.transient;
    if (state.ours == 0 || (state.current == value && control.transient == 0)) return std::nullopt;
    return Access{control.reg, true, value};
  }

  void put_back(const SavedRegister& saved, const State& state) {
    const Control& control = saved.control;
    auto write = restoring_write(saved, state);
    if (!write) {
      result_.count += state.changed ? 1 : 0;
      return;
    }
    // An old count may lie just short of overflow, and PEBS may still be on.
    if (control.guard && still_running_.contains(*control.guard)) return result_.failed.registers.push_back(saved);
    const std::string comment = control.name + " restore";
    write->comment = comment;
    for (int attempt = 0; attempt < restore_attempts; ++attempt) {
      bus_.transfer({&*write, 1});
      // Where msr-safe lets nobody write a counter, it runs on from one user to the next.
      if (control.guard && bus_.is_denied(*write) && bus_.try_read(control.reg, control.name)) {
        result_.as_found = false;
        return;
      }
      if (write->error == 0 && holds(control, write->value, state.ours)) {
        ++result_.count;
        if (control.kind == Kind::counter && write->value == 0 && saved.old != 0) result_.as_found = false;
        return;
      }
    }
    write->comment = control.name;
    result_.notes.push_back(write->error != 0
                                ? bus_.diagnose(*write)
                                : fmt::format("{} does not take its old value {:#x}",
                                              describe_register(control.reg, control.name), write->value));
    result_.failed.registers.push_back(saved);
  }

  bool holds(const Control& control, std::uint64_t value, std::uint64_t ours) {
    // A counter with a guard stands still by now. Its low half shows whichever way it was written.
    if (control.kind == Kind::counter && control.guard) ours = low_bits(32);
    if ((control.kind != Kind::state && !control.guard) || !control.verified) return true;
    const auto current = read(control);
    result_.as_found = result_.as_found && current;
    return ((current.value_or(value) ^ value) & ours & ~control.transient) == 0;
  }

  void put_back(const SavedSetting& saved) {
    int error = 0;
    for (int attempt = 0; attempt < restore_attempts; ++attempt) {
      error = bus_.write_setting(saved.setting, saved.old, "restore");
      if (error == 0) {
        ++result_.count;
        result_.as_found = result_.as_found && bus_.read_setting(saved.setting) == saved.old;
        return;
      }
    }
    result_.as_found = false;
    result_.notes.push_back(
        fmt::format("cannot set {} back to {}: {}", saved.setting.name(), saved.old, error_text(error)));
    if (saved.setting.value) result_.failed.settings.push_back(saved);
  }

  Bus& bus_;
  const Changes& changes_;
  std::vector<State> states_;
  std::set<Register> taken_;
  std::set<Register> still_running_;
  Restored result_;
};

}  // namespace

Restored restore(Bus& bus, const Changes& changes, const std::set<std::string>& still_needed) {
  const MsrDriver present_driver = bus.driver();
  bus.use(changes.driver);
  Restorer restorer(bus, changes);
  restorer.restore_registers();
  restorer.restore_settings(still_needed);
  bus.use(present_driver);
  return std::move(restorer).result();
}

}  // namespace pmukit
