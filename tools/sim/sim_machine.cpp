#include "pmukit/tools/sim/sim_machine.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/sim/core_events.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit::sim {
namespace {

constexpr Nanoseconds access_time = 2'000;
constexpr Nanoseconds shortest_step = 10 * millisecond;
constexpr Nanoseconds watchdog_period = second;
constexpr const char* watchdog_file = "/proc/sys/kernel/nmi_watchdog";

std::string online_file(CpuId cpu) { return fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu); }

}  // namespace

SimMachine::SimMachine(std::string_view text, std::uint64_t seed)
    : spec_(load_spec(text)),
      cores_(spec_),
      devices_(make_devices(spec_, files_, seed)),
      perf_(spec_, files_, devices_),
      random_(seed) {
  auto clocks = std::make_unique<Clocks>(spec_, files_);
  clocks_ = clocks.get();
  devices_.push_back(std::move(clocks));
  add_kernel_files();
  for (const SimCpu& cpu : spec_.cpus) cores_.set_watchdog(cpu.id, spec_.watchdog);
}

void SimMachine::add_kernel_files() {
  std::map<std::string, std::vector<CpuId>> lists;
  for (const SimCpu& cpu : spec_.cpus) {
    if (cpu.id != 0) files_[online_file(cpu.id)] = "1";
    files_[fmt::format("/dev/cpu/{}/msr", cpu.id)] = files_[fmt::format("/dev/cpu/{}/msr_safe", cpu.id)] = "";
    lists["/sys/devices/system/cpu/online"].push_back(cpu.id);
    lists["/sys/devices/system/cpu/present"].push_back(cpu.id);
    lists[fmt::format("/sys/devices/system/node/node{}/cpulist", cpu.package)].push_back(cpu.id);
    const std::string pmu = "/sys/bus/event_source/devices/" + cpu.spec->perf_name;
    if (has_perf_metrics(*cpu.spec)) files_[pmu + "/events/topdown-be-bound"] = "event=0x00,umask=0x83";
    files_[pmu + "/type"] = std::to_string(cpu.spec->perf_type);
    if (spec_.core_types.size() > 1) lists[pmu + "/cpus"].push_back(cpu.id);
    if (cpu.spec->latency_aux != 0) files_[pmu + "/events/mem-loads-aux"] = "event=0x03,umask=0x82";
  }
  for (const auto& [path, cpus] : lists) files_[path] = format_list(cpus);
  files_["/sys/devices/system/node/online"] = fmt::format("0-{}", spec_.sockets - 1);
  files_["/sys/devices/system/cpu/smt/active"] = spec_.core_types[0].threads > 1 ? "1" : "0";
  files_[watchdog_file] = spec_.watchdog ? "1" : "0";
  files_["/proc/sys/kernel/perf_event_paranoid"] = std::to_string(spec_.paranoid);
  files_["/sys/module/msr/parameters/allow_writes"] = "default";
  files_["/sys/kernel/security/lockdown"] = "[none] integrity confidentiality";
  files_["/dev/cpu/msr_safe_version"] = "1.8.0";
  if (!spec_.root)
    std::erase_if(files_, [](const auto& file) { return file.first.find("/msr_safe") != std::string::npos; });
}

bool SimMachine::is_online(std::uint32_t cpu) const {
  return cpu < spec_.cpus.size() && !offline_.contains(static_cast<CpuId>(cpu));
}

int SimMachine::access_directly(Access& access) {
  const bool is_msr = access.reg.space == Space::msr;
  if (const auto error = clocks_->access(access)) return *error;
  if (const auto error = is_msr ? cores_.access(access, now_) : std::nullopt) return *error;
  for (const auto& device : devices_) {
    if (const auto error = device->access(access)) return *error;
  }
  return access.reg.space == Space::pci ? ENOENT : EIO;
}

int SimMachine::driver_error(const Access& access) const {
  if (!spec_.root) return EACCES;
  const bool locked = !files_.at("/sys/kernel/security/lockdown").starts_with("[none]");
  if (locked && (access.write || access.reg.space == Space::mmio)) return EPERM;
  const bool msr_write = access.write && access.reg.space == Space::msr;
  return msr_write && files_.at("/sys/module/msr/parameters/allow_writes") == "off" ? EPERM : 0;
}

std::optional<std::uint64_t> SimMachine::allowed_mask(std::uint64_t address) const {
  const auto list = files_.find("/dev/cpu/msr_allowlist");
  if (list == files_.end()) return ~std::uint64_t{0};
  for (const std::string_view line : lines(list->second)) {
    const auto entry = words(line);
    if (entry.size() >= 2 && to_number(entry[0]) == address) return to_number(entry[1]);
  }
  return std::nullopt;
}

/// msr-safe merges the permitted bits into the old value, and reports success.
int SimMachine::access_masked(Access& access, std::uint64_t mask) {
  if (!access.write || mask == ~std::uint64_t{0}) return access_directly(access);
  Access merged{.reg = access.reg};
  if (const int error = access_directly(merged)) return error;
  merged = {access.reg, true, (merged.value & ~mask) | (access.value & mask)};
  return access_directly(merged);
}

