#include "pmukit/uncore/finder.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

CpuId quiet_cpu(const Topology& topology, const std::vector<CpuId>& cpus, const std::vector<CpuId>& keep_off) {
  const std::set<CpuId> busy(keep_off.begin(), keep_off.end());
  std::set<std::pair<int, int>> busy_cores;
  for (const Cpu& cpu : topology.cpus) {
    if (busy.contains(cpu.id)) busy_cores.emplace(cpu.package, cpu.core);
  }
  const auto disturbance = [&](CpuId id) {
    return busy.count(id) + busy_cores.count({topology.cpu(id).package, topology.cpu(id).core});
  };
  return *std::min_element(cpus.begin(), cpus.end(), [&](CpuId a, CpuId b) { return disturbance(a) < disturbance(b); });
}

BoxFinder::BoxFinder(Bus& bus, const Topology& topology, const Uncore& uncore, std::vector<CpuId> keep_off)
    : bus_(bus), topology_(topology), uncore_(uncore), keep_off_(std::move(keep_off)) {}

PciMap& BoxFinder::pci() { return pci_ ? *pci_ : pci_.emplace(bus_, topology_, uncore_); }

const Discovery& BoxFinder::discovery() {
  if (discovery_) return *discovery_;
  if (uncore_.discovery_msr) {
    std::map<int, Register> pointers;
    for (const int package : topology_.packages()) pointers[package] = msr(cpu_of(package), *uncore_.discovery_msr);
    discovery_ = read_discovery_tables(bus_, pointers);
  } else {
    discovery_ = read_discovery_tables(bus_, pci(), uncore_.discovery_device.value_or(0));
  }
  return *discovery_;
}

bool BoxFinder::has_table(int package) {
  const auto& units = discovery().units;
  return std::any_of(units.begin(), units.end(), [&](const DiscoveredUnit& unit) { return unit.package == package; });
}

CpuId BoxFinder::cpu_of(int package) {
  if (const auto known = cpus_.find(package); known != cpus_.end()) return known->second;
  const std::vector<CpuId> cpus = topology_.cpus_of_package(package);
  if (cpus.empty()) bad_input("socket {} has no online CPU", package);
  const auto on_other_die = [&](CpuId id) { return topology_.cpu(id).die != topology_.cpu(cpus.front()).die; };
  if (uncore_.dies_are_separate && std::any_of(cpus.begin(), cpus.end(), on_other_die)) {
    refuse("socket {} has several dies, each with its own boxes. Count on them with --access perf.", package);
  }
  return cpus_[package] = quiet_cpu(topology_, cpus, keep_off_);
}

Register BoxFinder::through_cpu(Register reg, int package) {
  if (reg.space == Space::msr) reg.device = cpu_of(package);
  return reg;
}

/// Each core has a slice. The size of the cache also shows those of cores that are offline or fused off.
int BoxFinder::cache_slices(int package, std::uint64_t sets_per_slice) const {
  std::set<int> cores;
  for (const Cpu& cpu : topology_.cpus) {
    if (cpu.package == package) cores.insert(cpu.core);
  }
  std::uint64_t sets = 0;
  for (const Cache& cache : topology_.caches) {
    if (cache.level != 3 || topology_.cpu(cache.cpus.front()).package != package) continue;
    sets += cache.bytes / std::max(cache.ways * cache.line_bytes, 1);
  }
  return static_cast<int>(
      std::min<std::uint64_t>(std::max<std::uint64_t>(cores.size(), sets / sets_per_slice), max_boxes));
}

int BoxFinder::boxes_by_cache_size(const BoxType& type, int package) const {
  const bool by_cache_size = !type.count.empty() && type.count.front().source == CountRule::Source::slices;
  return by_cache_size ? std::min(cache_slices(package, type.count.front().number), type.boxes) : 0;
}

