#include "pmukit/eventdb/core_event.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::array typed_fields{evtsel::event,  evtsel::umask,        evtsel::edge,  evtsel::any_thread,
                                  evtsel::invert, evtsel::counter_mask, evtsel::in_tx, evtsel::in_tx_checkpointed,
                                  evtsel::equal,  evtsel::umask2};
/// AMD keeps bits 11:8 of the event here.
constexpr Field high_event{"event", 32, 4};
constexpr int checkpointed_counter = 2;
/// The halves of an offcore mask, as likwid's MATCH0 and MATCH1 give them.
constexpr Field offcore_request{"match0", 0, 16};
constexpr Field offcore_response{"match1", 16, 48};

constexpr std::uint64_t typed_bits() {
  std::uint64_t bits = 0;
  for (const Field& field : typed_fields) bits |= field.mask();
  return bits;
}

std::string_view term_of_msr(std::uint64_t address) {
  return address == ia32::load_latency ? "ldlat" : address == ia32::frontend ? "frontend" : "offcore_rsp";
}

/// Our word for a field that boxes and libpfm4 call otherwise.
std::string_view core_term(std::string_view name) {
  if (name == "offmodule_rsp") return "offcore_rsp";
  return name == "t" ? "any" : name == "thresh" ? "cmask" : name;
}

const Field* typed_field(std::string_view name) {
  const auto* field = std::find_if(typed_fields.begin(), typed_fields.end(), [&](auto f) { return f.name == name; });
  return field != typed_fields.end() ? field : nullptr;
}

/// `msr_0x3e0=` and nanoBench's `MSR_3E0H=` name a register by its address.
std::optional<std::uint64_t> address_in_term(std::string_view term) {
  return term.starts_with("msr_") ? to_number(term.substr(4)) : std::nullopt;
}

}  // namespace

CoreDraft::CoreDraft(const CoreRules& rules, const Event& event)
    : rules_(&rules), config_(event.encoding.config), has_code_(true), taken_alone_(event.taken_alone) {
  for (const Extra& extra : event.encoding.extra) {
    if (extra.attached) {
      attached_.push_back(extra);
      continue;
    }
    extra_ = extra.value;
    extra_listed_ = true;
    listed_register_ = {std::string(term_of_msr(extra.address)), static_cast<std::uint16_t>(config_), extra.address};
  }
}

void CoreDraft::define(const Definition& definition) {
  if (!definition.listed.empty()) return define_listed(definition);
  set_config(definition.words.front() & ~(evtsel::user.mask() | evtsel::kernel.mask()));
  if (definition.words.size() > 1) extra_ = definition.words[1];
  // libpfm4 does not check a mask that is typed as a number.
  extra_listed_ = lower(definition.name).find(".0x") == std::string::npos;
}

void CoreDraft::define_listed(const Definition& definition) {
  constexpr std::pair<std::string_view, Field> fields[] = {
      {"EventCode", evtsel::event},          {"UMask", evtsel::umask},    {"EdgeDetect", evtsel::edge},
      {"AnyThread", evtsel::any_thread},     {"Invert", evtsel::invert},  {"Equal", evtsel::equal},
      {"CounterMask", evtsel::counter_mask}, {"UMaskExt", evtsel::umask2}};
  for (const auto& [key, field] : fields) config_ = field.set(config_, definition.listed.number(key));
  config_ |= evtsel::umask2.set(0, definition.listed.number("UMask2"));  // The name that Intel has announced for it.
  has_code_ = true;
  documented_config_ = config_;
  taken_alone_ = definition.listed.number("TakenAlone") != 0;
  if (const std::uint64_t address = definition.listed.number("MSRIndex"); address != 0) {
    extra_ = definition.listed.number("MSRValue");
    extra_listed_ = true;
    listed_register_ = {std::string(term_of_msr(address)), static_cast<std::uint16_t>(config_),
                        static_cast<std::uint32_t>(address)};
  }
  std::string_view counters = definition.listed.text("CounterHTOff");
  if (counters.empty() || std::popcount(rules_->core.counters.general) <= 4)
    counters = definition.listed.text("Counter");
  // Some lists call a fixed counter by its bit in IA32_PERF_GLOBAL_CTRL; its umask then says the same.
  if (counters.empty() || to_number(counters) >= std::uint64_t{first_fixed_bit}) return;
  const std::string what = definition.place + ": Counter";
  if (!lower(counters).starts_with("fixed")) {
    listed_counters_ = 0;
    for (const auto number : split(counters, ',')) *listed_counters_ |= bit(parse_number(number, what, 0, 31));
  } else if (evtsel::code.get(config_) == 0) {
    // The oldest lists give no code and number the fixed counters from 1, as the later ones' umask does.
    config_ = evtsel::umask.set(config_, parse_number(words(counters).back(), what, 1, 16));
  }
}

