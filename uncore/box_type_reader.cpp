#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/toml.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {
namespace {

constexpr int max_box_counters = 32;
constexpr double fastest_box_clock = 4e9;

/// `key = false` takes back what a base says.
const Toml* stated(const Toml& table, std::string_view key) {
  const Toml* value = table.find(key);
  const bool withdrawn = value != nullptr && !value->is_table() && !value->is_array() && value->scalar() == "false";
  return withdrawn ? nullptr : value;
}

int small_number(const Toml& table, std::string_view key, int absent, int max, int min = 0) {
  const Toml* value = stated(table, key);
  if (value == nullptr) return absent;
  return static_cast<int>(parse_number(value->scalar(), fmt::format("{}: '{}'", value->place(), key), min, max));
}

std::optional<int> optional_number(const Toml& table, std::string_view key, int max) {
  return stated(table, key) != nullptr ? std::optional(small_number(table, key, 0, max)) : std::nullopt;
}

std::vector<std::uint64_t> number_list(const Toml& table, std::string_view key) {
  std::vector<std::uint64_t> numbers;
  for (const Toml& item : table.items(key)) numbers.push_back(item.number());
  return numbers;
}

std::vector<std::string> lower_case_list(const Toml& table, std::string_view key) {
  std::vector<std::string> names;
  for (const Toml& item : table.items(key)) names.push_back(lower(item.text()));
  return names;
}

/// "0x11,0x31-0x35".
std::vector<int> range_list(const Toml& table, std::string_view key) {
  const Toml* value = stated(table, key);
  if (value == nullptr) return {};
  const std::string text = value->scalar();
  try {
    return parse_kernel_list(text);
  } catch (const Error&) {
    value->fail(fmt::format("'{}' must list numbers and ranges, such as \"0x11,0x31-0x35\"", key));
  }
}

/// A field is one bit, or "HIGH:LOW".
void read_box_fields(const Toml& owner, int filter, FieldSet& set) {
  for (const Toml& entry : owner.members("fields")) {
    const std::string text = entry.scalar();
    if (text == "false") continue;
    const std::vector<std::string_view> ends = split(text, ':');
    const std::string what = fmt::format("{}: a bit of '{}' (\"HIGH:LOW\")", entry.place(), entry.key());
    const auto high = static_cast<int>(parse_number(ends.front(), what, 0, 63));
    const auto low = static_cast<int>(parse_number(ends.size() > 2 ? text : ends.back(), what, 0, high));
    const BoxField field{lower(entry.key()), low, high - low + 1, filter};
    for (const BoxField& other : set.all) {
      if (other.name == field.name) entry.fail(fmt::format("two fields are called '{}'", field.name));
      if (other.filter != filter || (other.bits().mask() & field.bits().mask()) == 0) continue;
      owner.at("fields").fail(
          fmt::format("'{0}' overlaps '{1}'; `{1} = false` removes a field", other.name, field.name));
    }
    set.all.push_back(field);
  }
  std::stable_sort(set.all.begin(), set.all.end(), [](const BoxField& a, const BoxField& b) { return a.low < b.low; });
}

AddressSeries read_address_series(const Toml& table) {
  AddressSeries series{table.number_or("stride", 0, UINT32_MAX), {{0, table.number_or("address", 0, bit(52))}}};
  if (const Toml* jumps = stated(table, "jumps")) {
    for (const Toml& jump : jumps->members()) {
      series.starts[static_cast<int>(parse_number(jump.key(), jump.place() + ": a box", 1, max_boxes))] =
          jump.number(bit(52));
    }
  }
  return series;
}

std::vector<PciIdentity> read_pci_identities(const Toml& box, std::string_view key) {
  std::vector<PciIdentity> identities;
  if (stated(box, key) == nullptr) return identities;
  for (const Toml& item : box.items(key)) {
    const std::vector<std::string_view> parts = split(item.text(), '@');
    const std::vector<std::string_view> place = split(parts.back(), '.');
    const auto hex_part = [&](std::string_view text, std::uint64_t max) {
      const auto number = to_number(text.starts_with("0x") ? text.substr(2) : text, 16);
      if (!number || *number > max || parts.size() > 2 || place.size() != parts.size()) {
        item.fail(fmt::format("'{}' is not ID@DEVICE.FUNCTION in hexadecimal, such as \"2f30@12.1\"", item.text()));
      }
      return *number;
    };
    PciIdentity& identity =
        identities.emplace_back(PciIdentity{static_cast<std::uint16_t>(hex_part(parts[0], 0xffff))});
    if (parts.size() == 2) identity.device_function = hex_part(place[0], 31) << 3 | hex_part(place[1], 7);
  }
  return identities;
}

/// The table `[section.NAME]` that `name` refers to.
const Toml& referred_table(const Toml& platform, std::string_view section, const Toml& name) {
  const Toml* table = platform.at(section).find(name.text());
  if (table == nullptr) name.fail(fmt::format("there is no [{}.{}]", section, name.text()));
  return *table;
}

MmioWindow read_mmio_window(const Toml& table) {
  table.allow_only({"device", "parts", "enabled"});
  MmioWindow window{.enabled = table.number_or("enabled", 0)};
  if (const Toml* device = table.find("device")) window.device_id = device->number(UINT16_MAX);
  for (const Toml& part : table.at("parts").items()) {
    part.allow_only({"offset", "stride", "mask", "shift"});
    window.parts.push_back({part.at("offset").number(0xffc), part.number_or("stride", 0, 0xffc),
                            part.at("mask").number(UINT32_MAX), part.number_or("shift", 0, 32)});
  }
  return window;
}

CountRule read_count_rule(const Toml& table) {
  using Source = CountRule::Source;
  table.allow_only({"always", "slice_sets", "table", "msr", "device", "offsets", "mask", "bitmap", "minus", "values"});
  CountRule rule{.offsets = number_list(table, "offsets"),
                 .mask = table.number_or("mask", UINT32_MAX),
                 .bitmap = table.flag_or("bitmap", false),
                 .minus = small_number(table, "minus", 0, max_boxes),
                 .values = number_list(table, "values")};
  if (table.flag_or("table", false)) return {Source::table};
  for (const auto& [key, source] : {std::pair{"always", Source::always},
                                    {"slice_sets", Source::slices},
                                    {"msr", Source::msr},
                                    {"device", Source::pci}}) {
    if (table.find(key) == nullptr) continue;
    rule.source = source;
    rule.number = small_number(table, key, 0, INT32_MAX, source == Source::slices ? 1 : 0);
    return rule;
  }
  table.fail("a count comes from 'always', 'slice_sets', 'table', 'msr' or 'device'");
}

void read_whereabouts(const Toml& box, const Toml& platform, BoxType& type) {
  type.space =
      static_cast<Space>(parse_choice(box.text_or("space", "msr"), box.place() + ": space", {"msr", "pci", "mmio"}));
  type.address = read_address_series(box);
  type.functions = read_pci_identities(box, "functions");
  type.filter_functions = read_pci_identities(box, "filter_functions");
  type.match_function = box.flag_or("match_function", true);
  if (const Toml* name = stated(box, "window"))
    type.window = read_mmio_window(referred_table(platform, "window", *name));
  type.per_window = small_number(box, "per_window", max_boxes, max_boxes, 1);
  type.discovery = optional_number(box, "discovery", UINT16_MAX);
  type.control_stride = small_number(box, "control_stride", 8, 8, 4);
  const bool table_only = type.discovery && box.find("address") == nullptr;
  type.boxes = type.space == Space::pci ? static_cast<int>(type.functions.size())
                                        : small_number(box, "boxes", table_only ? 0 : 1, max_boxes);
  for (const Toml& rule : box.items("count")) type.count.push_back(read_count_rule(rule));
  type.unused = range_list(box, "unused");
  type.phantom = optional_number(box, "phantom", max_boxes);
  type.echoes = box.flag_or("echoes", false);
  type.beside = lower(box.text_or("beside", ""));
}

BoxStyle read_box_style(const Toml& table) {
  table.allow_only({"fields", "running", "first_writes"});
  BoxStyle style{.running = table.number_or("running", 0), .first_writes = number_list(table, "first_writes")};
  read_box_fields(table, BoxField::in_control, style.fields);
  if (style.fields.find("freeze") == nullptr) table.fail("a style needs the field 'freeze'");
  return style;
}

void read_free_running(const Toml& group, BoxType& type) {
  group.allow_only({"names", "address", "stride", "jumps", "step", "perf", "listed"});
  FreeRunningCounter counter{.address = read_address_series(group),
                             .perf_config = group.number_or("perf", 0),
                             .listed = optional_number(group, "listed", max_boxes)};
  for (const Toml& name : group.at("names").items()) {
    counter.name = lower(name.text());
    type.free_running.push_back(counter);
    for (auto& [index, address] : counter.address.starts) address += group.number_or("step", 1, UINT32_MAX);
    counter.perf_config += 0x100;  // The next umask.
    if (counter.listed) ++*counter.listed;
  }
}

void read_counters(const Toml& box, const Toml& platform, BoxType& type) {
  if (const Toml* offset = stated(box, "box_control")) type.box_control = offset->number(UINT32_MAX);
  if (type.box_control || type.discovery)
    type.style = read_box_style(referred_table(platform, "style", box.at("style")));
  if (const Toml* table = stated(box, "unfreeze")) {
    table->allow_only({"box", "offset"});
    type.unfreezer = {referred_table(platform, "box", table->at("box")).key(), table->at("offset").number(UINT32_MAX)};
  }
  type.controls = number_list(box, "controls");
  type.counters = number_list(box, "counters");
  type.first_counter = small_number(box, "first_counter", 0, max_box_counters - 1);
  if (type.controls.size() != type.counters.size() || type.controls.size() + type.first_counter > max_box_counters) {
    box.fail(fmt::format("'controls' and 'counters' must be equally long, up to {}", max_box_counters));
  }
  type.halves = box.flag_or("halves", false);
  int count = static_cast<int>(type.controls.size()) / (type.halves ? 2 : 1);
  if (type.discovery) count = small_number(box, "counter_count", count, max_box_counters);
  type.general = low_bits(count) << type.first_counter;
  type.usable = stated(box, "usable") != nullptr ? read_counter_list(box.at("usable")) : UINT32_MAX;
  type.width = small_number(box, "width", 48, 64, 16);
  if (const Toml* fixed = stated(box, "fixed")) {
    fixed->allow_only({"control", "counter", "width", "enable"});
    type.fixed = {fixed->at("control").number(UINT32_MAX), fixed->at("counter").number(UINT32_MAX),
                  small_number(*fixed, "width", 48, 64, 16), bit(small_number(*fixed, "enable", 22, 31))};
  }
  for (const Toml& group : box.items("free_running")) read_free_running(group, type);
  type.listed_per_box = small_number(box, "listed_per_box", 0, max_boxes);
  const int per_cycle = small_number(box, "per_cycle", type.free_running.empty() ? 128 : 2, 1 << 16, 1);
  const Toml* rate = box.find("per_second");
  type.per_second = rate != nullptr ? parse_real(rate->scalar(), rate->place() + ": 'per_second'", 1, 1e15)
                                    : fastest_box_clock * per_cycle;
  if (type.general == 0 && !type.fixed && type.free_running.empty()) {
    box.fail(fmt::format("the box '{}' has no 'counters', 'fixed' or 'free_running'", type.name));
  }
}

void read_registers_fields(const Toml& box, BoxType& type) {
  read_box_fields(box, BoxField::in_control, type.fields);
  type.valid = type.fields.known_bits() & ~box.number_or("reserved", 0);
  type.enable = type.fields.mask("enable");
  for (const Toml& filter : box.items("filters")) {
    filter.allow_only({"name", "offset", "neutral", "fields"});
    const int index = static_cast<int>(type.filters.size());
    BoxFilter& added =
        type.filters.emplace_back(BoxFilter{lower(filter.at("name").text()), filter.at("offset").number(UINT32_MAX)});
    if (const Toml* neutral = filter.find("neutral")) added.neutral = neutral->number();
    if (filter.find("fields") == nullptr) type.fields.all.push_back({added.name, 0, 32, index});
    read_box_fields(filter, index, type.fields);
  }
}

std::string known_field(const BoxType& type, const Toml& place, std::string_view name) {
  if (type.fields.find(lower(name)) == nullptr) place.fail(fmt::format("'{}' is no field of {}", name, type.name));
  return lower(name);
}

FieldNeed read_field_need(const Toml& table, const BoxType& type) {
  table.allow_only({"events", "umask", "umask_must_have", "ask", "default", "caution"});
  FieldNeed need{range_list(table, "events"), table.number_or("umask", 0, 0xff),
                 table.number_or("umask_must_have", 0, 0xff), table.find("ask") != nullptr};
  for (const Toml& name : table.items("ask")) need.defaults.emplace_back(known_field(type, name, name.text()), 0);
  for (const Toml& value : table.members("default")) {
    need.defaults.emplace_back(known_field(type, value, value.key()), value.number());
  }
  need.caution = table.text_or("caution", "");
  if (need.defaults.empty() && (need.ask || need.caution.empty()))
    table.fail("a need has 'ask', 'default' or 'caution'");
  return need;
}

void read_event_rules(const Toml& box, BoxType& type) {
  for (const Toml& need : box.items("needs")) type.needs.push_back(read_field_need(need, type));
  for (const Toml& constraint : box.items("constraints")) {
    constraint.allow_only({"counters", "events"});
    type.constraints.push_back({read_counter_list(constraint.at("counters")), range_list(constraint, "events")});
  }
  type.watches_counter0 = range_list(box, "watches_counter0");
  for (const Toml& event : stated(box, "events") != nullptr ? box.members("events") : std::span<const Toml>())
    type.events[lower(event.key())] = event.number();
  for (const Toml& field : stated(box, "values") != nullptr ? box.members("values") : std::span<const Toml>()) {
    auto& names = type.values[known_field(type, field, field.key())];
    for (const Toml& value : field.members()) names.emplace_back(value.key(), value.number());
  }
  for (const Toml& error : box.items("libpfm_errors")) {
    type.libpfm_errors.push_back({error.at("word").number(), error.at("wrong").number(), error.at("right").number()});
  }
}

void read_perf_rules(const Toml& box, BoxType& type) {
  type.perf = box.text_or("perf", "uncore_" + type.name);
  type.perf_drops = box.number_or("perf_drops", 0);
  for (const Toml& rule : box.items("perf_filters")) {
    rule.allow_only({"fields", "mask", "configs"});
    type.perf_filters.push_back(
        {lower_case_list(rule, "fields"), rule.number_or("mask", 0xffff), number_list(rule, "configs")});
  }
}

/// A slip here would send writes to registers that are not the box's.
void check_addresses(const Toml& box, const BoxType& type) {
  if (type.space == Space::pci && type.functions.empty()) box.fail("a box in PCI space needs 'functions'");
  if (type.space != Space::pci && !type.functions.empty()) box.fail("a box with 'functions' needs space = \"pci\"");
  if (type.boxes > 1 && type.space != Space::pci && type.address.stride == 0 && type.free_running.empty()) {
    box.fail("several boxes need a 'stride'");
  }
  std::vector<std::uint64_t> offsets = type.controls;
  offsets.insert(offsets.end(), type.counters.begin(), type.counters.end());
  if (type.box_control) offsets.push_back(*type.box_control);
  if (type.fixed) offsets.insert(offsets.end(), {type.fixed->control, type.fixed->counter});
  for (const BoxFilter& filter : type.filters) offsets.push_back(filter.offset);
  std::sort(offsets.begin(), offsets.end());
  if (const auto twice = std::adjacent_find(offsets.begin(), offsets.end()); twice != offsets.end()) {
    box.fail(fmt::format("two registers of '{}' are at {:#x}", type.name, *twice));
  }
  const std::uint64_t limit = type.space == Space::pci ? 0xffc : type.space == Space::msr ? UINT32_MAX : bit(52);
  for (const std::uint64_t offset : offsets) {
    const std::uint64_t address = type.address.at(std::max(type.boxes - 1, 0)) + offset;
    const bool in_header = type.space == Space::pci && address < 0x40;
    if (offset > limit || address > limit || in_header || (type.space != Space::msr && address % 4 != 0)) {
      box.fail(fmt::format("{:#x} cannot be a register of a box in {} space", address, box.text_or("space", "msr")));
    }
  }
}

}  // namespace

