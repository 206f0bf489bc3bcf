// Models by name and by ID, and their types of core.
#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/cpu_index.hpp"
#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The entry of this type, by its native ID if that is known. A part with its E cores off reports no type.
const Toml* nearest_core(std::span<const Toml> cores, CoreType type) {
  for (const bool exactly : {true, false}) {
    for (const Toml& core : cores) {
      const CoreType listed = read_core_type(core);
      if (exactly ? listed == type : listed.type == type.type) return &core;
    }
  }
  return cores.empty() ? nullptr : &cores.front();
}

}  // namespace

bool model_matches(std::string_view pattern, const CpuModel& model) {
  const auto read = ModelPattern::read(pattern);
  return read && read->covers(model);
}

ModelFile find_model_file(const CpuModel& model, CoreType type) {
  const CpuIndex index;
  ModelFile file{.name = std::string(index.describing(model).name), .is_a_guess = index.is_a_guess(model)};
  file.toml = DataFolder(eventdb_data(), "cpus").load(file.name);
  if (const Toml* core = nearest_core(file.toml.items("cores"), type)) file.core = *core;
  return file;
}

std::string generation_name(const CpuModel& model, CoreType type) {
  const CpuIndex index;
  const CpuEntry& entry = index.describing(model);
  if (index.inherited(entry, &CpuEntry::cores).empty()) return std::string(entry.name);
  const ModelFile file = find_model_file(model, type);
  return file.core ? file.core->at("file").text() : file.name;
}

CoreType read_core_type(const Toml& core) {
  core.allow_only({"type", "native_id", "file", "perf"});
  const bool fast = parse_choice(core.at("type").text(), core.place() + ": type", {"p", "e"}) == 0;
  return {fast ? CoreType::performance : CoreType::efficient,
          static_cast<int>(core.number_or("native_id", 0, 0xffffff))};
}

CpuModel parse_model(std::string_view text) {
  const CpuIndex index;
  text = trim(text);
  const CpuEntry* named = index.find(text);
  const auto ids = words(named != nullptr ? named->models : "");
  const auto pattern = ModelPattern::read(ids.empty() ? text : ids.front());
  const bool is_id = pattern && pattern->depth >= ModelPattern::Depth::model &&
                     pattern->first.vendor.size() == std::string_view("GenuineIntel").size();
  if (!pattern || (ids.empty() && !is_id)) {
    bad_input("unknown model '{}'. Give an ID such as GenuineIntel-6-3F-2, or one of: {}", text,
              join(model_names(), ", "));
  }
  CpuModel model = pattern->first;
  model.hybrid = index.inherited(ids.empty() ? index.describing(model) : *named, &CpuEntry::cores).size() > 1;
  return model;
}

std::string model_name(const CpuModel& model) { return std::string(CpuIndex().describing(model).name); }

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const CpuIndex index; const CpuEntry& entry : index.entries()) {
    if (!entry.models.empty()) names.emplace_back(entry.name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<CoreType> core_types(const CpuModel& model) {
  if (!model.hybrid) return {CoreType{}};
  const ModelFile file = find_model_file(model, {});
  std::vector<CoreType> types;
  for (const Toml& core : file.toml.items("cores")) types.push_back(read_core_type(core));
  if (types.empty()) return {{CoreType::performance}, {CoreType::efficient}};
  // A base's native IDs are not those of a newer part, whose lists the mapfile files under its own.
  const bool one_of_each = types.size() == 2 && types[0].type != types[1].type;
  if (file.is_a_guess && one_of_each) {
    for (CoreType& type : types) type.native_id = 0;
  }
  return types;
}

CoreType parse_core_type(std::string_view text, const CpuModel& model) {
  const std::vector<CoreType> types = core_types(model);
  const std::size_t index = text.empty() ? 0 : parse_choice(text, "--core-type", {"p", "e", "lp"});
  if (index >= types.size()) {
    bad_input("--core-type {}: {} has {}", text, model_name(model),
              types.size() == 1 ? "one type of core" : "only the types p and e");
  }
  return types[index];
}

}  // namespace pmukit
