#include "pmukit/msr/session.hpp"

#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/safety/guardian.hpp"
#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

/// In the order of first use, which a restore reverses.
std::vector<const Control*> controls_changed_by(std::span<const Plan* const> plans) {
  std::vector<const Control*> controls;
  for (const Plan* plan : plans) {
    for (const auto* writes : {&plan->set_up, &plan->start, &plan->stop, &plan->tear_down}) {
      for (const Write& write : *writes) controls.push_back(&write.control);
    }
    for (const Control& control : plan->wiped) controls.push_back(&control);
  }
  return controls;
}

/// What a shared setting was before the first of the runs that hold it.
std::optional<std::string> value_before_sharing(Machine& machine, const std::string& path) {
  for (const FoundJournal& other : find_journals(machine)) {
    if (!other.trusted || !other.this_boot || !other.changes) continue;
    for (const SavedSetting& saved : other.changes->settings) {
      if (saved.setting.name() == path) return saved.old;
    }
  }
  return std::nullopt;
}

void replace_if_killed(std::unique_ptr<Guardian>& guardian, Bus& bus, const std::string& journal_path) {
  try {
    if (!guardian->is_alive()) guardian = std::make_unique<Guardian>(bus, journal_path);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the count goes on, and the next check tries again.
  }
}

}  // namespace

std::string someone_else_set(const Access& read) {
  return fmt::format("someone else set {} to {:#x} during the run", describe_register(read.reg, read.comment),
                     read.value);
}

Session::Session(Bus& bus) : bus_(bus), notes_(recover(bus).notes) {}

Session::~Session() {
  try {
    finish();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the journal stays, and the next run restores it.
  }
}

void Session::expect_free(std::span<const Control> controls) const {
  std::vector<std::string> keys;
  for (const Control& control : controls) keys.push_back(control.key());
  expect_unclaimed(keys);
}

void Session::expect_unclaimed(const std::vector<std::string>& keys) const {
  for (const FoundJournal& other : find_journals(bus_.machine())) {
    if (!other.live || !other.changes || (journal_ && other.path == journal_->path())) continue;
    for (const std::string& key : keys) {
      if (!other.changes->claims.contains(key)) continue;
      throw Busy(fmt::format("another run of pmukit (PID {}) holds '{}'.\nWait for it, or choose other CPUs or boxes.",
                             other.changes->pid, key));
    }
  }
}

// Each run publishes its claims before it looks at the others', so two can never both go on, even with no mutex
// between users.
void Session::claim(const std::vector<std::string>& keys) {
  if (changes_.pid == 0) {
    changes_ = {boot_id(bus_.machine()), getpid(), bus_.driver()};
    if (!bus_.dry_run() && bus_.machine().local_path("/run")) {
      journal_ = std::make_unique<Journal>(bus_.machine(), changes_);
      guardian_ = std::make_unique<Guardian>(bus_, journal_->path());
    }
  }
  std::optional<JournalMutex> mutex;
  if (journal_) mutex.emplace(journal_->folder());
  expect_unclaimed(keys);
  std::string lines;
  for (const std::string& key : keys) {
    if (changes_.claims.insert(key).second) lines += journal_line::claim(key);
  }
  record(lines);
  expect_unclaimed(keys);
}

void Session::record(const std::string& lines) {
  if (journal_ && !lines.empty()) journal_->append(lines);
}

std::string Session::remember(std::size_t index, std::uint64_t value) {
  return changes_.registers[index].written.insert(value).second && journal_ ? journal_line::value(index, value) : "";
}

void Session::admit(const Plan& plan) {
  const Plan* one = &plan;
  admit({&one, 1});
}

