#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t how_to_count = evtsel::user.mask() | evtsel::kernel.mask() | evtsel::interrupt.mask() |
                                       evtsel::enable.mask() | evtsel::pin_control.mask() |
                                       evtsel::adaptive_record.mask() | evtsel::lbr_logging.mask();

struct DecodedValue {
  std::string label;
  std::optional<std::uint32_t> address;
  std::uint64_t value = 0;
  const BoxType* box = nullptr;
  bool is_select = false;
};

/// The type of box that has a counter's control at this MSR.
std::pair<const BoxType*, int> box_with_control(const Uncore& uncore, std::uint32_t address) {
  for (const BoxType& type : uncore.types) {
    for (int index = 0; type.space == Space::msr && index < type.boxes; ++index) {
      const std::uint64_t offset = address - type.address.at(index);
      if (std::count(type.controls.begin(), type.controls.end(), offset) > 0) return {&type, index};
    }
  }
  return {nullptr, 0};
}

DecodedValue read_assignment(std::string_view text, const Uncore& uncore) {
  const std::size_t sign = text.find('=');
  if (sign == std::string_view::npos) return {"PERFEVTSEL", {}, parse_number(text, "the value"), nullptr, true};
  const std::string_view target = trim(text.substr(0, sign));
  const std::string_view value = text.substr(sign + 1);
  const std::string unit = lower(target.substr(lower(target).starts_with("uncore_") ? 7 : 0));
  if (const BoxType* box = uncore.find(unit)) return {box->name, {}, parse_number(value, "the value"), box};
  const NamedRegister reg = parse_register(target);
  if (const auto [box, index] = box_with_control(uncore, reg.address); box != nullptr) {
    return {fmt::format("{}{}", box->name, index), reg.address, parse_number(value, "the value"), box};
  }
  if (reg.name.empty()) bad_input("MSR {:#x} is no register of the counters of {}", reg.address, uncore.model);
  const bool select = !reg.fields.empty() && reg.fields.front().name == evtsel::event.name;
  return {reg.name, reg.address, parse_register_value(reg, value), nullptr, select};
}

/// The names of a control's value. An extra register that was not given may hold anything.
std::vector<std::string> names_of_control(const Catalogue& catalogue, const Event& event,
                                          const std::vector<DecodedValue>& given) {
  const auto fits = [&](const Encoding& encoding) {
    return encoding.config == event.encoding.config &&
           std::all_of(encoding.extra.begin(), encoding.extra.end(), [&](const Extra& extra) {
             return std::none_of(given.begin(), given.end(), [&](const DecodedValue& one) {
               return event.unit == core_unit && one.address == extra.address && one.value != extra.value;
             });
           });
  };
  std::vector<std::string> names;
  for (const Event* other : catalogue.relatives(event)) {
    if (fits(other->encoding) || std::any_of(other->alternatives.begin(), other->alternatives.end(), fits))
      names.push_back(other->known_as);
  }
  return names;
}

std::vector<std::string> names_of_fixed_control(const Core& core, std::uint64_t value) {
  std::vector<std::string> names;
  for (const FixedCounter& counter : core.pmu.fixed) {
    if ((value >> (4 * counter.number) & 3) == 0) continue;
    const Event event = core.catalogue.inspect(fmt::format("r{:x}00", counter.number + 1)).front();
    for (const Event& named : Naming(core.catalogue, event).exact) {
      if (named.fixed) names.push_back(named.known_as);
    }
  }
  return names;
}

}  // namespace

Result decode_registers(const ModelEvents& events, const std::vector<std::string>& assignments) {
  const Uncore uncore = describe_uncore(events.model());
  const Catalogue& catalogue = events.core().catalogue;
  std::vector<DecodedValue> given;
  given.reserve(assignments.size());
  for (const std::string& text : assignments) given.push_back(read_assignment(text, uncore));

  Result result = events.start_result();
  Table& table = result.tables.emplace_back(Table{"registers",
                                                  {{"register"},
                                                   {"address", Show::sparse},
                                                   {"value"},
                                                   {"fields"},
                                                   {"names", Show::sparse},
                                                   {"note", Show::sparse}}});
  for (const DecodedValue& one : given) {
    std::string fields = one.address ? describe_value(*one.address, one.value) : "";
    std::vector<std::string> names;
    std::string note;
    if (one.is_select || one.box != nullptr) {
      // Bit 17 of a box's control resets its counter, and bit 20 signals overflow.
      const std::uint64_t ignored = one.is_select ? how_to_count : one.box->enable | bit(17) | bit(20);
      const Event event{.unit = one.is_select ? std::string(core_unit) : one.box->name,
                        .encoding = {one.value & ~ignored}};
      fields = one.is_select ? describe_fields(evtsel::fields, one.value) : one.box->fields.describe(one.value);
      const bool label_only = one.is_select && evtsel::event.get(one.value) == 0;
      if (!label_only) names = names_of_control(catalogue, event, given);
      if (names.empty()) note = label_only ? "event 0x00 counts nothing" : Naming(catalogue, event).in_words();
    } else if (one.address == ia32::fixed_ctr_ctrl) {
      names = names_of_fixed_control(events.core(), one.value);
    }
    table.rows.push_back(
        {one.label, one.address ? hex(*one.address) : Value(), hex(one.value), fields, Value::list_of(names), note});
  }
  return result;
}

}  // namespace pmukit
