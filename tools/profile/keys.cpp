#include "pmukit/tools/profile/keys.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

using KeyKind = Key::Kind;
constexpr int label_bits = Vocabulary::label_bits;
constexpr int task_bits = 32 + Key::task_name_bits;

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
constexpr const char* needs_stack = "call stacks ('pmukit record --call-graph dwarf', 'perf record -g')";
constexpr const char* needs_access =
    "the address of the access that they point at ('pmukit record --load-latency N' or '-e page-faults'; a timer's "
    "point at none)";

// In the order of Key::Kind.
constexpr std::array<KeyFacts, 26> key_facts{{
    {"function", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"inline", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"line", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"call-line", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"loop", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"file", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"dso", label_bits, PERF_SAMPLE_IP, needs_ip},
    {"pc", 64, PERF_SAMPLE_IP, needs_ip},
    {"bin", 64, PERF_SAMPLE_IP, needs_ip, 64},
    {"caller", label_bits, PERF_SAMPLE_CALLCHAIN, needs_stack},
    {"stack", 32, PERF_SAMPLE_CALLCHAIN, needs_stack},
    {"command", label_bits, PERF_SAMPLE_TID, "threads"},
    {"thread", task_bits, PERF_SAMPLE_TID, "threads"},
    {"process", task_bits, PERF_SAMPLE_TID, "threads"},
    {"cpu", 32, PERF_SAMPLE_CPU, "CPU numbers ('perf record --sample-cpu')"},
    {"source", 8, PERF_SAMPLE_DATA_SRC, needs_source},
    {"snoop", 4, PERF_SAMPLE_DATA_SRC, needs_source},
    {"tlb", 4, PERF_SAMPLE_DATA_SRC, needs_source},
    {"node", 32, PERF_SAMPLE_PHYS_ADDR, "physical addresses ('sudo pmukit record --data', 'perf record --phys-data')"},
    {"symbol", label_bits, PERF_SAMPLE_ADDR, needs_address},
    {"field", label_bits, PERF_SAMPLE_ADDR, needs_access},
    {"allocation", label_bits, PERF_SAMPLE_ADDR,
     "data addresses and the program's objects ('pmukit record --allocations')"},
    {"address", 64, PERF_SAMPLE_ADDR, needs_address},
    {"cacheline", 64, PERF_SAMPLE_ADDR, needs_address, 64},
    {"page", 64, PERF_SAMPLE_ADDR, needs_address, 4096},
    {"pid", 32, PERF_SAMPLE_TID, "threads"},
}};

const KeyFacts& facts_of(KeyKind kind) { return key_facts[static_cast<int>(kind)]; }

bool serves_key(const Profiles::Event& event, KeyKind kind) {
  if (kind == KeyKind::field) return event.recorded->samples_accesses();
  if (kind == KeyKind::allocation && !event.profile->file().header().allocations) return false;
  return event.recorded->has(facts_of(kind).field);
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

void Key::prepare(Profiles& profiles) const {
  const auto serves = [&](const Profiles::Event& event) { return serves_key(event, kind); };
  if (std::none_of(profiles.events().begin(), profiles.events().end(), serves)) {
    bad_input("the key '{}' needs samples with {}, and {} was recorded without them", name(), facts_of(kind).needs,
              profiles.files().size() == 1 ? profiles.files()[0].file().name() : "each file");
  }
  if (kind > Kind::loop && !needs_stacks()) return;
  for (const Profile& profile : profiles.files()) {
    if (profile.file().has_kernel_samples()) profiles.binaries()[profile.kernel()].expect_questions();
  }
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

bool any_needs_stacks(std::span<const Key> keys) {
  return std::any_of(keys.begin(), keys.end(), [](const Key& key) { return key.needs_stacks(); });
}

}  // namespace pmukit