void Session::admit(std::span<const Plan* const> plans) {
  const std::vector<const Control*> controls = controls_changed_by(plans);
  std::vector<std::string> keys;
  bool changes_something = !controls.empty();
  for (const Control* control : controls) {
    if (control->kind != Kind::command) keys.push_back(control->key());
  }
  for (const Plan* plan : plans) {
    for (const Control& control : plan->reserved) keys.push_back(control.key());
    for (const Setting& setting : plan->settings) {
      if (!setting.shared && setting.value) keys.push_back(setting.name());
      changes_something = true;
    }
  }
  if (changes_something || !keys.empty()) claim(keys);
  for (const Plan* plan : plans) {
    for (const Setting& setting : plan->settings) apply(setting);
  }
  std::set<std::pair<Register, std::uint64_t>> checked;
  for (const Plan* plan : plans) {
    for (const Requirement& required : plan->requirements) {
      if (!checked.emplace(required.reg, required.clear).second) continue;
      // A dry run has not made the settings, so what they would free is still in use.
      const bool set = (bus_.try_read(required.reg, "must be clear").value_or(0) & required.clear) != 0;
      if (set && (!bus_.dry_run() || changes_.settings.empty())) refuse("{}", required.refusal);
    }
  }
  save(controls);
  for (const Plan* plan : plans) {
    for (const Write& write : plan->start) expect_allowed(write);
    for (const Write& write : plan->set_up) {  // A dry run has nothing to read back.
      if (bus_.dry_run() && write.control.kind == Kind::state && write.control.verified) expect_allowed(write);
    }
    std::string lines;
    for (const Control& control : plan->wiped) lines += remember(index_of_.at(control.reg), 0);
    record(lines);
  }
}

// What is set up is read back before the subject runs. A starting write is not, so its mask is checked instead.
void Session::expect_allowed(const Write& write) {
  const Control& control = write.control;
  const std::uint64_t allowed = bus_.write_mask(control.reg).value_or(~std::uint64_t{0});
  const std::uint64_t old = changes_.registers[index_of_.at(control.reg)].old;
  const std::uint64_t dropped = (write.value ^ old) & control.mask & ~allowed;
  if (dropped == 0) return;
  refuse(
      "cannot write {}: msr-safe's allowlist does not let bits {:#x} change.\n'pmukit doctor --allowlist' prints the "
      "list that is needed.",
      describe_register(control.reg, control.name), dropped);
}

std::optional<std::uint64_t> Session::old_value(const Register& reg) const {
  const SavedRegister& saved = changes_.registers.at(index_of_.at(reg));
  return saved.control.kind != Kind::command ? std::optional(saved.old) : std::nullopt;
}

void Session::apply(const Setting& setting) {
  const auto same = [&](const SavedSetting& made) { return made.setting.name() == setting.name(); };
  if (setting.value && std::any_of(changes_.settings.begin(), changes_.settings.end(), same)) return;
  std::optional<JournalMutex> mutex;
  if (journal_ && setting.shared) mutex.emplace(journal_->folder());
  const auto current = bus_.read_setting(setting);
  if (!current && !setting.value) return;
  if (!current) refuse("cannot read {}, so it could not be put back", setting.name());
  const auto original = setting.shared ? value_before_sharing(bus_.machine(), setting.name()) : std::nullopt;
  SavedSetting& saved = changes_.settings.emplace_back(SavedSetting{setting, original.value_or(*current)});
  if (setting.approximate) saved.setting.value.reset();
  record(journal_line::setting(saved));
  if (!setting.value || setting.value == current) return;
  if (const int error = bus_.write_setting(setting, *setting.value, setting.comment)) {
    refuse("cannot {} ({} = {}): {}.", setting.comment, setting.name(), *setting.value, error_text(error));
  }
}

