#include "pmukit/msr/bus.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/msr/linux_machine.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

void Bus::use(MsrDriver driver) {
  driver_ = driver;
  // Releases before 1.7 have no version device. Those from 2.0 may give the operation's flags another meaning.
  batches_ = driver == MsrDriver::msr_safe && !dry_run_ &&
             machine_.read_file("/dev/cpu/msr_safe_version").value_or("1.").starts_with("1.");
}

// msr-safe has one list for all CPUs. Each batch reports the masks that applied, also to reads; the list itself is
// often closed to users.
std::optional<std::uint64_t> Bus::write_mask(const Register& reg) {
  if (reg.space != Space::msr || driver_ != MsrDriver::msr_safe) return ~std::uint64_t{0};
  if (batches_ && !write_masks_.contains(reg.address)) std::ignore = try_read(reg, "for its write mask");
  if (!batches_ && !std::exchange(has_read_allowlist_, true)) read_allowlist();
  const auto found = write_masks_.find(reg.address);
  return found != write_masks_.end() ? std::optional(found->second) : std::nullopt;
}

void Bus::read_allowlist() {
  const std::string list = machine_.read_file("/dev/cpu/msr_allowlist").value_or("");
  for (const std::string_view line : lines(list)) {
    const auto entry = words(line);
    if (entry.size() < 2) continue;
    const auto address = to_number(entry[0]);
    const auto mask = to_number(entry[1]);
    if (address && mask) write_masks_[*address] = *mask;
  }
}

bool Bus::is_denied(const Access& access) const {
  return driver_ == MsrDriver::msr_safe && access.reg.space == Space::msr &&
         (access.error == EACCES || access.error == EROFS);
}

void Bus::transfer(std::span<Access> accesses) {
  if (batches_ && accesses.size() > 1 && transfer_batch(accesses)) return;
  std::set<std::pair<Space, std::uint32_t>> failed;
  for (Access& access : accesses) {
    if (access.write && failed.contains({access.reg.space, access.reg.device})) {
      access.error = ECANCELED;
      continue;
    }
    transfer_one(access);
    if (access.write && access.error != 0 && !(access.dispensable && is_denied(access)))
      failed.emplace(access.reg.space, access.reg.device);
  }
}

void Bus::transfer_one(Access& access) {
  if (dry_run_) return rehearse(access);
  // A site may open the batch device alone, and what went through it must be able to come back through it.
  if (batches_ && transfer_batch({&access, 1})) return;
  access.error = machine_.access(access, driver_);
  access.time = machine_.now();
  log(access);
}

void Bus::rehearse(Access& access) {
  if (access.write) {
    access.error = write_mask(access.reg) == 0U ? EACCES : foreseen_write_error(machine_, driver_, access.reg);
    if (access.error == 0) withheld_[access.reg] = access.value;
    return log(access);
  }
  if (const auto found = withheld_.find(access.reg); found != withheld_.end()) {
    access.value = found->second;
    return;
  }
  access.error = machine_.access(access, driver_);
  // Only a device that is missing, or closed to this user, is passed over.
  if (access.error == 0 || access.error == EIO || machine_.can_write(device_path(access.reg, driver_)))
    return log(access);
  if (!assumed_idle_) {
    comment(fmt::format("{}{}", real_run_refused, diagnose(access)));
    assumed_idle_ = true;
    comment(fmt::format("registers that cannot be read ({}) are assumed to be idle", error_text(access.error)));
  }
  access.error = 0;
  access.value = 0;
}

