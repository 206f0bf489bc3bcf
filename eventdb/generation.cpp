#include "pmukit/eventdb/generation.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t last_counter = 31;
constexpr int mispredicts_absent_bit = 6;

std::uint32_t counter_bitmap(std::string_view text, const Toml& place) {
  std::uint32_t bitmap = 0;
  for (const std::string_view piece : split(text, ',')) {
    const auto ends = split(piece, '-');
    const auto first = to_number(ends.front());
    const auto last = to_number(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last > last_counter) {
      place.fail(fmt::format("'{}' is not a list of counters such as 0-3", text));
    }
    bitmap |= low_bits(static_cast<int>(*last) + 1) & ~low_bits(static_cast<int>(*first));
  }
  return bitmap;
}

std::vector<std::string> read_texts(const Toml& file, std::string_view key) {
  std::vector<std::string> texts;
  for (const Toml& item : file.items(key)) texts.push_back(item.text());
  return texts;
}

std::uint16_t read_code(const Toml& table, std::string_view key) { return table.at(key).number(0xffff); }

std::uint32_t read_msr_address(const Toml& table) { return table.at("msr").number(UINT32_MAX); }

std::uint32_t counters_or_none(const Toml& table, std::string_view key) {
  const Toml* list = table.find(key);
  return list != nullptr ? read_counter_list(*list) : 0;
}

CoreCounters usual_counters(const Toml& table) {
  table.allow_only({"version", "general", "fixed", "any_thread", "transactions", "umask2", "equal", "understated",
                    "architectural_pebs"});
  const auto version = static_cast<int>(table.number_or("version", 0, 255));
  return {.version = version,
          .general = read_counter_list(table.at("general")),
          .fixed = counters_or_none(table, "fixed"),
          .any_thread = table.flag_or("any_thread", false),
          .transactions = table.flag_or("transactions", false),
          .umask2 = table.flag_or("umask2", false),
          .equal = table.flag_or("equal", false),
          .capabilities = version > 0,
          .architectural_pebs = table.flag_or("architectural_pebs", false)};
}

CoreCounters settle_counters(const Toml& file, const CpuModel& model, const std::optional<CoreCounters>& reported) {
  const Toml& table = file.at("counters");
  const CoreCounters usual = usual_counters(table);
  if (!reported || !file.flag_or("direct", true)) return usual;
  CoreCounters counters = *reported;
  if (table.flag_or("understated", false) && model.hybrid && !model.hypervisor && counters.version > 0) {
    counters.general |= usual.general;
    counters.fixed |= usual.fixed;
  }
  return counters;
}

void read_fixed(const Toml& file, CoreRules& rules) {
  CorePmu& core = rules.core;
  const std::uint32_t known = core.counters.fixed | counters_or_none(file.at("counters"), "fixed");
  for (const Toml& entry : file.members("fixed")) {
    entry.allow_only({"perf", "general"});
    FixedCounter counter{static_cast<int>(parse_number(entry.key(), entry.place() + ": fixed counter", 0, 15)),
                         read_code(entry, "perf")};
    if (entry.find("general") != nullptr) counter.general_code = read_code(entry, "general");
    if ((known & bit(counter.number)) != 0) rules.fixed_events.push_back(counter);
    if ((core.counters.fixed & bit(counter.number)) != 0) core.fixed.push_back(counter);
  }
  std::sort(core.fixed.begin(), core.fixed.end(), [](const auto& a, const auto& b) { return a.number < b.number; });
}

ExtraRegister read_extra(const Toml& entry) {
  entry.allow_only({"term", "code", "msr", "valid", "scope"});
  const std::uint32_t address = read_msr_address(entry);
  if (is_counter_control(address))
    entry.fail(fmt::format("{:#x} controls the counters, and is no event's own", address));
  const bool shared =
      parse_choice(entry.text_or("scope", "thread"), entry.place() + ": scope", {"thread", "core"}) == 1;
  return {.term = lower(entry.text_or("term", fmt::format("msr_{:#x}", address))),
          .code = read_code(entry, "code"),
          .address = address,
          .valid = entry.number_or("valid", UINT64_MAX),
          .sharing = shared ? Sharing::core : Sharing::thread};
}

