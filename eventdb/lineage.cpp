#include "pmukit/eventdb/lineage.hpp"

#include <algorithm>
#include <cctype>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/cpu_index.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr int usual_family = 6;
constexpr std::size_t vendor_length = 12;  // CPUID's three registers.
/// Distances: a stepping is nearer than a model, and a model nearer than any name.
constexpr std::size_t of_stepping = 0, of_model = 1, of_first_name = 2;

/// 0x3f, or "0x55:11" for one stepping.
ModelPattern numbered_model(const Toml& entry, int family) {
  const std::string text = entry.scalar();
  const auto parts = split(text, ':');
  const auto number = [&](std::string_view part) {
    return static_cast<int>(parse_number(part, entry.place() + ": a model or stepping", 0, 0xff));
  };
  const CpuModel model{"GenuineIntel", family, number(parts.front())};
  if (parts.size() == 1) return {model, ModelPattern::Depth::model};
  return {model, ModelPattern::Depth::stepping, {number(parts.back())}};
}

}  // namespace

Lineage::Lineage() : index_(std::make_shared<const CpuIndex>()) {}

Lineage::Lineage(const CpuModel& model) : index_(std::make_shared<const CpuIndex>()), model_(model) {
  add_relatives(index_->inherited(index_->describing(model), &CpuEntry::cores));
}

Lineage::Lineage(const CpuModel& model, std::string_view generation)
    : index_(std::make_shared<const CpuIndex>()), model_(model) {
  add_relatives({generation});
}

Lineage::Lineage(const CpuModel& model, CoreType type) : Lineage(model, generation_name(model, type)) {}

void Lineage::add_relatives(const std::vector<std::string_view>& generations) {
  std::vector<const CpuEntry*> own{&index_->describing(model_)};
  for (const std::string_view generation : generations) {
    if (const CpuEntry* core = index_->find(generation)) own.push_back(core);
  }
  for (const CpuEntry* file : own) {
    for (const CpuEntry* relative : index_->with_bases(*file)) {
      relatives_.push_back({.name = lower(relative->name), .inherited = relative != file});
    }
  }
  for (const CpuEntry* file : own) {
    for (const std::string_view family : index_->inherited(*file, &CpuEntry::events)) {
      relatives_.push_back({.name = lower(family), .inherited = true});
    }
  }
}

std::optional<Kinship> Lineage::kinship_of(const Toml& entry, int family) const {
  const std::string text = lower(trim(entry.scalar()));
  const CpuEntry* file = index_->find(text);
  const std::string name = file != nullptr ? lower(file->name) : text;
  for (std::size_t i = 0; i < relatives_.size(); ++i) {
    if (relatives_[i].name == name) return Kinship{of_first_name + i, relatives_[i].inherited};
  }
  if (file != nullptr) return std::nullopt;

  const bool numbered = !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0;
  if (!numbered && DataFolder(eventdb_data(), "events").has(name)) return std::nullopt;
  const auto pattern = numbered ? numbered_model(entry, family) : ModelPattern::read(trim(entry.text()));
  if (pattern && pattern->covers(model_)) {
    if (pattern->depth < ModelPattern::Depth::model) return Kinship{of_first_name + relatives_.size()};
    return Kinship{pattern->depth == ModelPattern::Depth::stepping ? of_stepping : of_model};
  }
  const bool is_id = pattern && pattern->first.vendor.size() == vendor_length &&
                     std::isupper(static_cast<unsigned char>(pattern->first.vendor.front())) != 0;
  if (!is_id) {
    entry.fail(fmt::format(
        "unknown model '{}'. Give a name such as skylake-sp, a family such as haswell-family, or an ID such as "
        "GenuineIntel-6-3F",
        entry.scalar()));
  }
  return std::nullopt;
}

std::optional<Kinship> Lineage::nearest(const Toml& table, std::string_view key) const {
  const auto family = static_cast<int>(table.number_or("family", usual_family, INT32_MAX));
  std::optional<Kinship> best;
  for (const Toml& entry : table.items(key)) {
    const auto found = kinship_of(entry, family);
    if (found && (!best || found->distance < best->distance)) best = found;
  }
  return best;
}

std::optional<Kinship> Lineage::kinship(const Toml& table, std::string_view key) const {
  const auto named = nearest(table, key);
  return excepted(table) ? std::nullopt : named;
}

bool Lineage::applies(const Toml& table, std::string_view key) const {
  return table.find(key) != nullptr ? kinship(table, key).has_value() : !excepted(table);
}

}  // namespace pmukit
