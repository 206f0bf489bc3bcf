#include "pmukit/uncore/description.hpp"

#include <algorithm>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::span<const DataFile> uncore_data();

namespace {

/// The file that names the CPU or its nearest base.
std::string platform_name(const Toml& platforms, const Lineage& cpu) {
  std::string name = "common";
  std::size_t least = SIZE_MAX;
  for (const Toml& entry : platforms.members()) {
    const auto kinship = cpu.kinship(platforms, entry.key());
    if (kinship && kinship->distance < least) std::tie(name, least) = std::pair(entry.key(), kinship->distance);
  }
  return name;
}

/// The CPU's own file, under those of the user's files that apply to it.
Toml load_platform(const DataFolder& folder, const Toml& index, const Lineage& cpu) {
  Toml platform = folder.load(platform_name(index.at("platforms"), cpu));
  const std::span<const DataFile> built_in = uncore_data();
  for (const std::string& name : folder.user_names()) {
    const std::string path = fmt::format("uncore/{}.toml", lower(name));
    if (std::any_of(built_in.begin(), built_in.end(), [&](const DataFile& file) { return file.path == path; }))
      continue;
    Toml file = folder.load(name);
    if (!cpu.applies(file, file.at("models").key())) continue;
    file.inherit(platform);
    platform = std::move(file);
  }
  return platform;
}

GlobalControl read_global_control(const Toml& table) {
  table.allow_only({"kind", "msr", "value"});
  GlobalControl global;
  global.kind = static_cast<GlobalControl::Kind>(
      parse_choice(table.at("kind").text(), table.place() + ": kind", {"unfreeze", "enable", "bit_per_counter"}));
  for (const Toml& address : table.items("msr")) global.msrs.push_back(address.number(UINT32_MAX));
  global.value = table.number_or("value", 0);
  return global;
}

SocketRegisters read_socket_registers(const Toml& table) {
  table.allow_only({"device", "node_id", "node_map", "other_buses"});
  return {static_cast<std::uint16_t>(table.at("device").number(UINT16_MAX)),
          static_cast<std::uint32_t>(table.at("node_id").number(0xffc)),
          static_cast<std::uint32_t>(table.at("node_map").number(0xffc)),
          parse_choice(table.at("other_buses").text(), table.place() + ": other_buses", {"below", "above"}) == 0};
}

void read_energy_units(const Toml& table, const Lineage& cpu, Uncore& uncore) {
  uncore.has_energy = !cpu.kinship(table, "none");  // Other vendors have them through perf.
  for (const Toml& unit : table.items("fixed_units")) {
    if (!cpu.applies(unit)) continue;
    uncore.fixed_energy_exponents[unit.at("domain").text()] = static_cast<int>(unit.at("exponent").number(31));
  }
}

}  // namespace

const BoxField* FieldSet::find(std::string_view name) const {
  const auto found = std::find_if(all.begin(), all.end(), [&](const BoxField& field) { return field.name == name; });
  return found != all.end() ? &*found : nullptr;
}

std::uint64_t FieldSet::mask(std::string_view name) const {
  const BoxField* field = find(name);
  return field != nullptr ? field->bits().mask() : 0;
}

std::uint64_t FieldSet::known_bits(int filter) const {
  std::uint64_t bits = 0;
  for (const BoxField& field : all) bits |= field.filter == filter ? field.bits().mask() : 0;
  return bits;
}

std::string FieldSet::describe(std::uint64_t value, int filter) const {
  std::vector<Field> fields;
  for (const BoxField& field : all) {
    if (field.filter == filter) fields.push_back(field.bits());
  }
  return describe_fields(fields, value);
}

std::uint64_t AddressSeries::at(int index) const {
  const auto& [first, address] = *std::prev(starts.upper_bound(index));
  return address + stride * (index - first);
}

int BoxType::event_code(std::uint64_t config) const {
  return static_cast<int>(config & 0xff) | ((config & fields.mask("event_ext")) != 0 ? 0x100 : 0);
}

const BoxType* Uncore::find(std::string_view name) const {
  for (const BoxType& type : types) {
    if (type.name == name) return &type;
  }
  for (const BoxType& type : types) {
    if (std::find(type.aliases.begin(), type.aliases.end(), name) != type.aliases.end()) return &type;
  }
  return nullptr;
}

Uncore describe_uncore(const CpuModel& model) {
  const DataFolder folder(uncore_data(), "uncore");
  const Toml index = folder.load("models");
  const Lineage cpu(model);
  const Toml platform = load_platform(folder, index, cpu);
  platform.allow_only({"base", "models", "except", "family", "global", "sockets", "discovery_device", "discovery_msr",
                       "style", "layout", "window", "box"});
  Uncore uncore{.model = model.id()};
  for (const Toml& box : platform.members("box")) {
    if (box.is_table() || box.flag()) uncore.types.push_back(read_box_type(box, platform));
  }
  if (const Toml* global = platform.find("global")) uncore.global = read_global_control(*global);
  if (const Toml* sockets = platform.find("sockets")) uncore.sockets = read_socket_registers(*sockets);
  if (const Toml* device = platform.find("discovery_device")) uncore.discovery_device = device->number(UINT16_MAX);
  if (const Toml* address = platform.find("discovery_msr")) uncore.discovery_msr = address->number(UINT32_MAX);
  uncore.dies_are_separate = cpu.kinship(index, "separate_dies").has_value();
  read_energy_units(index.at("energy"), cpu, uncore);
  return uncore;
}

}  // namespace pmukit
