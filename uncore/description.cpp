#include "pmukit/uncore/description.hpp"

#include <algorithm>

#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::span<const DataFile> uncore_data();

namespace {

constexpr int listed_family = 6;

bool lists_model(std::span<const Toml> models, const CpuModel& model, std::uint64_t family = listed_family) {
  const bool listed = std::any_of(models.begin(), models.end(), [&](const Toml& entry) {
    const std::string text = entry.scalar();
    const std::vector<std::string_view> parts = split(text, ':');
    const auto is = [&](std::string_view part, int value) {
      return static_cast<int>(parse_number(part, entry.place() + ": a model or stepping", 0, 0xff)) == value;
    };
    return is(parts.front(), model.model) && (parts.size() == 1 || is(parts.back(), model.stepping));
  });
  return listed && model.intel() && family == static_cast<std::uint64_t>(model.family);
}

/// The model's own file, under those of the user's files that name the model.
Toml load_platform(const DataFolder& folder, const Toml& index, const CpuModel& model) {
  const std::span<const Toml> platforms = index.members("platforms");
  const auto own = std::find_if(platforms.begin(), platforms.end(),
                                [&](const Toml& entry) { return lists_model(entry.items(), model); });
  Toml platform = folder.load(own != platforms.end() ? own->key() : "common");
  const std::span<const DataFile> built_in = uncore_data();
  for (const std::string& name : folder.user_names()) {
    const std::string path = fmt::format("uncore/{}.toml", lower(name));
    if (std::any_of(built_in.begin(), built_in.end(), [&](const DataFile& file) { return file.path == path; }))
      continue;
    Toml file = folder.load(name);
    if (!lists_model(file.at("models").items(), model, file.number_or("family", listed_family))) continue;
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
  if (const Toml* address = table.find("msr")) global.msr = address->number(UINT32_MAX);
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

void read_energy_units(const Toml& table, const CpuModel& model, Uncore& uncore) {
  uncore.has_energy = !lists_model(table.items("none"), model);  // Other vendors have them through perf.
  for (const Toml& unit : table.items("fixed_units")) {
    if (!lists_model(unit.items("models"), model)) continue;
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
  const Toml platform = load_platform(folder, index, model);
  platform.allow_only(
      {"base", "models", "family", "global", "sockets", "discovery_device", "style", "layout", "window", "box"});
  Uncore uncore{.model = model.id()};
  for (const Toml& box : platform.members("box")) {
    if (box.is_table() || box.flag()) uncore.types.push_back(read_box_type(box, platform));
  }
  if (const Toml* global = platform.find("global")) uncore.global = read_global_control(*global);
  if (const Toml* sockets = platform.find("sockets")) uncore.sockets = read_socket_registers(*sockets);
  if (const Toml* device = platform.find("discovery_device")) uncore.discovery_device = device->number(UINT16_MAX);
  uncore.dies_are_separate = lists_model(index.items("separate_dies"), model);
  read_energy_units(index.at("energy"), model, uncore);
  return uncore;
}

}  // namespace pmukit