void CoreDraft::set_config(std::uint64_t config) {
  has_code_ = true;
  config_ = config;
  if (rules_->opaque_codes) return;
  if (evtsel::user.get(config) != 0 || evtsel::kernel.get(config) != 0) {
    modes_ = {evtsel::user.get(config) != 0, evtsel::kernel.get(config) != 0};
  }
  // Whole register values, as libpfm4 and rdmsr print them, have these. They say how to count, not what.
  config_ &= ~(evtsel::user.mask() | evtsel::kernel.mask() | evtsel::interrupt.mask() | evtsel::enable.mask());
  const std::uint64_t valid = typed_bits() | (rules_->event_bits > 8 ? high_event.mask() : 0);
  if ((config_ & ~valid) != 0) {
    bad_input("config has the bits {:#x}, which select no event; the valid bits are {:#x}", config_ & ~valid, valid);
  }
}

void CoreDraft::set_extra(std::string_view term, std::uint64_t value, bool named) {
  if (named && extra_ && *extra_ != value && term != "offcore_rsp") {
    bad_input("the name and the modifier conflict: the name means {}={}, not {}", term.empty() ? "config1" : term,
              *extra_, value);
  }
  extra_term_ = term;
  extra_ = value;
  extra_listed_ = false;
}

/// Besides the usual terms, a CPU's file may give a register any other.
bool CoreDraft::is_register_term(std::string_view term) const {
  const auto& described = rules_->core.extras;
  return term == "ldlat" || term == "offcore_rsp" || term == "frontend" || address_in_term(term) ||
         std::any_of(described.begin(), described.end(), [&](const auto& one) { return one.term == term; });
}

void CoreDraft::set_register(std::string_view term, std::uint64_t value, bool named) {
  const auto address = address_in_term(term);
  const ExtraRegister* own = extra_register();
  if (!address) return set_extra(term, value, named);
  if (own != nullptr && own->address == address) {
    set_extra(own->term, value, named);
    // Intel's lists for Nehalem and Westmere have a threshold of 0, and nanoBench's files take it from there.
    extra_listed_ = address == ia32::load_latency && value == 0;
    return;
  }
  if (*address > UINT32_MAX) bad_input("{:#x} is not the address of an MSR", *address);
  if (is_counter_control(*address)) bad_input("MSR {:#x} controls the counters, so an event cannot set it", *address);
  std::erase_if(attached_, [&](const Extra& earlier) { return earlier.address == address; });
  attached_.push_back(
      {.name = hex(*address), .address = static_cast<std::uint32_t>(*address), .value = value, .attached = true});
}

void CoreDraft::fail_unknown(std::string_view term) const {
  const CoreCounters& counters = rules_->core.counters;
  std::vector<std::string> terms{"event", "umask", "cmask", "inv", "edge"};
  for (const auto& [name, present] : {std::pair{"any", counters.any_thread},
                                      {"in_tx, in_tx_cp", counters.transactions},
                                      {"eq", counters.equal},
                                      {"umask2", counters.umask2}}) {
    if (present) terms.emplace_back(name);
  }
  for (const ExtraRegister& extra : rules_->core.extras) add_once(terms, extra.term);
  bad_input("unknown term '{}'; a core event of {} takes {}, msr_ADDRESS, config, config1, counter, period and name",
            term, rules_->core.generation, join(terms, ", "));
}

