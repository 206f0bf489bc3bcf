#include "pmukit/uncore/encoder.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "pmukit/msr/rapl.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/uncore/event_bits.hpp"

namespace pmukit {
namespace {

constexpr std::string_view free_running_suffix = "_free_running";

struct NamedBox {
  const BoxType* type = nullptr;
  std::optional<int> index;
  bool fixed = false;  ///< likwid's MBOX0FIX.
};

/// pcm calls a box by the same name on every generation.
const BoxType* find_as_pcm_does(const Uncore& uncore, std::string_view name) {
  constexpr std::string_view kinds[] = {"cha cbo cbox", "upi qpi xpi upill qpill", "m2m b2cmi", "m3upi b2upi"};
  for (const std::string_view kind : kinds) {
    const auto names = words(kind);
    if (std::count(names.begin(), names.end(), name) == 0) continue;
    for (const std::string_view other : names) {
      if (const BoxType* type = uncore.find(other)) return type;
    }
  }
  return nullptr;
}

NamedBox look_up_box(const Uncore& uncore, std::string_view name) {
  if (const BoxType* type = uncore.find(name)) return {type};
  const bool fixed = name.ends_with("fix");
  if (fixed) name.remove_suffix(3);
  if (const BoxType* type = uncore.find(name)) return {type, std::nullopt, fixed};
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  if (digits == name.size()) return {};
  const auto index = static_cast<int>(parse_number(name.substr(digits), "the index of a box", 0, max_boxes - 1));
  name = name.substr(0, digits);
  if (name.ends_with('_')) name.remove_suffix(1);
  return {uncore.find(name), index, fixed};
}

[[noreturn]] void fail_unknown_box(const Uncore& uncore, const std::string& unit) {
  std::vector<std::string> names;
  for (const BoxType& type : uncore.types) {
    if (type.established) names.push_back(type.name);
  }
  if (names.empty()) bad_input("no uncore box is described for {}; docs/uncore.md tells how to add one", uncore.model);
  bad_input("{} has no box '{}'; it has {}", uncore.model, unit, join(names, ", "));
}

/// Without what Linux and libpfm4 put in front.
std::string bare_box_name(std::string_view unit) {
  std::string name = lower(trim(unit));
  if (name.starts_with("uncore_")) name.erase(0, 7);
  if (const std::size_t infix = name.find("_unc_"); infix != std::string::npos) name.erase(0, infix + 5);
  return name;
}

NamedBox find_named_box(const Uncore& uncore, const BoxEventSpec& spec) {
  std::string name = bare_box_name(spec.unit);
  NamedBox box;
  if (spec.listed.text("CounterType") == "FREERUN") box.type = uncore.find(name.append(free_running_suffix));
  if (box.type == nullptr) box = look_up_box(uncore, name);
  if (box.type == nullptr && spec.listed.empty() && name == spec.unit) box.type = find_as_pcm_does(uncore, name);
  if (box.type == nullptr) fail_unknown_box(uncore, spec.unit);
  if (!box.type->established) {
    bad_input("the registers of the box {} are not established on {}", spec.unit, uncore.model);
  }
  if (box.index && !box.type->discovery && *box.index >= box.type->boxes) {
    bad_input("there is no {} {}: a socket of {} has at most {}", box.type->name, *box.index, uncore.model,
              box.type->boxes);
  }
  return box;
}

/// The counters that both Intel's list and Linux allow.
std::uint32_t allowed_counters(const BoxType& type, const BoxEventSpec& spec, std::uint64_t config) {
  std::uint32_t allowed = type.general;
  if (const std::string_view listed = spec.listed.text("Counter"); !listed.empty()) {
    std::uint32_t bitmap = 0;
    for (const int counter : parse_kernel_list(listed)) bitmap |= counter < 32 ? bit(counter) : 0;
    allowed &= bitmap;
  }
  for (const CounterConstraint& constraint : type.constraints) {
    const bool applies =
        std::binary_search(constraint.events.begin(), constraint.events.end(), type.event_code(config));
    if (applies && (allowed & constraint.counters) != 0) allowed &= constraint.counters;
  }
  if (allowed == 0) bad_input("{} has no programmable counter that can count it", type.name);
  return allowed;
}

EventBits collect_bits(const BoxType& type, const BoxEventSpec& spec) {
  EventBits bits(type);
  if (!spec.listed.empty()) bits.take_listed(spec);
  if (!spec.words.empty()) bits.take_words(spec.words);
  for (const Term& term : spec.terms) bits.take_term(term);
  return bits;
}

/// The only term, if it has no value.
std::string lone_word(const std::vector<Term>& terms) {
  return terms.size() == 1 && !terms[0].value ? terms[0].name : "";
}

Event encode_free_running(const BoxType& type, const BoxEventSpec& spec, Event event) {
  const auto choose = [&](const auto& matches) {
    const auto found = std::find_if(type.free_running.begin(), type.free_running.end(), matches);
    if (found != type.free_running.end()) event.free_running = static_cast<int>(found - type.free_running.begin());
  };
  if (!spec.listed.empty()) {
    if (!spec.terms.empty()) bad_input("a free-running counter takes no '{}'", spec.terms.front().name);
    auto number = static_cast<int>(spec.listed.number("Counter"));
    if (type.listed_per_box != 0) event.box = number / type.listed_per_box;
    if (type.listed_per_box != 0) number %= type.listed_per_box;
    choose([&](const FreeRunningCounter& counter) { return counter.listed == number; });
    if (!event.free_running) bad_input("the address of counter {} of {} is not established", number, type.name);
  } else if (const std::string name = lone_word(spec.terms); !name.empty()) {
    choose([&](const FreeRunningCounter& counter) { return counter.name == name; });
  } else if (const EventBits bits = collect_bits(type, spec); !bits.qualified() && bits.config() != 0) {
    choose([&](const FreeRunningCounter& counter) { return counter.perf_config == bits.config(); });
  }
  if (event.free_running) return event;
  std::vector<std::string> names;
  names.reserve(type.free_running.size());
  for (const FreeRunningCounter& counter : type.free_running) names.push_back(counter.name);
  bad_input("{} has only free-running counters, which take no terms: {}", type.name, join(names, ", "));
}

Event encode_fixed(const Uncore& uncore, const BoxType& type, const EventBits& bits, Event event) {
  if (bits.qualified()) bad_input("a fixed counter takes no threshold, edge or filter");
  event.fixed = 0;
  if (type.fixed) return event;
  // The client parts have one clock, which Linux and Intel file under other boxes.
  const BoxType* clock = uncore.find("clock");
  if (clock == nullptr) bad_input("{} has no fixed counter, which is what event 0xff means", type.name);
  event.unit = clock->name;
  event.box.reset();
  return event;
}

Event encode_on_box(const Uncore& uncore, const BoxEventSpec& spec) {
  const NamedBox box = find_named_box(uncore, spec);
  const BoxType& type = *box.type;
  Event event{.name = spec.name, .unit = type.name, .box = box.index};
  if (!type.free_running.empty()) return encode_free_running(type, spec, event);
  if (spec.listed.empty() && spec.words.empty() && spec.terms.empty() && !box.fixed) {
    bad_input("name an event of {0}, as in uncore_{0}/event=0x1,umask=0x2/", type.name);
  }
  EventBits bits = collect_bits(type, spec);
  if (box.fixed || equal_ignoring_case(spec.listed.text("Counter"), "fixed") ||
      (bits.config() & 0xffff) == fixed_counter_code) {
    return encode_fixed(uncore, type, bits, event);
  }
  bits.finish(event);
  // A name promises a meaning, which a filter that cannot be set leaves to chance. A raw code promises none.
  if (!event.caution.empty() && (!spec.listed.empty() || !spec.words.empty())) {
    event.incomplete = fmt::format("{}. To count it all the same, write uncore_{}/config={:#x}/",
                                   std::exchange(event.caution, ""), type.name, event.encoding.config);
  }
  event.counters = allowed_counters(type, spec, event.encoding.config);
  return event;
}

Event encode_energy(const Uncore& uncore, const BoxEventSpec& spec) {
  if (!uncore.has_energy) bad_input("{} has no energy counters (RAPL) that pmukit can read", uncore.model);
  std::vector<std::string> names;
  for (const EnergyDomain& domain : energy_domains) {
    names.emplace_back(domain.name);
    if (spec.terms.size() != 1) continue;
    const Term& term = spec.terms.front();
    const bool by_code = (term.name == "event" || term.name == "config") && term.value;
    if (by_code ? to_number(*term.value) == domain.code : term.name == domain.name && !term.value) {
      return {.name = spec.name, .unit = std::string(energy_unit), .encoding = {domain.code}, .value_unit = "J"};
    }
  }
  bad_input("power/../ takes exactly one of {}", join(names, ", "));
}

class DescribedBoxes final : public BoxEncoder {
 public:
  explicit DescribedBoxes(CpuModel model) : model_(std::move(model)) {}

