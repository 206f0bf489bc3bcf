#include "pmukit/uncore/event_bits.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr Field box_umask{"umask", 8, 8};
constexpr std::uint64_t box_overflow_bit = bit(20);

/// Other tools' names for fields. A box's own field of that name comes first.
constexpr std::array<std::pair<std::string_view, std::string_view>, 19> field_synonyms{{
    {"cmask", "thresh"},       {"threshold", "thresh"},
    {"t", "thresh"},           {"c", "thresh"},
    {"invert", "inv"},         {"i", "inv"},
    {"edgedetect", "edge"},    {"e", "edge"},
    {"opcode", "opc"},         {"opc", "opc0"},
    {"opcode", "opc0"},        {"node", "nid"},
    {"tid", "thread"},         {"portmask", "ch_mask"},
    {"fcmask", "fc_mask"},     {"occ_edge_det", "occ_edge"},
    {"occ_inv", "occ_invert"}, {"extsel", "event_ext"},
    {"all_opc", "all_op"},
}};

const BoxField* field_of_term(const FieldSet& fields, std::string_view name) {
  if (name.starts_with("filter_")) name.remove_prefix(7);
  const BoxField* field = fields.find(name);
  for (const auto& [synonym, own] : field_synonyms) {
    if (field == nullptr && synonym == name) field = fields.find(own);
  }
  return field != nullptr && field->name == "enable" ? nullptr : field;
}

std::uint64_t term_number(const Term& term, std::uint64_t max) {
  if (!term.value && max > 1) bad_input("'{0}' needs a value, as in {0}=0x1", term.name);
  return term.value ? parse_number(*term.value, term.name, 0, max) : 1;
}

/// Spreads the low bits of `value` over the set bits of `mask`, as perf does with a format such as config:8-15,32-55.
std::uint64_t spread_bits(std::uint64_t value, std::uint64_t mask) {
  std::uint64_t spread = 0;
  for (const int position : set_bits(mask)) {
    spread |= (value & 1) << position;
    value >>= 1;
  }
  return spread;
}

}  // namespace

std::uint64_t EventBits::get(const BoxField& field) const {
  return field.bits().get(field.filter == BoxField::in_control ? config_ : filters_[field.filter]);
}

void EventBits::put(const BoxField& field, std::uint64_t value) {
  std::uint64_t& whole = field.filter == BoxField::in_control ? config_ : filters_[field.filter];
  whole = field.bits().set(whole, value);
  if (field.filter != BoxField::in_control) filter_masks_[field.filter] |= field.bits().mask();
}

void EventBits::put_typed(const BoxField& field, std::uint64_t value) {
  const bool again = !typed_.insert(field.name).second;
  const bool replaceable = !again && field.filter != BoxField::in_control && filters_are_defaults_;
  if ((again || get(field) != 0) && get(field) != value && !replaceable) {
    bad_input("{}={:#x} conflicts with {}={:#x}, which the event already has", field.name, value, field.name,
              get(field));
  }
  put(field, value);
}

/// With its extension, if it has one.
std::uint64_t EventBits::largest(const BoxField& field) const {
  return low_bits(field.width + std::popcount(type_.fields.mask(field.name + "_ext") & type_.valid));
}

void EventBits::put_extended(const BoxField& field, const BoxField& extension, std::uint64_t value) {
  const std::uint64_t room = extension.bits().mask() & type_.valid;
  put_typed(field, value & field.bits().max());
  const std::uint64_t rest = value >> field.width;
  if (rest != 0) put_typed(extension, extension.bits().get(spread_bits(rest, room)));
}

void EventBits::put_config(std::uint64_t value) {
  // pcm's users type the enable bit.
  value &= ~type_.enable;
  for (const BoxField& field : type_.fields.all) {
    const std::uint64_t part = field.bits().get(value);
    if (field.filter == BoxField::in_control && part != 0) put_typed(field, part);
  }
  config_ |= value;
}