BoxType read_box_type(const Toml& own, const Toml& platform) {
  Toml box = own;
  if (const Toml* like = stated(own, "like")) box.inherit(referred_table(platform, "layout", *like));
  box.inherit(platform.at("layout").at("default"));
  // clang-format off
  box.allow_only({"like", "aliases", "established", "space", "address", "stride", "jumps", "boxes", "functions",
                  "filter_functions", "match_function", "window", "per_window", "discovery", "control_stride", "count",
                  "unused", "phantom", "beside", "box_control", "style", "controls", "counters", "first_counter",
                  "counter_count", "usable", "halves", "width", "per_cycle", "per_second", "fixed", "free_running",
                  "listed_per_box", "fields", "reserved", "filters", "needs", "constraints", "watches_counter0",
                  "events", "values", "libpfm_errors", "perf", "perf_drops", "perf_filters", "echoes",
                  "thread_probe", "unfreeze", "clock", "clocks_in_step"});
  // clang-format on
  BoxType type{lower(own.key()), lower_case_list(box, "aliases"), box.flag_or("established", true)};
  if (type.name.empty() || type.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    own.fail("the name of a box has only letters, digits and underscores");
  }
  if (!type.established) return type;
  read_whereabouts(box, platform, type);
  read_counters(box, platform, type);
  read_registers_fields(box, type);
  read_event_rules(box, type);
  read_perf_rules(box, type);
  type.thread_probe = box.text_or("thread_probe", "");
  type.clock = optional_number(box, "clock", UINT16_MAX);
  type.clocks_in_step = box.flag_or("clocks_in_step", false);
  check_addresses(box, type);
  return type;
}

}  // namespace pmukit