bool Bus::transfer_batch(std::span<Access> accesses) {
  std::vector<MsrBatchOperation> operations;
  for (const Access& access : accesses) {
    if (access.reg.space != Space::msr) return false;
    operations.push_back({.cpu = static_cast<std::uint16_t>(access.reg.device),
                          .is_read = static_cast<std::uint16_t>(!access.write),
                          .address = static_cast<std::uint32_t>(access.reg.address),
                          .value = access.value});
  }
  const bool failed = machine_.msr_batch(operations) != 0;
  const auto any_operation = [&](auto test) { return std::any_of(operations.begin(), operations.end(), test); };
  if (failed && !any_operation([](const auto& op) { return op.error != 0; })) {  // The device is missing, or closed.
    batches_ = false;
    return false;
  }
  // After a fault the other operations have run. After any other failure none has, and each is then made alone.
  if (failed && accesses.size() > 1 && !any_operation([](const auto& op) { return op.error == -EIO; })) return false;
  if (tracing() && accesses.size() > 1)
    comment(fmt::format("the next {} accesses are one msr-safe batch", accesses.size()));
  const Nanoseconds time = machine_.now();
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    if (!accesses[i].write) accesses[i].value = operations[i].value;
    accesses[i].error = -operations[i].error;
    accesses[i].time = time;
    if (accesses[i].error != ENXIO) write_masks_[operations[i].address] = operations[i].write_mask;
    log(accesses[i]);
  }
  return true;
}

std::optional<std::uint64_t> Bus::try_read(const Register& reg, std::string_view comment) {
  Access access{.reg = reg, .comment = comment};
  transfer_one(access);
  return access.error == 0 ? std::optional(access.value) : std::nullopt;
}

std::uint64_t Bus::read(const Register& reg, std::string_view comment) {
  Access access{.reg = reg, .comment = comment};
  transfer_one(access);
  if (access.error != 0) refuse("{}", diagnose(access));
  return access.value;
}

std::optional<std::uint64_t> Bus::read_unless_absent(const Register& reg, std::string_view comment) {
  Access access{.reg = reg, .comment = comment};
  transfer_one(access);
  if (access.error != 0 && access.error != EIO) refuse("{}", diagnose(access));
  // What no device answers reads as all ones.
  const bool unanswered = reg.space != Space::msr && access.value == low_bits(reg.bytes * 8);
  return access.error != 0 || unanswered ? std::nullopt : std::optional(access.value);
}

std::string Bus::diagnose(const Access& failed) const { return diagnose_access(machine_, driver_, failed); }

std::optional<std::string> Bus::read_setting(const Setting& setting) {
  const std::string name = setting.name();
  if (const auto found = withheld_settings_.find(name); found != withheld_settings_.end()) return found->second;
  auto value = setting.attribute ? machine_.read_attribute(*setting.attribute) : machine_.read_file(setting.path);
  if (value && tracing()) log(fmt::format("R sys - {} {}", name, value->empty() ? "-" : *value), "");
  return value;
}

int Bus::write_setting(const Setting& setting, const std::string& value, std::string_view comment) {
  if (dry_run_) withheld_settings_[setting.name()] = value;
  const int error = dry_run_            ? 0
                    : setting.attribute ? machine_.write_attribute(*setting.attribute, value)
                                        : machine_.write_file(setting.path, value);
  log(fmt::format("W sys - {} {}", setting.name(), value.empty() ? "-" : value), comment, error);
  return error;
}

void Bus::log(const Access& access) {
  if (!tracing()) return;
  const std::string value = access.write || access.error == 0 ? fmt::format("{:#x}", access.value) : "-";
  log(fmt::format("{} {} {}", access.write ? 'W' : 'R', to_string(access.reg), value), access.comment, access.error);
}

void Bus::log(std::string_view what, std::string_view comment, int error) {
  if (!tracing()) return;
  std::string remark(comment);
  if (error != 0) remark += fmt::format("{}FAILED: {}", remark.empty() ? "" : " ", error_text(error));
  std::string line = remark.empty() ? std::string(what) : fmt::format("{:<34} # {}", what, remark);
  std::replace(line.begin(), line.end(), '\n', ' ');
  trace_(line);
}

void Bus::comment(std::string_view text) {
  if (!tracing()) return;
  std::string line = fmt::format("# {}", text);
  std::replace(line.begin(), line.end(), '\n', ' ');
  trace_(line);
}

}  // namespace pmukit