void EventBits::put_filter(std::size_t index, std::uint64_t value) {
  if (value == 0) return;
  if (index >= filters_.size()) bad_input("{} has {} filter registers, too few for this", type_.name, filters_.size());
  const std::uint64_t known = type_.fields.known_bits(static_cast<int>(index));
  if ((value & ~known) != 0) {
    bad_input("{} of {} has no bits {:#x}; it has {:#x}", type_.filters[index].name, type_.name, value & ~known, known);
  }
  for (const BoxField& field : type_.fields.all) {
    if (field.filter == static_cast<int>(index) && field.bits().get(value) != 0)
      put_typed(field, field.bits().get(value));
  }
}

void EventBits::put_whole_filter(std::size_t index, std::uint64_t value) {
  put_filter(index, value);
  filter_masks_[index] = type_.fields.known_bits(static_cast<int>(index));
  raw_registers_.insert(static_cast<int>(index));
}

void EventBits::take_listed(const BoxEventSpec& spec) {
  config_ = Field{"EventCode", 0, 8}.set(0, spec.listed.number("EventCode"));
  config_ = box_umask.set(config_, spec.listed.number("UMask"));
  // Where the two masks are given, UMaskExt repeats them, and in some events wrongly.
  if (spec.listed.number("PortMask") == 0 && spec.listed.number("FCMask") == 0) {
    config_ = Field{"UMaskExt", 32, 32}.set(config_, spec.listed.number("UMaskExt"));
  }
  for (const auto& [listed, name] : {std::pair{"ExtSel", "event_ext"},
                                     {"PortMask", "ch_mask"},
                                     {"FCMask", "fc_mask"},
                                     {"CounterMask", "thresh"},
                                     {"Invert", "inv"},
                                     {"EdgeDetect", "edge"}}) {
    const std::uint64_t value = spec.listed.number(listed);
    const BoxField* field = type_.fields.find(name);
    if (value != 0 && field == nullptr) bad_input("it needs {}, which {} does not have", listed, type_.name);
    if (value != 0) put(*field, value);
  }
  put_filter(1, spec.listed.number("FILTER_VALUE"));
}

void EventBits::take_words(std::vector<std::uint64_t> words) {
  for (const LibpfmError& error : type_.libpfm_errors) {
    if (error.word >= words.size()) continue;
    // The user's modifiers lie above the event and umask.
    const std::uint64_t compared = error.word == 0 ? 0xffff : UINT64_MAX;
    if ((words[error.word] & compared) == error.wrong) words[error.word] ^= error.wrong ^ error.right;
  }
  config_ = words.front() & ~(type_.enable | box_overflow_bit);
  for (std::size_t index = 1; index < words.size(); ++index) put_filter(index - 1, words[index]);
  typed_.clear();
  filters_are_defaults_ = true;
}

bool EventBits::take_whole_register(const std::string& name, const Term& term) {
  if (name == "config") {
    put_config(term_number(term, UINT64_MAX));
    raw_registers_.insert(BoxField::in_control);
    return true;
  }
  if (name == "config1" || name == "config2") {
    const std::uint64_t value = term_number(term, UINT64_MAX);
    const std::size_t first = name == "config1" ? 0 : 2;
    for (const auto& [index, half] : {std::pair{first, value & UINT32_MAX}, {first + 1, value >> 32}}) {
      put_filter(index, half);
      if (half != 0) raw_registers_.insert(static_cast<int>(index));
    }
    return true;
  }
  for (std::size_t index = 0; index < filters_.size(); ++index) {
    if (type_.filters[index].name != name) continue;
    put_whole_filter(index, term_number(term, UINT64_MAX));
    return true;
  }
  return false;
}

std::uint64_t EventBits::value_of(const BoxField& field, const Term& term) const {
  if (const auto names = type_.values.find(field.name); names != type_.values.end() && term.value) {
    for (const auto& [name, value] : names->second) {
      if (equal_ignoring_case(name, *term.value)) return value;
    }
  }
  return term_number(term, largest(field));
}

