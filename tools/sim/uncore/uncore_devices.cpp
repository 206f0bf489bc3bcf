#include "pmukit/tools/sim/uncore/uncore_devices.hpp"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <set>
#include <utility>

#include "pmukit/msr/field.hpp"
#include "pmukit/tools/sim/uncore/sim_box.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit::sim {
namespace {

constexpr std::uint32_t first_uncore_pmu_type = 20;
constexpr int mmio_bits_per_socket = 23;
constexpr std::uint64_t discovery_table_offset = 0x700000;
constexpr std::uint64_t discovery_table_bytes = 0x10000;
constexpr std::uint64_t discovery_entry_words = 4;

/// Its MSRs have the socket as their device.
struct PlacedBox {
  Register base;
  int socket;
  std::uint32_t pmu_type;
  SimBox box;
};

/// How a discovery table writes a register: the kind of access in the top bits of one word, and the address.
std::array<std::uint64_t, 2> table_place(const Register& reg) {
  if (reg.space == Space::pci) return {bit(63), std::uint64_t{reg.device} << 12 | reg.address};
  return {reg.space == Space::mmio ? bit(62) : 0, reg.address};
}

class UncoreDevice final : public Device {
 public:
  UncoreDevice(const Spec& spec, Toml file, Files& files, std::uint64_t seed)
      : spec_(spec),
        file_(std::move(file)),
        files_(files),
        traffic_(spec, seed),
        globals_(spec.sockets),
        listed_(spec.sockets) {
    for (const Toml& table : file_.members("box")) add_boxes(table);
    for (int socket = 0; socket < spec.sockets; ++socket) {
      for (const Toml& entry : file_.items("registers")) add_plain_registers(entry, socket);
      if (const Toml* ubox = given(file_, "ubox")) add_node_registers(*ubox, socket);
      if (const Toml* discovery = file_.find("discovery")) add_tables(discovery->at("tables").number(), socket);
      if (file_.find("global") != nullptr) std::ignore = write_global(socket, 0);
    }
  }

  std::optional<int> access(Access& access) override {
    const Register reg = own_register(access.reg);
    if (const auto plain = plain_.find(reg); plain != plain_.end()) {
      if (access.write && reg.space == Space::msr && !writable_.contains(reg)) return EIO;
      (access.write ? plain->second : access.value) = access.write ? access.value : plain->second;
      return 0;
    }
    const Toml* global = reg.space == Space::msr ? file_.find("global") : nullptr;
    if (global != nullptr && reg.address == global->at("msr").number()) {
      if (access.write) return write_global(static_cast<int>(reg.device), access.value);
      access.value = globals_[reg.device];
      return 0;
    }
    for (PlacedBox& placed : boxes_) {
      const auto offset = offset_in(placed, reg);
      if (const auto error = offset ? placed.box.access(*offset, access) : std::nullopt) return error;
    }
    if (reg.space != Space::pci || !functions_.contains(reg.device)) return std::nullopt;
    // The rest of a function reads as zero, and nothing has a reason to write there.
    if (!access.write) access.value = 0;
    return access.write ? EIO : 0;
  }

  void observe(const Activity& activity) override { traffic_.observe(activity); }
  void elapse(Nanoseconds time) override { traffic_.elapse(time); }

  [[nodiscard]] bool unmodelled(const Register& counter) const override {
    const Register reg = own_register(counter);
    return std::any_of(boxes_.begin(), boxes_.end(), [&](const PlacedBox& placed) {
      const auto offset = offset_in(placed, reg);
      return offset && placed.box.unmodelled(*offset);
    });
  }