std::optional<int> BoxFinder::apply(const CountRule& rule, int package) {
  using Source = CountRule::Source;
  if (rule.source == Source::always) return static_cast<int>(rule.number);
  if (rule.source == Source::slices) return cache_slices(package, rule.number);
  std::vector<Register> registers;
  if (rule.source == Source::msr) registers.push_back(msr(cpu_of(package), rule.number));
  if (rule.source == Source::pci) {
    const auto function = pci().find({static_cast<std::uint16_t>(rule.number)}, package, true);
    if (!function) return std::nullopt;
    for (const std::uint64_t offset : rule.offsets) registers.push_back(pci_config(*function, offset));
  }
  std::uint64_t total = 0;
  for (const Register& reg : registers) {
    const auto value = bus_.try_read(reg, "number of boxes");
    if (!value) return std::nullopt;
    total += rule.bitmap ? std::popcount(*value & rule.mask) : (*value & rule.mask) >> std::countr_zero(rule.mask);
  }
  if (total < rule.values.size()) return static_cast<int>(rule.values[total]);
  const int count = static_cast<int>(std::min<std::uint64_t>(total, max_boxes)) - rule.minus;
  return count > 0 ? std::optional(count) : std::nullopt;
}

/// Nothing if the discovery table decides.
std::optional<int> BoxFinder::count(const BoxType& type, int package, bool in_table) {
  for (const CountRule& rule : type.count) {
    if (rule.source == CountRule::Source::table && in_table) return std::nullopt;
    if (const auto found = apply(rule, package)) return std::min(*found, type.boxes);
  }
  if (type.count.empty()) return in_table ? std::nullopt : std::optional(type.boxes);
  if (bus_.dry_run()) {
    add_once(notes_, fmt::format("the number of {} boxes cannot be read; this shows one for each core", type.name));
    return std::min(cache_slices(package, UINT64_MAX), type.boxes);
  }
  // If the route is at fault, this names the cause.
  const Box first = described_box(type, 0, package);
  if (first.present) std::ignore = bus_.read_unless_absent(first.first_register(), first.full_name());
  refuse("socket {} does not tell how many {} boxes it has{}.", package, type.name,
         topology_.model.hypervisor ? ": virtual machines have no uncore" : "; try --access perf");
}

std::optional<std::uint64_t> BoxFinder::window_address(const MmioWindow& window, int number, int package) {
  const auto function = window.device_id ? pci().find({*window.device_id}, package) : PciAddress{0};
  if (!function || !pci().has(*function)) return std::nullopt;
  std::uint64_t address = 0;
  for (const MmioWindow::Part& part : window.parts) {
    const std::uint64_t value = bus_.read(pci_config(*function, part.offset + part.stride * number), "memory window");
    const bool first = &part == &window.parts.front();
    const bool unset = value == UINT32_MAX || (value == 0 && (first || (part.stride != 0 && number != 0)));
    if (unset || (first && (value & window.enabled) != window.enabled)) return std::nullopt;
    address |= (value & part.mask) << part.shift;
  }
  return address;
}

Box BoxFinder::described_box(const BoxType& type, int index, int package) {
  const auto function = [&](const std::vector<PciIdentity>& identities) -> std::optional<Register> {
    if (static_cast<std::size_t>(index) >= identities.size()) return std::nullopt;
    PciIdentity identity = identities[index];
    if (!type.match_function) identity.device_function.reset();
    const auto address = pci().find(identity, package);
    return address ? std::optional(pci_config(*address, 0)) : std::nullopt;
  };
  std::optional<Register> origin;
  if (type.space == Space::msr) {
    origin = msr(cpu_of(package), 0);
  } else if (type.space == Space::pci) {
    origin = function(type.functions);
  } else if (type.window) {
    if (const auto address = window_address(*type.window, index / type.per_window, package)) origin = mmio(*address, 4);
  } else if (package == topology_.packages().front()) {
    origin = mmio(0, 4);
  }
  if (!origin) return {.type = &type, .index = index};
  return lay_out_box(type, index, *origin, type.filter_functions.empty() ? origin : function(type.filter_functions));
}

Box BoxFinder::discovered_box(const BoxType& type, const DiscoveredUnit& unit) {
  const Register base = through_cpu(unit.box_control, unit.package);
  Box box{.type = &type, .index = unit.id, .width = unit.width, .control = base};
  box.present = base.space != Space::pci || pci().has(base.device);
  const std::uint64_t control_step = base.space == Space::msr ? 1 : type.control_stride;
  const std::uint64_t counter_step = base.space == Space::msr ? 1 : 8;
  for (int number = 0; number < unit.counters; ++number) {
    box.general.push_back({number, register_at(base, unit.control_offset + number * control_step),
                           register_at(base, unit.counter_offset + number * counter_step, unit.width)});
  }
  add_fixed_and_filters(box, base, base);
  if (unit.global) box.globals = {through_cpu(*unit.global, unit.package)};
  return box;
}