LatencyRecipe read_latency(const Toml& table) {
  table.allow_only({"code", "counters", "preferred", "high_enable_bit", "taken_alone", "aux"});
  LatencyRecipe recipe{.code = read_code(table, "code"),
                       .counters = read_counter_list(table.at("counters")),
                       .preferred_counter = static_cast<int>(table.at("preferred").number(last_counter)),
                       .needs_high_enable_bit = table.flag_or("high_enable_bit", false),
                       .taken_alone = table.flag_or("taken_alone", false)};
  if (const Toml* aux = table.find("aux"); aux != nullptr && (aux->is_table() || aux->flag())) {
    aux->allow_only({"code", "counters"});
    recipe.aux_code = read_code(*aux, "code");
    recipe.aux_counters = read_counter_list(aux->at("counters"));
  }
  return recipe;
}

bool erratum_applies(const Toml& erratum, const CoreCounters& counters) {
  const bool holds[] = {true, counters.tsx_force_abort, std::popcount(counters.general) > 4,
                        (counters.absent_events & bit(mispredicts_absent_bit)) != 0};
  return holds[parse_choice(erratum.text_or("when", "always"), erratum.place() + ": when",
                            {"always", "tsx_force_abort", "eight_counters", "mispredicts_absent"})];
}

Remedy read_remedy(const Toml& entry, const std::string& erratum, const CodeSet& codes) {
  entry.allow_only({"msr", "pci_device", "offset", "bits"});
  const bool pci = entry.find("pci_device") != nullptr;
  return {erratum,
          codes.included,
          pci ? Space::pci : Space::msr,
          pci ? read_code(entry, "pci_device") : std::uint16_t{0},
          static_cast<std::uint32_t>(entry.at(pci ? "offset" : "msr").number(UINT32_MAX)),
          entry.at("bits").number()};
}

void add_erratum(const Toml& erratum, CoreRules& rules) {
  erratum.allow_only({"text", "when", "codes", "corrupts_sibling", "unusable", "needs_kernel_bit", "reset_selects",
                      "set", "substitute"});
  CorePmu& core = rules.core;
  if (!erratum_applies(erratum, core.counters)) return;
  const CodeSet codes = read_codes(erratum.find("codes"));
  core.errata.push_back(fmt::format("{}: {}", erratum.key(), erratum.at("text").text()));
  rules.errata.push_back({codes, core.errata.back()});
  if (erratum.flag_or("corrupts_sibling", false)) {
    core.corrupts_sibling.insert(core.corrupts_sibling.end(), codes.included.begin(), codes.included.end());
  }
  core.unusable |= counters_or_none(erratum, "unusable");
  core.needs_kernel_bit |= counters_or_none(erratum, "needs_kernel_bit");
  for (const Toml& select : erratum.items("reset_selects")) core.reset_selects.push_back(select.number());
  for (const Toml& entry : erratum.items("set")) core.remedies.push_back(read_remedy(entry, erratum.key(), codes));
  for (const Toml& entry : erratum.members("substitute")) rules.substitutes[lower(entry.key())] = entry.text();
}

void read_core(const Toml& file, CoreRules& rules) {
  CorePmu& core = rules.core;
  core.direct = file.flag_or("direct", true);
  core.prefetcher_bits = file.number_or("prefetcher_bits", 0);
  for (const Toml& entry : file.items("more_prefetchers")) {
    entry.allow_only({"msr", "bits"});
    core.more_prefetchers.push_back({read_msr_address(entry), entry.at("bits").number()});
  }
  read_fixed(file, rules);
  if (const Toml* slots = file.find("slots")) {
    slots->allow_only({"per_cycle", "shares"});
    core.slots_per_cycle = static_cast<int>(slots->at("per_cycle").number(UINT8_MAX));
    core.slot_shares = static_cast<int>(slots->number_or("shares", 0, sizeof(std::uint64_t)));
  }
  for (const Toml& entry : file.items("extras")) core.extras.push_back(read_extra(entry));
  if (const Toml* table = file.find("latency")) core.latency = read_latency(*table);
  for (const Toml& erratum : file.members("errata")) {
    if (erratum.is_table() || erratum.flag()) add_erratum(erratum, rules);
  }
  for (const bool unless_listed : {false, true}) {
    for (const Toml& entry : file.members(unless_listed ? "unlisted_constraints" : "constraints")) {
      rules.constraints.push_back({read_codes(&entry), counter_bitmap(entry.key(), entry), unless_listed});
    }
  }
  rules.taken_alone = read_codes(file.find("taken_alone"));
  rules.event_bits = static_cast<int>(file.number_or("event_bits", 8, 12));
  rules.opaque_codes = file.flag_or("opaque_codes", false);
  rules.unconfirmed_names = rules.unconfirmed_names || file.flag_or("unconfirmed_names", false);
  rules.event_files = read_texts(file, "events");
  rules.libpfm = file.text_or("libpfm", "");
}