  [[nodiscard]] Event encode(const BoxEventSpec& spec) const override {
    const Uncore& uncore = described();
    const bool energy = equal_ignoring_case(spec.unit, "power") || equal_ignoring_case(spec.unit, energy_unit);
    return energy ? encode_energy(uncore, spec) : encode_on_box(uncore, spec);
  }

  [[nodiscard]] std::string type_name(const std::string& unit) const override {
    const BoxType* type = look_up_box(described(), bare_box_name(unit)).type;
    return type != nullptr ? type->name : "";
  }

  [[nodiscard]] Event with_field(Event event, const FieldValue& change) const override {
    const BoxType* type = described().find(event.unit);
    if (type == nullptr || event.counters == 0) bad_input("its counter has no field '{}'", change.field);
    EventBits bits(*type);
    bits.take_changed(event.encoding, change);
    event.incomplete.clear();
    bits.finish(event);
    const std::uint32_t allowed = allowed_counters(*type, {}, event.encoding.config);
    event.counters = (event.counters & allowed) != 0 ? event.counters & allowed : allowed;
    return event;
  }

 private:
  const Uncore& described() const {
    const std::lock_guard lock(mutex_);
    if (!uncore_) uncore_ = describe_uncore(model_);
    return *uncore_;
  }

  CpuModel model_;
  mutable std::mutex mutex_;
  mutable std::optional<Uncore> uncore_;
};

}  // namespace

std::unique_ptr<BoxEncoder> box_encoder(const CpuModel& model) { return std::make_unique<DescribedBoxes>(model); }

}  // namespace pmukit