std::map<int, Box> BoxFinder::discovered_boxes(const BoxType& type, int package) {
  std::map<int, Box> boxes;
  std::set<Register> seen;
  for (const DiscoveredUnit& unit : discovery().units) {
    if (unit.package != package || unit.type != type.discovery || !seen.insert(unit.box_control).second) continue;
    Box box = discovered_box(type, unit);
    // The tables of two dies may number their boxes alike.
    if (boxes.contains(box.index)) box.index = boxes.rbegin()->first + 1;
    boxes.emplace(box.index, box);
  }
  return boxes;
}

std::map<int, Box> BoxFinder::candidates(const BoxType& type, int package) {
  std::map<int, Box> boxes;
  if (const BoxType* leader = uncore_.find(type.beside); leader != nullptr && leader->beside.empty()) {
    for (const Box& box : find(*leader, package)) {
      if (box.present && box.index < type.boxes) boxes[box.index] = described_box(type, box.index, package);
    }
    return boxes;
  }
  const bool in_table = type.discovery && has_table(package);
  if (in_table) {
    boxes = discovered_boxes(type, package);
  } else if (type.discovery) {
    const std::string cause = discovery().problem.empty() ? "only other sockets show one" : discovery().problem;
    if (type.boxes == 0) {
      refuse("only the discovery table of socket {} has the addresses of {}, and it cannot be read: {}", package,
             type.name, cause);
    }
    add_once(notes_,
             fmt::format("the usual addresses stand in for the discovery table, which cannot be read: {}", cause));
  }
  const auto number = count(type, package, in_table);
  if (!number) return boxes;
  boxes.erase(boxes.lower_bound(*number), boxes.end());
  for (int index = 0; index < *number; ++index) {
    if (!boxes.contains(index)) boxes[index] = described_box(type, index, package);
  }
  return boxes;
}

/// None if the discovery table has the address.
std::vector<Register> BoxFinder::described_globals(const BoxType& type, int package) {
  std::vector<Register> globals;
  if (type.unfreezer) {
    const BoxType* holder = uncore_.find(lower(type.unfreezer->box));
    const std::map<int, Box> boxes = holder != nullptr ? candidates(*holder, package) : std::map<int, Box>();
    const auto control = boxes.empty() ? std::nullopt : boxes.begin()->second.control;
    if (control) globals.push_back(register_at(*control, type.unfreezer->offset));
  } else if (uncore_.global) {
    for (const std::uint32_t address : uncore_.global->msrs) globals.push_back(msr(cpu_of(package), address));
  }
  return globals;
}

std::vector<Box> BoxFinder::find(const BoxType& type, int package) {
  std::map<int, Box> boxes = candidates(type, package);
  for (const int index : type.unused) boxes.erase(index);
  const std::vector<Register> globals = described_globals(type, package);
  for (auto& [index, box] : boxes) {
    box.package = package;
    box.present = box.present && bus_.read_unless_absent(box.first_register(), box.full_name() + " is it there?");
    if (!globals.empty() || type.unfreezer) box.globals = globals;
  }
  if (type.phantom && boxes.contains(*type.phantom)) {
    const auto next = boxes.find(*type.phantom + 1);
    if (next == boxes.end() || !next->second.present) boxes[*type.phantom].present = false;
  }
  std::vector<Box> found;
  found.reserve(boxes.size());
  for (auto& [index, box] : boxes) found.push_back(std::move(box));
  return found;
}

std::vector<Box> BoxFinder::find_all() {
  std::vector<Box> all;
  for (const int package : topology_.packages()) {
    for (const BoxType& type : uncore_.types) {
      if (type.discovery && type.boxes == 0 && !has_table(package)) {
        add_once(notes_, fmt::format("boxes that only the discovery table knows are left out for socket {}", package));
      } else if (type.established) {
        for (Box& box : find(type, package)) all.push_back(std::move(box));
      }
    }
  }
  return all;
}

}  // namespace pmukit