void EventBits::take_term(const Term& term) {
  if (const BoxField* field = field_of_term(type_.fields, term.name)) {
    const BoxField* extension = type_.fields.find(field->name + "_ext");
    const std::uint64_t value = value_of(*field, term);
    extension != nullptr ? put_extended(*field, *extension, value) : put_typed(*field, value);
  } else if (term.name == "umask") {
    // The PCU has other fields there, and Intel's lists still call them a umask.
    put_config(box_umask.set(0, term_number(term, box_umask.max())));
  } else if (const auto named = type_.events.find(term.name); named != type_.events.end() && !term.value) {
    put_config(named->second);
  } else if (term.name == "match0" && type_.fields.find("umask_ext") != nullptr) {  // likwid's name for it.
    take_term({"umask_ext", term.value});
  } else if (term.name == "fixed" && !term.value) {
    put_config(fixed_counter_code);
  } else if (!take_whole_register(term.name, term)) {
    fail_unknown(term);
  }
}

/// Defaults such as "all opcodes" would override the field that is about to be set.
void EventBits::forget_defaults_beside(const BoxField& field) {
  for (const FieldNeed& need : type_.needs) {
    const auto is_field = [&](const auto& entry) { return entry.first == field.name; };
    const auto holds = [&](const auto& entry) { return get(*type_.fields.find(entry.first)) == entry.second; };
    if (!has_need(need) || std::none_of(need.defaults.begin(), need.defaults.end(), is_field) ||
        !std::all_of(need.defaults.begin(), need.defaults.end(), holds)) {
      continue;
    }
    for (const auto& [name, value] : need.defaults) put(*type_.fields.find(name), 0);
  }
}

void EventBits::take_changed(const Encoding& encoding, const FieldValue& change) {
  config_ = encoding.config;
  for (const Extra& filter : encoding.extra) {
    filters_.at(filter.address) = filter.value;
    filter_masks_.at(filter.address) = filter.mask;
  }
  const auto whole = std::find_if(type_.filters.begin(), type_.filters.end(),
                                  [&](const BoxFilter& filter) { return filter.name == change.field; });
  if (whole != type_.filters.end()) {
    const auto index = static_cast<std::size_t>(whole - type_.filters.begin());
    filters_[index] = 0;
    return put_whole_filter(index, change.value);
  }
  const BoxField* field = field_of_term(type_.fields, change.field);
  if (field == nullptr) fail_unknown({change.field});
  if (change.value > largest(*field)) bad_input("{} goes up to {:#x}", field->name, largest(*field));
  forget_defaults_beside(*field);
  put(*field, 0);
  const BoxField* extension = type_.fields.find(field->name + "_ext");
  // A short value leaves the extension as the name has it.
  if (extension == nullptr || change.value <= field->bits().max()) return put_typed(*field, change.value);
  put(*extension, 0);
  put_extended(*field, *extension, change.value);
}

void EventBits::fail_unknown(const Term& term) const {
  std::vector<std::string> names;
  for (int filter = BoxField::in_control; filter < static_cast<int>(filters_.size()); ++filter) {
    for (const BoxField& field : type_.fields.all) {
      if (field.filter == filter && field.name != "enable") names.push_back(field.name);
    }
  }
  for (const auto& [name, config] : type_.events) names.push_back(name);
  bad_input("{} has no term '{}'; it has {}", type_.name, term.name, join(names, ", "));
}

bool EventBits::qualified() const {
  return config_ > 0xffff ||
         std::any_of(filter_masks_.begin(), filter_masks_.end(), [](auto mask) { return mask != 0; });
}

bool EventBits::given(const std::string& name) const {
  const BoxField* field = type_.fields.find(name);
  return field != nullptr && (typed_.contains(name) || get(*field) != 0);
}

std::string EventBits::value_names(const std::string& field) const {
  const auto names = type_.values.find(field);
  if (names == type_.values.end()) return "";
  std::vector<std::string> parts;
  for (const auto& [name, value] : names->second) parts.push_back(fmt::format("{} ({:#x})", name, value));
  return ", or one of " + join(parts, ", ");
}

bool EventBits::has_need(const FieldNeed& need) const {
  return std::binary_search(need.events.begin(), need.events.end(), type_.event_code(config_)) &&
         (need.umask == 0 || (box_umask.get(config_) & need.umask) != 0);
}