  std::optional<PerfSource> perf_source(const perf_event_attr& attr, CpuId cpu) override {
    for (const PlacedBox& placed : boxes_) {
      if (placed.pmu_type == attr.type && placed.socket == spec_.cpus.at(cpu).package) {
        return placed.box.perf_source(attr.config, attr.config1);
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] Register own_register(Register reg) const {
    if (reg.space == Space::msr) reg.device = spec_.cpus.at(reg.device).package;
    return reg;
  }

  static std::optional<std::uint64_t> offset_in(const PlacedBox& placed, const Register& reg) {
    const std::uint64_t offset = reg.address - placed.base.address;
    const bool near = reg.space == placed.base.space && reg.device == placed.base.device && offset < 0x4000;
    return near ? std::optional(offset) : std::nullopt;
  }

  [[nodiscard]] std::uint64_t mmio_base(int socket) const {
    return file_.at("mmio").number() + (static_cast<std::uint64_t>(socket) << mmio_bits_per_socket);
  }

  /// Two sockets share the buses of a segment.
  PciAddress add_function(int socket, std::uint64_t bus, std::uint64_t id, std::uint64_t device_function) {
    const auto address =
        static_cast<PciAddress>(socket / 2 << 16 | (bus + socket % 2 * 0x80ULL) << 8 | device_function);
    const std::string folder = "/sys/bus/pci/devices/" + pci_name(address);
    files_[folder + "/vendor"] = "0x8086";
    files_[folder + "/device"] = fmt::format("{:#06x}", id);
    files_[folder + "/numa_node"] = std::to_string(socket);
    functions_.insert(address);
    return address;
  }

  PciAddress add_function(int socket, const Toml& owner, const Toml& triple) {
    const std::span<const Toml> parts = triple.items();
    return add_function(socket, owner.number_or("bus", file_.at("default_pci").at("bus").number()), parts[0].number(),
                        parts[1].number() << 3 | parts[2].number());
  }

  /// Nothing for a gap in the numbering.
  std::optional<Register> place(const Toml& table, std::size_t index, int socket) {
    const Toml* pci = given(table, "pci");
    const Toml* memory = table.find("mmio");
    const Toml& places = pci != nullptr ? *pci : memory != nullptr ? *memory : table.at("msr");
    if (!places.is_array()) return msr(socket, places.number() + index * table.at("stride").number());
    const Toml& entry = places.items()[index];
    if (entry.items().empty()) return std::nullopt;
    if (pci != nullptr) return pci_config(add_function(socket, table, entry), 0);
    return memory != nullptr ? mmio(mmio_base(socket) + entry.number(), 4) : msr(socket, entry.number());
  }

  std::size_t box_count(const Toml& table) {
    if (const Toml* range = table.find("slices")) {
      const auto cores = static_cast<std::uint64_t>(spec_.cpus.back().core) + 1;
      return slices_ = std::clamp(cores, range->items()[0].number(), range->items()[1].number());
    }
    return table.items(given(table, "pci") != nullptr ? "pci" : table.find("mmio") != nullptr ? "mmio" : "msr").size();
  }

  void add_boxes(Toml table) {
    if (given(table, "pci") != nullptr) table.inherit(file_.at("default_pci"));
    table.inherit(file_.at("default"));
    BoxModel& model = models_.emplace_back(table, file_.at("freeze"));
    const std::size_t count = box_count(table);
    const auto is = [&](const char* key, std::size_t index) {
      return given(table, key) && table.at(key).number() == index;
    };
    const bool has_pmu = table.find("perf") == nullptr || given(table, "perf") != nullptr;
    model.sharing = 0;
    for (std::size_t index = 0; index < count + table.number_or("listed_too_many", 0); ++index) {
      if (!place(table, index, 0)) continue;
      using Health = SimBox::Health;
      const Health health = is("dead", index) ? Health::dead : is("idle", index) ? Health::idle : Health::sound;
      const std::uint32_t pmu_type = next_pmu_type_++;
      for (int socket = 0; socket < spec_.sockets; ++socket) {
        const Register base = place(table, index, socket).value();
        if (index < count) boxes_.push_back({base, socket, pmu_type, SimBox(model, traffic_, socket, health)});
        if (table.find("type") != nullptr) list_box(table, model, base, index, socket);
      }
      if (index >= count) continue;
      model.sharing += health == Health::sound ? 1 : 0;
      const bool past_the_cores = std::cmp_greater(index, spec_.cpus.back().core);
      if (!has_pmu || (past_the_cores && table.flag_or("linux_counts_cores", false))) continue;
      const std::string name = table.text_or("perf", "uncore_" + table.key());
      add_socket_pmu(spec_, files_, count > 1 ? fmt::format("{}_{}", name, index) : name, pmu_type);
    }
  }

  void list_box(const Toml& table, const BoxModel& model, Register control, std::uint64_t index, int socket) {
    const std::uint64_t box = model.box.value();
    control.address += box + table.number_or("listed_off_by", 0);
    const auto [access, address] = table_place(control);
    listed_[socket].push_back(
        {access | (model.ctr - box) << 24 | model.width << 16 | (model.ctl - box) << 8 | model.counters, address,
         index << 16 | table.at("type").number()});
  }

  /// The capability is the second in its list, and its BAR has 64 bits.
  void add_table_function(int socket, std::uint64_t table, std::uint64_t address) {
    const PciAddress function = add_function(socket, 0x6a + table, 0x09a7, 4);
    for (const auto& [offset, value] : {std::pair<std::uint32_t, std::uint64_t>{0x100, 0x1801000b},
                                        {0x180, 0x00010023},
                                        {0x188, 1},
                                        {0x18c, 2},
                                        {0x18, (address & UINT32_MAX) | 0xc},
                                        {0x1c, address >> 32}}) {
      plain_[pci_config(function, offset)] = value;
    }
  }

  /// Every table starts with two holes.
  void add_tables(std::uint64_t tables, int socket) {
    for (std::uint64_t table = 0; table < tables; ++table) {
      const std::uint64_t address = mmio_base(socket) + discovery_table_offset + table * discovery_table_bytes;
      if (const Toml* pointer = file_.at("discovery").find("msr")) {
        plain_[msr(socket, pointer->number())] = address;
      } else {
        add_table_function(socket, table, address);
      }
      std::vector<std::array<std::uint64_t, 3>> entries{{}, {}, {UINT64_MAX, UINT64_MAX, UINT64_MAX}};
      for (std::size_t i = table; i < listed_[socket].size(); i += tables) entries.push_back(listed_[socket][i]);
      entries[0] = {(entries.size() - 1) << 16 | discovery_entry_words << 8, file_.at("global").at("msr").number(), 0};
      for (std::size_t i = 0; i < entries.size() * 3; ++i) {
        plain_[mmio(address + (i / 3 * discovery_entry_words + i % 3) * 8, 8)] = entries[i / 3][i % 3];
      }
    }
  }

  void add_plain_registers(const Toml& entry, int socket) {
    // The first slice is fused off where the die has one to spare.
    const std::uint64_t slice_bits = low_bits(static_cast<int>(slices_)) << (slices_ < 28 ? 1 : 0);
    const std::map<std::string, std::uint64_t> computed{{"slices", slices_},
                                                        {"slice_bits", slice_bits & UINT32_MAX},
                                                        {"more_slice_bits", slice_bits >> 32},
                                                        {"mmio_base", mmio_base(socket) >> mmio_bits_per_socket}};
    const Toml& stated = entry.at("value");
    const std::uint64_t value = stated.is_text() ? computed.at(stated.text()) : stated.number();
    if (const Toml* address = entry.find("msr")) {
      plain_[msr(socket, address->number())] = value;
      if (entry.flag_or("writable", false)) writable_.insert(msr(socket, address->number()));
    }
    if (const Toml* offset = entry.find("mmio")) plain_[mmio(mmio_base(socket) + offset->number(), 4)] = value;
    for (const Toml& offset : entry.items("offset")) {
      plain_[pci_config(add_function(socket, entry, entry.at("pci")), offset.number())] = value;
    }
  }

  /// Node IDs run against the packages' numbers: package 0 is node 7.
  void add_node_registers(const Toml& ubox, int socket) {
    const PciAddress function = add_function(socket, ubox, ubox.at("pci"));
    plain_[pci_config(function, ubox.at("node_id").number())] = 7 - socket % 8;
    plain_[pci_config(function, ubox.at("node_map").number())] = 001234567;
  }

  int write_global(int socket, std::uint64_t value) {
    const Toml& global = file_.at("global");
    const std::uint64_t freeze = global.number_or("freeze", 0);
    const std::uint64_t unfreeze = global.number_or("unfreeze", 0);
    if ((value & ~global.number_or("valid", freeze | unfreeze)) != 0) return EIO;
    if (freeze != 0 && value == 0) return 0;
    globals_[socket] = value & ~(freeze | unfreeze);
    const std::uint64_t needed = global.number_or("enabled_by", 0);
    const bool stopped = (value & (freeze | global.number_or("stopped_by", 0))) != 0 || (value & needed) != needed;
    const std::uint64_t allowed = global.flag_or("per_counter", false) ? value : stopped ? 0 : UINT64_MAX;
    for (PlacedBox& placed : boxes_) {
      // A client's memory controller is outside its uncore.
      if (placed.socket == socket && (needed == 0 || placed.base.space == Space::msr)) placed.box.allow(allowed);
    }
    return 0;
  }

  const Spec& spec_;
  Toml file_;
  Files& files_;
  Traffic traffic_;
  std::deque<BoxModel> models_;
  std::deque<PlacedBox> boxes_;
  std::map<Register, std::uint64_t> plain_;
  std::set<Register> writable_;  // The MSRs among them that take writes.
  std::set<PciAddress> functions_;
  std::vector<std::uint64_t> globals_;
  std::vector<std::vector<std::array<std::uint64_t, 3>>> listed_;  // The entries of each socket's discovery tables.
  std::uint64_t slices_ = 0;
  std::uint32_t next_pmu_type_ = first_uncore_pmu_type;
};

}  // namespace

std::string add_socket_pmu(const Spec& spec, Files& files, const std::string& name, std::uint32_t type) {
  std::vector<CpuId> cpus;
  for (const SimCpu& cpu : spec.cpus) {
    if (cpu.package == std::ssize(cpus)) cpus.push_back(cpu.id);
  }
  std::string folder = "/sys/bus/event_source/devices/" + name;
  files[folder + "/type"] = std::to_string(type);
  files[folder + "/cpumask"] = format_list(cpus);
  return folder;
}

std::vector<std::unique_ptr<Device>> make_uncore_devices(const Spec& spec, Files& files, std::uint64_t seed) {
  const DataFolder folder(sim_data(), "uncore/simulated");
  std::vector<std::unique_ptr<Device>> devices;
  const std::string name = spec.file.text_or("uncore", "");
  if (name.empty()) return devices;
  Toml file = folder.load(name);
  if (const Toml* domains = file.find("energy")) devices.push_back(make_energy_device(spec, *domains, files));
  devices.push_back(std::make_unique<UncoreDevice>(spec, std::move(file), files, seed));
  return devices;
}

}  // namespace pmukit::sim