void check_cpu_keys(const Toml& file) {
  file.allow_only({"base",
                   "models",
                   "aliases",
                   "slots",
                   "cores",
                   "direct",
                   "opaque_codes",
                   "event_bits",
                   "events",
                   "box_events",
                   "libpfm",
                   "libpfm_boxes",
                   "prefetcher_bits",
                   "taken_alone",
                   "extras",
                   "counters",
                   "fixed",
                   "constraints",
                   "unlisted_constraints",
                   "latency",
                   "errata",
                   "more_prefetchers",
                   "unconfirmed_names"});
}

}  // namespace

bool is_counter_control(std::uint64_t address) {
  constexpr std::pair<std::uint32_t, std::uint32_t> ranges[] = {
      {0xc1, 0xca},   {0x186, 0x18f}, {0x309, 0x30f},  // Counters and their selects.
      {0x38d, 0x392}, {0x3f1, 0x3f2}, {0x3f4, 0x3f5},  // Global controls; PEBS and its buffer.
      {0x4c1, 0x4ca}, {0x600, 0x600}, {0x1900, 0x19ff}};
  return std::any_of(std::begin(ranges), std::end(ranges),
                     [&](const auto& range) { return address >= range.first && address <= range.second; });
}

bool CodeSet::contains(std::uint64_t config) const {
  return contains_code(included, config) && !contains_code(excluded, config);
}

CodeSet read_codes(const Toml* list) {
  CodeSet codes;
  if (list == nullptr) return codes;
  for (std::string_view word : words(list->text())) {
    const bool excluded = word.starts_with('!');
    word.remove_prefix(excluded ? 1 : 0);
    const auto code = [&](std::string_view digits) {
      const auto value = to_number(digits, 16);
      if (!value || (digits.size() != 2 && digits.size() != 4)) {
        list->fail(fmt::format("'{}' is not a code such as 48, D0-D3 or 02A3", word));
      }
      return static_cast<std::uint16_t>(*value);
    };
    const auto masked = split(word, '/');
    const auto ends = split(masked.front(), '-');
    const std::uint16_t usual_mask = ends.front().size() == 2 ? 0xff : 0xffff;
    (excluded ? codes.excluded : codes.included)
        .push_back({code(ends.front()), code(ends.back()), masked.size() > 1 ? code(masked[1]) : usual_mask});
  }
  return codes;
}

std::uint32_t read_counter_list(const Toml& list) {
  std::uint32_t bitmap = 0;
  for (const Toml& item : list.items()) bitmap |= counter_bitmap(item.scalar(), item);
  return bitmap;
}

CoreRules load_core_rules(const CpuModel& model, CoreType type, const std::optional<CoreCounters>& counters) {
  ModelFile file = find_model_file(model, type);
  check_cpu_keys(file.toml);
  CoreRules rules{.core = {.generation = file.name},
                  .model = file.name,
                  .box_event_files = read_texts(file.toml, "box_events"),
                  .libpfm_boxes = file.toml.text_or("libpfm_boxes", "")};
  rules.unconfirmed_names = file.is_a_guess || file.toml.flag_or("unconfirmed_names", false);
  if (model.hybrid) rules.core.perf_name = type.type == CoreType::efficient ? "cpu_atom" : "cpu_core";
  if (model.hybrid) rules.perf_names = {"cpu_core", "cpu_atom"};
  if (file.core) {
    if (model.hybrid) rules.core.perf_name = file.core->at("perf").text();
    for (const Toml& core : file.toml.items("cores")) rules.perf_names.push_back(core.at("perf").text());
    rules.core.generation = file.core->at("file").text();
    file.toml = DataFolder(eventdb_data(), "cpus").load(rules.core.generation);
    check_cpu_keys(file.toml);
  }
  rules.core.counters = settle_counters(file.toml, model, counters);
  read_core(file.toml, rules);
  return rules;
}

CorePmu describe_core(const CpuModel& model, CoreType type, const std::optional<CoreCounters>& counters) {
  return load_core_rules(model, type, counters).core;
}

}  // namespace pmukit