/// A field that some events are known to need does nothing for the others. One that no event lists may act on any.
bool EventBits::can_use(const BoxField& filter_field) const {
  bool serves_others = false;
  for (const FieldNeed& need : type_.needs) {
    const bool listed = std::any_of(need.defaults.begin(), need.defaults.end(),
                                    [&](const auto& entry) { return entry.first == filter_field.name; });
    if (has_need(need) && (listed || !need.caution.empty())) return true;
    serves_others = serves_others || listed;
  }
  if (filter_field.name == "tid" && raw_registers_.contains(filter_field.filter)) return given("tid_en");
  const auto& watchers = type_.watches_counter0;
  return !serves_others || std::binary_search(watchers.begin(), watchers.end(), type_.event_code(config_));
}

/// The hardware would ignore them, and the count would pass for a filtered one.
void EventBits::refuse_idle_filters() const {
  for (const BoxField& field : type_.fields.all) {
    if (field.filter == BoxField::in_control || !typed_.contains(field.name) || get(field) == 0 || can_use(field)) {
      continue;
    }
    std::string advice = field.name == "tid" ? "Add tid_en=1, or leave it out" : "Leave it out";
    const std::uint64_t whole = filters_[field.filter];
    const int next = field.filter + 1;
    if (raw_registers_.contains(field.filter) && next < std::ssize(filters_) &&
        (whole & ~type_.fields.known_bits(next)) == 0) {
      advice += fmt::format(". If the value is for the next register, write {}={:#x}", type_.filters[next].name, whole);
    }
    bad_input("it sets {}={:#x} in {}, which this event ignores. {}", field.name, get(field),
              type_.filters[field.filter].name, advice);
  }
}

void EventBits::meet(const FieldNeed& need, Event& event) {
  if (!has_need(need)) return;
  const std::uint64_t umask = box_umask.get(config_);
  if (!need.caution.empty()) event.caution = need.caution;
  if ((umask & need.umask_must_have) != need.umask_must_have) {
    bad_input("this event counts nothing unless its umask includes {:#x}", need.umask_must_have);
  }
  const bool chosen =
      std::any_of(need.defaults.begin(), need.defaults.end(), [&](const auto& entry) { return given(entry.first); });
  if (!chosen && need.ask) {
    const std::string& name = need.defaults.front().first;
    event.incomplete = fmt::format("it counts what matches a filter, which needs a value: add {}=N, up to {:#x}{}",
                                   name, type_.fields.find(name)->bits().max(), value_names(name));
    return;
  }
  for (const auto& [name, value] : need.defaults) {
    const BoxField& field = *type_.fields.find(name);
    if (!chosen && value != 0 && raw_registers_.contains(field.filter)) {
      bad_input("with {0}=0, as the raw value has it, this event matches nothing; add {0}={1:#x}", name, value);
    }
    put(field, chosen ? get(field) : value);
  }
}

void EventBits::check() const {
  if (const std::uint64_t stray = config_ & ~type_.valid; stray != 0) {
    bad_input("the control register of {} has no bits {:#x}; an event may set {:#x}", type_.name, stray,
              type_.valid & ~type_.enable);
  }
  const std::uint64_t threshold = type_.fields.mask("thresh");
  if (threshold != 0 && (config_ & threshold) == 0 &&
      (config_ & (type_.fields.mask("edge") | type_.fields.mask("inv"))) != 0) {
    bad_input("in a box, edge and inv act on the comparison with the threshold: add thresh=1 or more");
  }
  if (config_ == 0 && type_.enable == 0) {
    bad_input("a control of zero stops a counter of {}; its clock ticks are event=0x01", type_.name);
  }
}

void EventBits::finish(Event& event) {
  refuse_idle_filters();
  const BoxField* thread = type_.fields.find("tid");
  const BoxField* by_thread = type_.fields.find("tid_en");
  if (thread != nullptr && by_thread != nullptr) {
    // The hardware ignores the one without the other.
    if (given("tid") && !typed_.contains("tid_en") && !raw_registers_.contains(thread->filter)) put(*by_thread, 1);
    if (get(*by_thread) != 0) put(*thread, get(*thread));
  }
  for (const FieldNeed& need : type_.needs) meet(need, event);
  check();
  event.encoding = {config_};
  for (std::uint32_t index = 0; index < filters_.size(); ++index) {
    if (filter_masks_[index] == 0) continue;
    event.encoding.extra.push_back({type_.filters[index].name, index, filters_[index], filter_masks_[index]});
  }
}

}  // namespace pmukit
