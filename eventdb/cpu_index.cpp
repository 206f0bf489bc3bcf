#include "pmukit/eventdb/cpu_index.hpp"

#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::string_view unknown_vendor_file = "other";
constexpr std::uint64_t last_family = 0xf + 0xff;  // CPUID's family plus its extended family.

const CpuEntry* entry_named(std::span<const CpuEntry> entries, std::string_view name) {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const CpuEntry& entry) { return equal_ignoring_case(entry.name, name); });
  return found != entries.end() ? &*found : nullptr;
}

/// The entry of a user's file, pointing into `kept`. A file whose base has its own name extends the built-in one.
CpuEntry read_user_entry(const DataFolder& folder, const std::string& name, std::list<std::string>& kept) {
  for (const Toml whole = folder.load(name); const Toml& item : whole.items("models")) {
    if (!ModelPattern::read(item.text())) {
      item.fail(fmt::format("'{}' is not a model such as GenuineIntel-6-3F", item.text()));
    }
  }
  const Toml own = Toml::parse(folder.text(name), name + ".toml");
  const bool extends = equal_ignoring_case(own.text_or("base", ""), name);
  CpuEntry entry = extends ? *entry_named(built_in_cpus(), name) : CpuEntry{};
  const auto take = [&](std::string_view key, std::string_view& list) {
    if (own.find(key) == nullptr) return;
    std::vector<std::string> texts;
    for (const Toml& item : own.items(key)) texts.push_back((item.is_table() ? item.at("file") : item).text());
    list = kept.emplace_back(join(texts, " "));
  };
  entry.name = kept.emplace_back(name);
  if (!extends) take("base", entry.base);
  take("models", entry.models);
  take("aliases", entry.aliases);
  take("cores", entry.cores);
  take("events", entry.events);
  return entry;
}

}  // namespace

std::optional<ModelPattern> ModelPattern::read(std::string_view text) {
  const auto parts = split(text, '-');
  if (parts.empty() || parts.size() > 4 || parts[0].empty()) return std::nullopt;
  ModelPattern pattern{.first = {.vendor = std::string(parts[0])}, .depth = static_cast<Depth>(parts.size() - 1)};
  for (const char* vendor : {"GenuineIntel", "AuthenticAMD", "HygonGenuine"}) {
    if (equal_ignoring_case(parts[0], vendor)) pattern.first.vendor = vendor;
  }
  bool valid = true;
  const auto number = [&](std::string_view digits, int base, std::uint64_t max) {
    const auto value = to_number(digits, base);
    valid = valid && value && *value <= max;
    return static_cast<int>(value.value_or(0));
  };
  if (pattern.depth >= Depth::family) pattern.first.family = number(parts[1], 10, last_family);
  if (pattern.depth >= Depth::model) pattern.first.model = number(parts[2], 16, 0xff);
  if (pattern.depth >= Depth::stepping) {
    const bool listed = parts[3].size() > 2 && parts[3].starts_with('[') && parts[3].ends_with(']');
    if (!listed) pattern.steppings.push_back(number(parts[3], 16, 0xf));
    for (std::size_t i = 1; listed && i + 1 < parts[3].size(); ++i) {
      pattern.steppings.push_back(number(parts[3].substr(i, 1), 16, 0xf));
    }
    pattern.first.stepping = pattern.steppings.front();
  }
  return valid ? std::optional(pattern) : std::nullopt;
}

bool ModelPattern::covers(const CpuModel& model) const {
  return first.vendor == model.vendor && (depth < Depth::family || first.family == model.family) &&
         (depth < Depth::model || first.model == model.model) &&
         (depth < Depth::stepping || std::count(steppings.begin(), steppings.end(), model.stepping) > 0);
}

CpuIndex::CpuIndex() {
  const DataFolder folder(eventdb_data(), "cpus");
  for (const std::string& name : folder.user_names()) entries_.push_back(read_user_entry(folder, name, user_texts_));
  users_ = entries_.size();
  for (const CpuEntry& entry : built_in_cpus()) {
    if (entry_named(std::span(entries_).first(users_), entry.name) == nullptr) entries_.push_back(entry);
  }
}

const CpuEntry* CpuIndex::find(std::string_view name) const {
  if (const CpuEntry* entry = entry_named(entries_, name)) return entry;
  for (const CpuEntry& entry : entries_) {
    for (const std::string_view alias : words(entry.aliases)) {
      if (equal_ignoring_case(alias, name)) return &entry;
    }
  }
  return nullptr;
}

const CpuEntry& CpuIndex::describing(const CpuModel& model) const {
  using Depth = ModelPattern::Depth;
  const CpuEntry* best = nullptr;
  Depth best_depth = Depth::vendor;
  for (const CpuEntry& entry : entries_) {
    for (const std::string_view text : words(entry.models)) {
      const auto pattern = ModelPattern::read(text);
      if (!pattern || !pattern->covers(model)) continue;
      if (pattern->depth >= Depth::model) return entry;
      if (best == nullptr || pattern->depth > best_depth)
        std::tie(best, best_depth) = std::pair(&entry, pattern->depth);
    }
  }
  return best != nullptr ? *best : *find(unknown_vendor_file);
}

bool CpuIndex::is_a_guess(const CpuModel& model) const {
  if (users_ == 0) return false;
  const CpuEntry& own = describing(model);
  if (&own >= entries_.data() + users_) return false;
  for (const CpuEntry* file : with_bases(own)) {
    const CpuEntry* shipped = entry_named(built_in_cpus(), file->name);
    if (shipped == nullptr || shipped->base != file->base || shipped->cores != file->cores) continue;
    for (const std::string_view text : words(shipped->models)) {
      const auto pattern = ModelPattern::read(text);
      if (pattern && pattern->depth > ModelPattern::Depth::vendor && pattern->covers(model)) return false;
    }
  }
  return true;
}

std::vector<const CpuEntry*> CpuIndex::with_bases(const CpuEntry& entry) const {
  std::vector<const CpuEntry*> chain;
  // There is no circle: the user's files have been loaded with their bases.
  for (const CpuEntry* next = &entry; next != nullptr; next = entry_named(entries_, next->base)) chain.push_back(next);
  return chain;
}

std::vector<std::string_view> CpuIndex::inherited(const CpuEntry& entry, std::string_view CpuEntry::*list) const {
  for (const CpuEntry* file : with_bases(entry)) {
    if (!(file->*list).empty()) return words(file->*list);
  }
  return {};
}

}  // namespace pmukit