void Session::save(const std::vector<const Control*>& controls) {
  auto& saved = changes_.registers;
  const std::size_t first_new = saved.size();
  std::set<std::size_t> altered;
  std::map<std::size_t, std::uint64_t> must_be_idle;
  for (const Control* control : controls) {
    const auto [entry, is_new] = index_of_key_.try_emplace(control->key(), saved.size());
    const std::size_t index = entry->second;
    index_of_[control->reg] = index;
    if (is_new) saved.push_back({*control});
    Control& merged = saved[index].control;
    const std::uint64_t fresh = control->enable & control->mask & ~(is_new ? 0 : merged.enable & merged.mask);
    if (is_new || fresh != 0 || (control->mask & ~merged.mask) != 0) altered.insert(index);
    if (fresh != 0) must_be_idle[index] |= fresh;
    merged.mask |= control->mask;
    merged.enable |= control->enable;
    merged.transient |= control->transient;
  }
  shadows_.resize(saved.size());

  std::vector<Access> reads;
  for (std::size_t i = first_new; i < saved.size(); ++i) {
    if (saved[i].control.kind != Kind::command)
      reads.push_back({.reg = saved[i].control.reg, .comment = saved[i].control.name});
  }
  bus_.transfer(reads);
  for (const Access& read : reads) {
    if (read.error != 0) refuse("{}", bus_.diagnose(read));
    const std::size_t index = index_of_.at(read.reg);
    saved[index].old = shadows_[index].value = shadows_[index].before = read.value;
    shadows_[index].read_only = bus_.write_mask(read.reg) == 0U;
  }
  for (const auto& [index, bits] : must_be_idle) {
    if ((saved[index].old & bits) == 0) continue;
    if (bus_.dry_run() && !changes_.settings.empty()) {
      saved[index].old = shadows_[index].value = 0;
      bus_.comment(saved[index].control.name + " is assumed to be idle once the settings are made");
      continue;
    }
    throw Busy(
        fmt::format("{} holds {:#x}: someone else is counting with it.\n'pmukit doctor' lists the counters in use.",
                    describe_register(saved[index].control.reg, saved[index].control.name), saved[index].old));
  }
  std::string lines;
  for (const std::size_t index : altered) lines += journal_ ? journal_line::saved_register(index, saved[index]) : "";
  record(lines);
}

std::vector<Access> Session::write(std::span<const Write* const> writes) {
  struct Made {
    const Control* control;
    std::size_t index;
    bool first;  // No write had reached the register before.
    std::string comment;
  };
  std::vector<Made> made;
  std::vector<Access> accesses;
  std::string lines;
  made.reserve(writes.size());  // The accesses point at its comments.
  accesses.reserve(writes.size());
  for (const Write* write : writes) {
    const Control& control = write->control;
    const std::size_t index = index_of_.at(control.reg);
    Shadow& shadow = shadows_[index];
    const std::uint64_t value = (shadow.value & ~control.mask & ~control.transient) | (write->value & control.mask);
    const bool dispensable = control.kind == Kind::counter && control.guard;
    shadow.mask |= control.mask;
    if (shadow.read_only && (dispensable || value == shadow.value)) continue;
    shadow.value = value;
    const bool explained = bus_.tracing() && !write->fields.empty();
    made.push_back({&control, index, changes_.registers[index].written.empty(),
                    explained ? control.name + " " + write->fields : ""});
    lines += remember(index, value);
    if (control.unechoed != 0) lines += remember(index, value & ~control.unechoed);
    accesses.push_back({.reg = control.register_for(value),
                        .write = true,
                        .value = value,
                        .comment = explained ? made.back().comment : control.name,
                        .dispensable = dispensable});
  }
  record(lines);
  bus_.transfer(accesses);
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    accesses[i].comment = made[i].control->name;
    if (accesses[i].error == 0) continue;
    // A register that no write has reached needs no restore, which would fail for the same reason.
    const auto reached = [&](const Access& other) { return other.reg == accesses[i].reg && other.error == 0; };
    if (made[i].first && std::none_of(accesses.begin(), accesses.end(), reached))
      changes_.registers[made[i].index].written.clear();
    if (bus_.is_denied(accesses[i])) shadows_[made[i].index].read_only = accesses[i].dispensable;
  }
  std::erase_if(accesses, [&](const Access& access) { return access.dispensable && bus_.is_denied(access); });
  return accesses;
}

void Session::write_or_refuse(std::span<const Write> writes) {
  std::vector<const Write*> all;
  for (const Write& one : writes) all.push_back(&one);
  for (const Access& access : write(all)) {
    if (access.error != 0) refuse("{}", bus_.diagnose(access));
  }
}

bool Session::holds(const Write& write) const {
  const Shadow& shadow = shadows_[index_of_.at(write.control.reg)];
  const std::uint64_t bits = write.control.mask & ~write.control.transient;
  return (bits & ~shadow.mask) == 0 && ((shadow.value ^ write.value) & bits) == 0;
}