std::uint64_t CoreDraft::largest(std::string_view term) const {
  if (term == "event") return low_bits(rules_->event_bits);
  if (term == "ldlat") return latency_threshold.max();
  if (term == "taken_alone") return 1;
  if (term == offcore_request.name) return offcore_request.max();
  if (term == offcore_response.name) return offcore_response.max();
  if (const Field* field = typed_field(term)) return field->max();
  if (term != "config" && term != "config1" && !is_register_term(term)) fail_unknown(term);
  return UINT64_MAX;
}

void CoreDraft::set_term(std::string_view term, std::uint64_t value, bool named) {
  if (term == "config") return set_config(value);
  if (term == "config1") return set_extra("", value, named);
  if (is_register_term(term)) return set_register(term, value, named);
  for (const Field& half : {offcore_request, offcore_response}) {
    if (term == half.name) return set_extra("offcore_rsp", half.set(extra_.value_or(0), value), named);
  }
  if (term == "taken_alone") {
    taken_alone_ = taken_alone_ || value == 1;
    return;
  }
  if (term == "event") {
    config_ = evtsel::event.set(config_, value & evtsel::event.max());
    if (rules_->event_bits > 8) config_ = high_event.set(config_, value >> 8);
    has_code_ = true;
    return;
  }
  const Field& field = *typed_field(term);
  if (const std::uint64_t before = field.get(config_); named && term != "umask" && before != 0 && before != value) {
    bad_input("the name and the modifier conflict: the name means {}={}, not {}", term, before, value);
  }
  config_ = field.set(config_, value);
}

void CoreDraft::set(const FieldValue& change) {
  const std::string_view term = core_term(change.field);
  if (change.value > largest(term))
    bad_input("{0} goes up to {1} ({1:#x}), not {2}", term, largest(term), change.value);
  set_term(term, change.value, /*named=*/false);
}

std::uint8_t CoreDraft::event_code() const { return evtsel::event.get(config_); }

bool CoreDraft::can_learn() const {
  // The thousands of offcore events all have the constraints of their code.
  const ExtraRegister* extra = extra_register();
  return documented_config_ != config_ && event_code() != 0 && (extra == nullptr || extra->term != "offcore_rsp");
}

void CoreDraft::learn_from(std::span<const CoreDraft> documented) {
  const CoreDraft* nearest = nullptr;
  for (const CoreDraft& other : documented) {
    if (other.config_ == config_ && other.extra_ == extra_) {
      std::ignore = complete_from(other);
      return;
    }
    const std::uint64_t code = evtsel::code.mask() | evtsel::umask2.mask() | evtsel::equal.mask();
    // Of the others with its code, the one with the fewest modifiers tells most.
    if (((other.config_ ^ config_) & code) == 0 && (nearest == nullptr || other.config_ < nearest->config_))
      nearest = &other;
  }
  if (nearest != nullptr) listed_counters_ = nearest->listed_counters_;
}

bool CoreDraft::complete_from(const CoreDraft& named) {
  if (named.config_ != config_ || (extra_ && named.extra_ != extra_)) return false;
  extra_ = named.extra_;
  extra_listed_ = named.extra_listed_;
  documented_config_ = named.documented_config_;
  listed_register_ = named.listed_register_;
  listed_counters_ = named.listed_counters_;
  taken_alone_ = taken_alone_ || named.taken_alone_;
  return true;
}

void CoreDraft::apply(std::span<const Term> terms, bool named) {
  std::set<std::string_view> seen;
  // Fields lie over the whole word, wherever it stands, and what an MSR's address means depends on the code.
  const auto rank = [](const Term& term) { return term.name == "config" ? 0 : term.name.starts_with("msr_") ? 2 : 1; };
  for (const int turn : {0, 1, 2}) {
    for (const Term& term : terms) {
      if (rank(term) != turn) continue;
      if (!seen.insert(term.name).second) bad_input("'{}' is given twice", term.name);
      if (named && (term.name == "config" || term.name == "event"))
        bad_input("a name cannot be given another '{}'", term.name);
      const std::string_view name = core_term(term.name);
      const std::uint64_t most = largest(name);
      if (!term.value && most > 1) bad_input("'{}' needs a value", name);
      set_term(name, parse_number(term.value.value_or("1"), name, 0, most), named);
    }
  }
  if (seen.count("ldlat") + seen.count("offcore_rsp") + seen.count("frontend") + seen.count("config1") > 1) {
    bad_input("an event has one extra register, so it takes one of ldlat, offcore_rsp, frontend and config1");
  }
}

