#include "pmukit/tools/profile/keys.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

using KeyKind = Key::Kind;
constexpr std::string_view unknown_label = "[unknown]";
constexpr int label_bits = 24;

struct KeyFacts {
  std::string_view name;
  int bits;
  std::uint64_t field;  ///< What samples must hold,
  const char* needs;    ///< in words, with perf's option for it.
  std::uint64_t bytes = 1;
};

constexpr const char* needs_ip = "instruction addresses";
constexpr const char* needs_source = "data sources ('pmukit record --load-latency N', 'perf mem record')";
constexpr const char* needs_address = "data addresses ('pmukit record --data', 'perf record -d')";

// In the order of Key::Kind.
constexpr std::array<KeyFacts, 20> key_facts{{
    {"function", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"inline", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"line", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"call-line", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"loop", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"dso", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"pc", 64, PERF_SAMPLE_IP, needs_ip},
    {"bin", 64, PERF_SAMPLE_IP, needs_ip, 64},
    {"thread", 32, PERF_SAMPLE_TID, "threads"},
    {"process", 32, PERF_SAMPLE_TID, "threads"},
    {"cpu", 32, PERF_SAMPLE_CPU, "CPU numbers ('perf record --sample-cpu')"},
    {"source", 8, PERF_SAMPLE_DATA_SRC, needs_source},
    {"snoop", 4, PERF_SAMPLE_DATA_SRC, needs_source},
    {"tlb", 4, PERF_SAMPLE_DATA_SRC, needs_source},
    {"node", 32, PERF_SAMPLE_PHYS_ADDR, "physical addresses ('sudo pmukit record --data', 'perf record --phys-data')"},
    {"symbol", label_bits, PERF_SAMPLE_ADDR, needs_address},
    {"address", 64, PERF_SAMPLE_ADDR, needs_address},
    {"cacheline", 64, PERF_SAMPLE_ADDR, needs_address, 64},
    {"page", 64, PERF_SAMPLE_ADDR, needs_address, 4096},
    {"pid", 32, PERF_SAMPLE_TID, "threads"},
}};

const KeyFacts& facts_of(KeyKind kind) { return key_facts[static_cast<int>(kind)]; }

/// The line of the function itself, not of what was inlined into it.
SourceLine own_line(Binary& binary, std::uint64_t address) {
  const Inlining inlining = binary.inlining(address);
  return inlining.function.empty() ? binary.line(address) : inlining.call;
}

}  // namespace

Key Key::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  std::vector<std::string> names;
  names.reserve(key_facts.size());
  for (int kind = 0; kind < static_cast<int>(Kind::address_space); ++kind) names.emplace_back(key_facts[kind].name);
  Key key{static_cast<Kind>(parse_choice(trim(text.substr(0, colon)), "the key", names))};
  key.bytes = facts_of(key.kind).bytes;
  if (colon == std::string_view::npos) return key;
  if (key.bytes == 1) bad_input("the key '{}' takes no size, as in '{}'", key.name(), text);
  key.bytes = parse_size(trim(text.substr(colon + 1)), fmt::format("the size of '{}'", key.name()), 1, bit(40));
  if (!std::has_single_bit(key.bytes)) bad_input("the size in '{}' must be a power of two", text);
  return key;
}

std::string_view Key::name() const { return facts_of(kind).name; }

int Key::bits() const { return facts_of(kind).bits; }

void Key::check(const Profiles& profiles) const {
  for (const Profiles::Event& event : profiles.events()) {
    if (event.recorded->has(facts_of(kind).field)) return;
  }
  bad_input("the key '{}' needs samples with {}, and {} was recorded without them", name(), facts_of(kind).needs,
            profiles.files().size() == 1 ? profiles.files()[0].file().name() : "each file");
}

std::vector<Key> parse_keys(const std::vector<std::string>& texts) {
  std::vector<Key> keys;
  for (const std::string& text : texts) {
    for (const std::string_view part : split(text, ',')) {
      const Key key = Key::parse(part);
      if (std::any_of(keys.begin(), keys.end(), [&](const Key& other) { return other.kind == key.kind; })) {
        bad_input("the key '{}' is given twice", key.name());
      }
      keys.push_back(key);
    }
  }
  return keys;
}

std::uint64_t Vocabulary::intern(Label label) {
  const auto [entry, added] = numbers_.try_emplace(label.text + '\0' + label.dso + '\0' + label.file, labels_.size());
  if (added && labels_.size() > low_bits(label_bits)) bad_input("there are more than {} names", low_bits(label_bits));
  if (added) {
    labels_.push_back(std::move(label));
  } else if (label.function < labels_[entry->second].function) {
    // A line of a template serves many functions. Which one is named must not depend on the threads' race.
    labels_[entry->second].function = std::move(label.function);
  }
  return entry->second;
}