std::vector<Session::Mismatch> Session::verify(std::span<const Register> controls) {
  if (guardian_ && !controls.empty()) replace_if_killed(guardian_, bus_, journal_->path());
  std::vector<Access> reads;
  std::vector<Access> taken;
  for (const Register& reg : controls) {
    const auto found = index_of_.find(reg);
    if (found == index_of_.end()) continue;
    const Control& control = changes_.registers[found->second].control;
    if (const auto theirs = shadows_[found->second].theirs) {
      taken.push_back({.reg = reg, .value = *theirs, .comment = control.name});
    } else if (control.kind == Kind::state && (control.verified || control.transient != 0)) {
      reads.push_back({.reg = reg, .comment = control.name});
    }
  }
  bus_.transfer(reads);
  reads.insert(reads.end(), taken.begin(), taken.end());
  std::vector<Mismatch> mismatches;
  for (const Access& read : reads) {
    if (read.error != 0) {
      mismatches.push_back({read, status_of_error(read.error), bus_.diagnose(read)});
    } else if (auto mismatch = bus_.dry_run() ? std::nullopt : compare(read)) {
      mismatches.push_back(std::move(*mismatch));
    }
  }
  return mismatches;
}

std::optional<Session::Mismatch> Session::compare(const Access& read) {
  const std::size_t index = index_of_.at(read.reg);
  const SavedRegister& saved = changes_.registers[index];
  const Control& control = saved.control;
  Shadow& shadow = shadows_[index];
  const std::uint64_t echoed = control.verified ? ~control.transient & ~control.unechoed : 0;
  // A freeze bit may read as 0 while it is set, but never the reverse. An enable bit may be in a part of the register
  // that we have yet to write.
  const std::uint64_t never_set_by_us = (control.transient | (control.enable & control.mask)) & ~shadow.value;
  const std::uint64_t wrong = ((read.value ^ shadow.value) & shadow.mask & echoed) | (read.value & never_set_by_us);
  const std::uint64_t others = ~shadow.mask & echoed;
  shadow.value = (shadow.value & ~others) | (read.value & others);
  if (wrong == 0 && !shadow.theirs) {
    shadow.before = read.value;
    return std::nullopt;
  }
  // Bits that kept an earlier value were dropped; any other change is someone else's.
  const bool was_seen_to_hold = ((shadow.value ^ shadow.before) & wrong) == 0;
  const bool is_earlier = ((read.value ^ shadow.before) & wrong) == 0 || saved.written.contains(read.value);
  const bool ignored = !shadow.theirs && !was_seen_to_hold && is_earlier;
  if (ignored) record(remember(index, read.value));
  if (!ignored) shadow.theirs = read.value;
  if (!ignored) return {{read, Status::disturbed, someone_else_set(read)}};
  const bool masked = (wrong & ~bus_.write_mask(read.reg).value_or(0)) != 0;
  return {{read, Status::write_ignored,
           fmt::format("{} reads {:#x}, but {:#x} was written: {}", describe_register(read.reg, read.comment),
                       read.value, shadow.value,
                       masked ? "msr-safe drops the bits outside its allowlist's mask"
                              : "the write did not take, as under a hypervisor that swallows writes")}};
}

bool Session::finish() {
  if (changes_.pid != getpid()) {  // Unused, or the copy in a child that the caller forked.
    std::ignore = guardian_.release();
    return true;
  }
  if (!changes_.empty()) bus_.comment("restore");
  const Restored restored = journal_ ? close_journal(bus_, journal_->path(), changes_) : restore(bus_, changes_, {});
  notes_.insert(notes_.end(), restored.notes.begin(), restored.notes.end());
  as_found_ = restored.as_found;
  forget();
  return restored.failed.empty();
}

void Session::keep_changes() {
  if (journal_) unlink(journal_->path().c_str());
  forget();
}

void Session::forget() {
  guardian_.reset();
  journal_.reset();
  changes_ = {};
  shadows_.clear();
  index_of_key_.clear();
  index_of_.clear();
}

}  // namespace pmukit