const ExtraRegister* CoreDraft::extra_register() const {
  for (const ExtraRegister& extra : rules_->core.extras) {
    if (extra.code == evtsel::code.get(config_)) return &extra;
  }
  return listed_register_ && listed_register_->code == evtsel::code.get(config_) ? &*listed_register_ : nullptr;
}

void CoreDraft::check_features() const {
  const CoreCounters& counters = rules_->core.counters;
  const bool own_high_bits = rules_->event_bits > 8;
  const std::pair<Field, bool> features[] = {{evtsel::any_thread, counters.any_thread},
                                             {evtsel::in_tx, counters.transactions || own_high_bits},
                                             {evtsel::in_tx_checkpointed, counters.transactions || own_high_bits},
                                             {evtsel::equal, counters.equal || listed_counters_},
                                             {evtsel::umask2, counters.umask2 || listed_counters_}};
  for (const auto& [field, present] : features) {
    if (field.get(config_) != 0 && !present) bad_input("{} has no '{}' field", rules_->core.generation, field.name);
  }
  if (evtsel::any_thread.get(config_) != 0 &&
      (config_ & (evtsel::in_tx.mask() | evtsel::in_tx_checkpointed.mask())) != 0) {
    bad_input("'any' cannot be combined with in_tx or in_tx_cp");
  }
}

void CoreDraft::finish_fixed(Event& event) const {
  if (const auto byte = slot_share_of(config_); byte && *byte < rules_->core.slot_shares) {
    if ((config_ & ~evtsel::code.mask()) != 0) bad_input("it is a byte of PERF_METRICS, which takes no such modifier");
    event.counters = 0;
    return;
  }
  const int number = static_cast<int>(evtsel::umask.get(config_)) - 1;
  const auto& all = rules_->fixed_events;
  const auto fixed = std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.number == number; });
  if (fixed == all.end()) {
    bad_input("event 0x00 with umask {:#x} stands for no fixed counter of {}, and is no code of a general one",
              number + 1, rules_->core.generation);
  }
  const bool plain = (config_ & ~evtsel::code.mask() & ~evtsel::any_thread.mask()) == 0;
  if (!plain && !fixed->general_code)
    bad_input("only fixed counter {} counts it, and that takes no such modifier", number);
  if (plain) event.fixed = number;
  if (fixed->general_code) event.encoding.config = evtsel::code.set(config_, *fixed->general_code);
  if (!fixed->general_code) event.counters = 0;
}

/// The code of a general counter gets the fixed counter that counts the same, as it does from Linux.
void CoreDraft::offer_fixed_counter(Event& event) const {
  for (const FixedCounter& fixed : rules_->fixed_events) {
    if (fixed.general_code == (config_ & ~evtsel::any_thread.mask())) event.fixed = fixed.number;
  }
}

