#include "pmukit/pebs/facts.hpp"

#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/pebs_record.hpp"

namespace pmukit {
namespace {

/// Edge, any thread, invert and cmask, none of which a PEBS event may have.
constexpr std::uint64_t qualifying_bits = 0xffa40000;

template <typename Enum>
Enum enum_named(std::string_view name, const Toml& place) {
  for (int value = 0; value <= static_cast<int>(Enum::unknown); ++value) {
    if (equal_ignoring_case(to_string(static_cast<Enum>(value)), name)) return static_cast<Enum>(value);
  }
  place.fail("'" + std::string(name) + "' is not a level of memory or the result of a snoop");
}

PebsFacts::StatusBits read_status_bits(const Toml& table) {
  table.allow_only({"code", "source", "l1_hit", "tlb_miss", "locked", "data_block", "address_block"});
  return {table.number_or("source", 0), table.number_or("l1_hit", 0),     table.number_or("tlb_miss", 0),
          table.number_or("locked", 0), table.number_or("data_block", 0), table.number_or("address_block", 0)};
}

std::vector<CodeRange> read_precise_codes(const Toml& list) {
  return list.text() == "all" ? std::vector<CodeRange>{{0, 0, 0}} : read_codes(&list).included;
}

PebsFacts read_pebs_facts(const Toml& file) {
  file.allow_only({"base", "generations", "except", "format", "least_period", "two_latencies", "precise", "status",
                   "stores", "sources"});
  PebsFacts facts{.format = static_cast<int>(file.at("format").number(architectural_pebs_format)),
                  .least_period = file.number_or("least_period", 1),
                  .two_latencies = file.flag_or("two_latencies", false),
                  .precise = read_precise_codes(file.at("precise")),
                  .status = read_status_bits(file.at("status"))};
  for (const Toml& source : file.members("sources")) {
    const auto ends = split(source.key(), '-');
    const std::string what = source.place() + ": a source's code";
    const std::uint64_t first = parse_number(ends.front(), what, 0, UINT16_MAX);
    const std::uint64_t last = parse_number(ends.back(), what, first, UINT16_MAX);
    const auto parts = split(source.text(), ',');
    for (std::uint64_t code = first; code <= last; ++code) {
      facts.sources[code] = {enum_named<MemoryLevel>(parts[0], source),
                             parts.size() > 1 ? enum_named<Snoop>(parts[1], source) : Snoop::unknown};
    }
  }
  if (const Toml* stores = file.find("stores")) {
    facts.store_code = stores->at("code").number(UINT16_MAX);
    facts.store_status = read_status_bits(*stores);
    if (facts.stores_have_latency())
      facts.store_status = {facts.status.source, 0, facts.status.tlb_miss, facts.status.locked};
  }
  return facts;
}

}  // namespace

bool PebsFacts::is_precise(std::uint64_t select) const {
  return (select & qualifying_bits) == 0 && contains_code(precise, select);
}

DataSource PebsFacts::data_source(std::uint64_t word, bool store) const {
  const StatusBits& bits = store ? store_status : status;
  DataSource::Parts parts{.store = store};
  if (bits.l1_hit != 0) {
    parts.level = (word & bits.l1_hit) != 0 ? MemoryLevel::l1 : MemoryLevel::l1_miss;
  } else if (const auto known = sources.find(word & bits.source); known != sources.end()) {
    std::tie(parts.level, parts.snoop) = known->second;
  }
  if (bits.tlb_miss != 0) parts.tlb = (word & bits.tlb_miss) != 0 ? TlbResult::miss : TlbResult::hit;
  parts.locked = (word & bits.locked) != 0;
  parts.blocked_on_data = (word & bits.data_block) != 0;
  parts.blocked_on_address = (word & bits.address_block) != 0;
  return DataSource::of(parts);
}

std::optional<PebsFacts> find_pebs_facts(const Lineage& core) {
  const DataFolder folder(pebs_data(), "pebs");
  std::optional<std::pair<std::size_t, std::string>> nearest;
  for (const std::string& name : folder.names()) {
    // Bases are read only where they are needed, since each file has a chain of them.
    const Toml own = Toml::parse(folder.text(name), fmt::format("pebs/{}.toml", name));
    const auto kinship = core.kinship(own.find("generations") != nullptr ? own : folder.load(name), "generations");
    if (kinship && (!nearest || kinship->distance < nearest->first)) nearest.emplace(kinship->distance, name);
  }
  return nearest ? std::optional(read_pebs_facts(folder.load(nearest->second))) : std::nullopt;
}

}  // namespace pmukit