std::string Vocabulary::function_name(Binary& binary, std::uint64_t address) {
  const Symbol* function = binary.function(address);
  return function != nullptr ? profiles_.binaries().demangled(function->raw_name) : std::string(unknown_label);
}

Label Vocabulary::line_label(Binary& binary, std::uint64_t address, bool outermost) {
  const SourceLine source = outermost ? own_line(binary, address) : binary.line(address);
  const std::string_view inlined = outermost ? "" : binary.inlining(address).function;
  std::string function = inlined.empty() ? function_name(binary, address) : profiles_.binaries().demangled(inlined);
  if (source.file.empty()) return {function + " (no line)", binary.name(), function};
  return {source.text(), binary.name(), std::move(function), std::string(source.file), source.line};
}

Label Vocabulary::loop_label(Binary& binary, std::uint64_t address) {
  const std::string name = function_name(binary, address);
  const Symbol* function = binary.function(address);
  const std::vector<CodeLoop>* loops = function != nullptr ? binary.loops(*function) : nullptr;
  if (loops == nullptr) return {name + " (loops unknown)", binary.name(), name};
  const std::uint64_t start = binary.start_of(*function);
  for (const CodeLoop& loop : *loops) {
    if (address - start < loop.begin || address - start >= loop.end) continue;
    // The closing branch has the line of the `for` or `while`.
    const SourceLine source = binary.line(start + loop.end - 1);
    const std::string where = source.file.empty() ? "" : " " + source.text();
    return {fmt::format("{}+{:#x}..{:#x}{}", name, loop.begin, loop.end, where), binary.name(), name,
            std::string(source.file), source.line};
  }
  return {name + " (outside loops)", binary.name(), name};
}

std::uint64_t Vocabulary::code_value(const Key& key, CodePlace place) {
  Binary& binary = profiles_.binaries()[place.binary()];
  if (key.kind == KeyKind::dso) return intern({binary.name()});
  const std::uint64_t address = binary.address_of(place.address());

  if (key.kind == KeyKind::loop) return intern(loop_label(binary, address));
  if (key.kind == KeyKind::line || key.kind == KeyKind::call_line) {
    return intern(line_label(binary, address, key.kind == KeyKind::call_line));
  }
  const std::string_view inlined = key.kind == KeyKind::written_in ? binary.inlining(address).function : "";
  if (!inlined.empty()) return intern({profiles_.binaries().demangled(inlined), binary.name()});
  const Symbol* function = binary.function(address);
  if (function == nullptr) return intern({std::string(unknown_label), binary.name()});
  const auto [entry, added] = functions_.try_emplace(function);
  if (added) entry->second = intern({function_name(binary, address), binary.name()});
  return entry->second;
}

Label Vocabulary::address_label(const Key& key, CodePlace place) {
  Binary& binary = profiles_.binaries()[place.binary()];
  // A bin may hold several functions, or start in the padding before one.
  constexpr std::uint64_t probes = 8;
  std::vector<std::string> names;
  const Symbol* last = nullptr;
  for (std::uint64_t offset = 0; offset < key.bytes; offset += std::max(key.bytes / probes, probes)) {
    const Symbol* function = binary.function(place.address() + offset);
    if (function != nullptr && std::exchange(last, function) != function)
      names.push_back(profiles_.binaries().demangled(function->raw_name));
  }
  return {hex(place.address()), binary.name(), names.empty() ? std::string(unknown_label) : join(names, ", ")};
}

Label Vocabulary::label(const Key& key, std::uint64_t value) {
  if (key.is_named()) return labels_[value];
  if (key.is_code_address()) return address_label(key, {value});
  if (key.is_data_address()) return {value != 0 ? hex(value) : std::string(unknown_label)};
  if (key.kind == KeyKind::source) return {std::string(to_string(static_cast<MemoryLevel>(value)))};
  if (key.kind == KeyKind::snoop) return {std::string(to_string(static_cast<Snoop>(value)))};
  if (key.kind == KeyKind::tlb) return {std::string(to_string(static_cast<TlbResult>(value)))};
  if (value == perf_data::no_id) return {std::string(unknown_label)};
  const bool task = key.kind == KeyKind::thread || key.kind == KeyKind::process;
  const std::string_view name = task ? profiles_.thread_name(value) : "";
  return {name.empty() ? std::to_string(value) : fmt::format("{}:{}", value, name)};
}

}  // namespace pmukit