int SimMachine::access(Access& access, MsrDriver driver) {
  advance(access_time);
  const bool is_msr = access.reg.space == Space::msr;
  if (is_msr && !is_online(access.reg.device)) return ENXIO;
  if (!is_msr || driver == MsrDriver::msr) {
    const int error = driver_error(access);
    return error != 0 ? error : access_directly(access);
  }
  if (!files_.contains("/dev/cpu/0/msr_safe")) return ENOENT;
  const auto mask = allowed_mask(access.reg.address);
  return !mask || (access.write && mask == 0) ? EACCES : access_masked(access, *mask);
}

int SimMachine::msr_batch(std::span<MsrBatchOperation> operations) {
  advance(access_time);
  if (!files_.contains("/dev/cpu/0/msr_safe")) return ENOENT;
  if (operations.empty()) return EINVAL;
  int failure = 0;
  for (MsrBatchOperation& op : operations) {
    const auto mask = allowed_mask(op.address);
    op.write_mask = mask.value_or(0);
    op.error = !is_online(op.cpu) ? -ENXIO : !mask ? -EACCES : op.is_read == 0 && mask == 0 ? -EROFS : 0;
    if (op.error != 0) failure = -op.error;
  }
  if (failure != 0) return failure;
  for (MsrBatchOperation& op : operations) {
    Access access{msr(op.cpu, op.address), op.is_read == 0, op.value};
    op.error = -access_masked(access, op.write_mask);
    op.value = access.value;
    if (op.error != 0) failure = -op.error;
  }
  return failure;
}

bool SimMachine::with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) {
  if (!is_online(cpu)) return false;
  visit([&](std::uint32_t leaf, std::uint32_t subleaf) { return spec_.cpuid(spec_.cpus[cpu], leaf, subleaf); });
  return true;
}

std::optional<std::string> SimMachine::read_file(const std::string& path) {
  if (path == "/proc/stat") {
    std::string text;
    for (const auto& [cpu, cycles] : busy_cycles_)
      text += fmt::format("cpu{} {:.0f} 0 0 0 0 0 0\n", cpu, std::floor(cycles / spec_.ghz / 1e7));
    return text;
  }
  const auto found = files_.find(path);
  return found != files_.end() ? std::optional(found->second) : std::nullopt;
}

void SimMachine::set_online(CpuId cpu, bool online) {
  if (online) {
    offline_.erase(cpu);
  } else {
    offline_.insert(cpu);
  }
  cores_.set_watchdog(cpu, online && files_.at(watchdog_file) == "1");
  files_["/sys/devices/system/cpu/online"] = format_list(runnable_cpus());
}

int SimMachine::write_file(const std::string& path, const std::string& text) {
  if (!files_.contains(path)) return ENOENT;
  if (!spec_.root) return EACCES;
  if (std::exchange(files_[path], text) == text) return 0;
  clocks_->file_changed(path);
  for (const SimCpu& cpu : spec_.cpus) {
    if (path == watchdog_file && is_online(cpu.id)) cores_.set_watchdog(cpu.id, text == "1");
    if (path == online_file(cpu.id)) set_online(cpu.id, text == "1");
  }
  return 0;
}

std::vector<std::string> SimMachine::list(const std::string& folder) {
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  std::set<std::string> names;
  for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix); ++file) {
    names.insert(file->first.substr(prefix.size(), file->first.find('/', prefix.size()) - prefix.size()));
  }
  return {names.begin(), names.end()};
}

std::vector<CpuId> SimMachine::runnable_cpus() {
  std::vector<CpuId> cpus;
  for (const SimCpu& cpu : spec_.cpus) {
    if (is_online(cpu.id)) cpus.push_back(cpu.id);
  }
  return cpus;
}

void SimMachine::advance(Nanoseconds time) {
  const std::function<void(const Activity&)> report = [&](const Activity& activity) {
    cores_.observe(activity);
    busy_cycles_[activity.cpu->id] += activity[Signal::cycles];
    for (const auto& device : devices_) device->observe(activity);
    perf_.observe(activity);
  };
  for (auto& [pid, process] : processes_) {
    for (Thread& thread : process.threads) thread.run(now_, now_ + time, report);
  }
  for (const auto& device : devices_) device->elapse(time);
  perf_.elapse(time);
  if ((now_ + time) / watchdog_period != now_ / watchdog_period && files_.at(watchdog_file) == "1") {
    for (const SimCpu& cpu : spec_.cpus) cores_.watchdog_interrupt(cpu.id);
  }
  now_ += time;
}

void SimMachine::sleep_until(Nanoseconds time) {
  const Nanoseconds step = std::clamp((time - now_) / 10, shortest_step, watchdog_period);
  while (now_ < time) advance(std::min(time - now_, step));
}

int SimMachine::perf_open(const perf_event_attr& attr, int pid, CpuId cpu, int group) {
  advance(access_time);
  return perf_.open(attr, pid, cpu, group);
}

int SimMachine::perf_ioctl(int descriptor, unsigned long request, unsigned long argument) {
  advance(access_time);
  return perf_.ioctl(descriptor, request, argument);
}

long SimMachine::perf_read(int descriptor, std::span<std::uint64_t> words) {
  advance(access_time);
  return perf_.read(descriptor, words);
}

bool SimMachine::unmodelled(const Register& counter) {
  return cores_.unmodelled(counter) ||
         std::any_of(devices_.begin(), devices_.end(), [&](const auto& device) { return device->unmodelled(counter); });
}

}  // namespace pmukit::sim