void CoreDraft::finish_extra(Event& event) const {
  const ExtraRegister* used = extra_register();
  if (used == nullptr || (!extra_term_.empty() && extra_term_ != used->term)) {
    if (!extra_ || (*extra_ == 0 && extra_term_.empty())) return;
    bad_input("code {:#06x} takes no {} on {}", evtsel::code.get(config_),
              extra_term_.empty() ? "config1" : extra_term_, rules_->core.generation);
  }
  const bool latency = used->term == "ldlat";
  const std::uint64_t value = extra_.value_or(latency ? min_latency_threshold : 0);
  if (latency && !extra_listed_ && value < min_latency_threshold)
    bad_input("ldlat must be from {} to {}, not {}", min_latency_threshold, latency_threshold.max(), value);
  if (latency && (config_ & ~evtsel::code.mask()) != 0) {
    bad_input("load latency takes no cmask, inv, edge or any; its threshold is ldlat");
  }
  if (!latency && value == 0) {
    event.incomplete = fmt::format("it counts nothing until {}=MASK says what to count", used->term);
    return;
  }
  if (!extra_listed_ && (value & ~used->valid) != 0) {
    bad_input("{}={:#x} has reserved bits; the valid bits on {} are {:#x}", used->term, value, rules_->core.generation,
              used->valid);
  }
  const auto encoding_with = [&](const ExtraRegister& extra) {
    return Encoding{evtsel::code.set(config_, extra.code), {{hex(extra.address), extra.address, value}}};
  };
  event.encoding = encoding_with(*used);
  if (latency && !rules_->core.latency)
    event.incomplete = "how to enable load latency on this CPU is not known; a file in cpus/ can say it";
  if (used->term == "frontend") event.taken_alone = true;
  for (const ExtraRegister& other : rules_->core.extras) {
    // An event has one set of counters, so a code that is tied to others is no alternative.
    const bool same_counters = constrained_counters(other.code) == constrained_counters(used->code);
    if (other.term == used->term && other.address != used->address && same_counters)
      event.alternatives.push_back(encoding_with(other));
  }
}

std::uint32_t CoreDraft::constrained_counters(std::uint64_t config) const {
  std::uint32_t counters = UINT32_MAX;
  for (const Constraint& constraint : rules_->constraints) {
    const bool overruled = constraint.unless_listed && listed_counters_;
    if (!overruled && constraint.codes.contains(config)) counters &= constraint.counters;
  }
  return counters;
}

void CoreDraft::finish_counters(Event& event) const {
  const std::uint64_t config = event.encoding.config;
  const std::uint32_t present = event.counters;
  event.counters &= constrained_counters(config);
  if (const auto& recipe = rules_->core.latency; recipe && recipe->code == evtsel::code.get(config)) {
    event.counters &= recipe->counters;
    event.taken_alone = event.taken_alone || recipe->taken_alone;
  }
  // Where Intel and Linux allow no counter in common, Intel's word for this very name stands.
  if (listed_counters_)
    event.counters = ((event.counters & *listed_counters_) != 0 ? event.counters : present) & *listed_counters_;
  if (rules_->event_bits == 8 && evtsel::in_tx_checkpointed.get(config) != 0)
    event.counters &= bit(checkpointed_counter);
  event.taken_alone = event.taken_alone || taken_alone_ || rules_->taken_alone.contains(config);
}

void CoreDraft::finish(Event& event) const {
  if (!has_code_) bad_input("it has no event code; add event=");
  event.encoding = {config_};
  event.counters = rules_->core.counters.general;
  if (modes_) std::tie(event.user, event.kernel) = *modes_;
  if (!attached_.empty() && !rules_->core.direct) bad_input("pmukit writes MSRs on Intel CPUs only");
  if (rules_->opaque_codes) return;
  check_features();
  if (rules_->core.direct && evtsel::event.get(config_) == 0) finish_fixed(event);
  if (rules_->core.direct) offer_fixed_counter(event);
  finish_extra(event);
  if (!attached_.empty()) {
    if (event.counters == 0) bad_input("an event of a fixed counter takes no MSR of its own");
    event.fixed.reset();
    event.alternatives.clear();
    event.encoding.extra.insert(event.encoding.extra.end(), attached_.begin(), attached_.end());
  }
  finish_counters(event);
  if (evtsel::invert.get(config_) != 0 && evtsel::counter_mask.get(config_) == 0 && documented_config_ != config_) {
    event.caution = "the CPU ignores inv while cmask is 0; add cmask=1 to count the cycles without the event";
  }
  for (const EventErratum& erratum : rules_->errata) {
    if (erratum.codes.contains(event.encoding.config))
      event.errata += (event.errata.empty() ? "" : ". ") + erratum.text;
  }
}

}  // namespace pmukit
