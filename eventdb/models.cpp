// Finds the file of cpus/ for a model or a name. Built-in files are searched as text, so that only one is parsed.
#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::string_view unknown_vendor_file = "other";

struct ModelPattern {
  CpuModel first;  ///< The first model that it covers.
  std::size_t parts = 0;
  std::vector<int> steppings;
};

std::optional<ModelPattern> read_pattern(std::string_view text) {
  const auto parts = split(text, '-');
  if (parts.empty() || parts.size() > 4 || parts[0].empty()) return std::nullopt;
  ModelPattern pattern{.first = {.vendor = std::string(parts[0])}, .parts = parts.size()};
  for (const char* vendor : {"GenuineIntel", "AuthenticAMD", "HygonGenuine"}) {
    if (equal_ignoring_case(parts[0], vendor)) pattern.first.vendor = vendor;
  }
  bool valid = true;
  const auto number = [&](std::string_view digits, int base, std::uint64_t max) {
    const auto value = to_number(digits, base);
    valid = valid && value && *value <= max;
    return static_cast<int>(value.value_or(0));
  };
  if (parts.size() > 1) pattern.first.family = number(parts[1], 10, 270);
  if (parts.size() > 2) pattern.first.model = number(parts[2], 16, 0xff);
  if (parts.size() > 3) {
    const bool listed = parts[3].size() > 2 && parts[3].starts_with('[') && parts[3].ends_with(']');
    if (!listed) pattern.steppings.push_back(number(parts[3], 16, 0xf));
    for (std::size_t i = 1; listed && i + 1 < parts[3].size(); ++i) {
      pattern.steppings.push_back(number(parts[3].substr(i, 1), 16, 0xf));
    }
    pattern.first.stepping = pattern.steppings.front();
  }
  return valid ? std::optional(pattern) : std::nullopt;
}

ModelPattern pattern_of(const Toml& item) {
  const auto pattern = read_pattern(item.text());
  if (!pattern) item.fail(fmt::format("'{}' is not a model such as GenuineIntel-6-3F", item.text()));
  return *pattern;
}

/// The built-in files that have `needle` in their text.
std::vector<std::string> built_in_files_with(std::string_view needle) {
  constexpr std::string_view folder = "cpus/";
  std::vector<std::string> names;
  for (const DataFile& file : eventdb_data()) {
    if (file.path.starts_with(folder) && file.text.find(needle) != std::string_view::npos) {
      names.emplace_back(file.path.substr(folder.size(), file.path.rfind('.') - folder.size()));
    }
  }
  return names;
}

bool claims(const Toml& file, const CpuModel& model, std::size_t least_parts) {
  const auto items = file.items("models");
  return std::any_of(items.begin(), items.end(), [&](const Toml& item) {
    return pattern_of(item).parts >= least_parts && model_matches(item.text(), model);
  });
}

std::optional<Toml> file_called(const DataFolder& folder, std::string_view name) {
  if (folder.has(name)) {
    // The models of its base would lead to the base, not to it.
    const Toml own = Toml::parse(folder.text(name), fmt::format("{}.toml", name));
    const bool replaces_base = equal_ignoring_case(own.text_or("base", ""), name);
    return own.find("models") != nullptr || replaces_base ? std::optional(folder.load(name)) : std::nullopt;
  }
  std::vector<std::string> candidates = folder.user_names();
  for (auto& other : built_in_files_with(fmt::format("\"{}\"", lower(name)))) candidates.push_back(std::move(other));
  for (const std::string& candidate : candidates) {
    const Toml own = Toml::parse(folder.text(candidate), candidate + ".toml");
    for (const Toml& alias : own.items("aliases")) {
      if (equal_ignoring_case(alias.text(), name)) return folder.load(candidate);
    }
  }
  return std::nullopt;
}

}  // namespace

bool model_matches(std::string_view pattern, const CpuModel& model) {
  const auto read = read_pattern(pattern);
  return read && read->first.vendor == model.vendor && (read->parts < 2 || read->first.family == model.family) &&
         (read->parts < 3 || read->first.model == model.model) &&
         (read->parts < 4 || std::count(read->steppings.begin(), read->steppings.end(), model.stepping) > 0);
}

ModelFile find_model_file(const DataFolder& folder, const CpuModel& model) {
  const std::string needles[] = {fmt::format("\"{}\"", model.vendor),
                                 fmt::format("\"{}-{}\"", model.vendor, model.family),
                                 fmt::format("\"{}-{}-{:02X}", model.vendor, model.family, model.model)};
  for (std::size_t parts = std::size(needles); parts > 0; --parts) {
    for (const std::string& name : folder.user_names()) {
      Toml file = folder.load(name);
      // A file takes its base's models only if it replaces that base, and then it is found below.
      if (claims(Toml::parse(folder.text(name), name + ".toml"), model, parts)) return {name, std::move(file)};
    }
    for (const std::string& name : built_in_files_with(needles[parts - 1])) {
      Toml file = folder.load(name);
      if (claims(file, model, parts)) return {name, std::move(file)};
    }
  }
  return {std::string(unknown_vendor_file), folder.load(unknown_vendor_file)};
}

CoreType read_core_type(const Toml& core) {
  core.allow_only({"type", "native_id", "file", "perf"});
  const bool fast = parse_choice(core.at("type").text(), core.place() + ": type", {"p", "e"}) == 0;
  return {fast ? CoreType::performance : CoreType::efficient,
          static_cast<int>(core.number_or("native_id", 0, 0xffffff))};
}

std::vector<std::string> lineage(const CpuModel& model, CoreType type) {
  const DataFolder folder(eventdb_data(), "cpus");
  const CoreRules rules = load_core_rules(model, type);
  std::vector<std::string> names;
  for (std::string name : {rules.model, rules.core.generation}) {
    while (!name.empty() && std::count(names.begin(), names.end(), lower(name)) == 0) {
      names.push_back(lower(name));
      std::string base = Toml::parse(folder.text(name), name).text_or("base", "");
      // A user's file that extends the built-in one of its name has that one's base.
      for (const DataFile& file : eventdb_data()) {
        if (equal_ignoring_case(base, name) && file.path == fmt::format("cpus/{}.toml", lower(name))) {
          base = Toml::parse(file.text, name).text_or("base", "");
        }
      }
      name = base;
    }
  }
  return names;
}

CpuModel parse_model(std::string_view text) {
  const DataFolder folder(eventdb_data(), "cpus");
  text = trim(text);
  const auto with_hybrid = [](CpuModel model, const Toml& file) {
    model.hybrid = file.items("cores").size() > 1;
    return model;
  };
  if (const auto file = file_called(folder, text); file && !file->items("models").empty()) {
    return with_hybrid(pattern_of(file->items("models").front()).first, *file);
  }
  const auto pattern = read_pattern(text);
  if (!pattern || pattern->parts < 3 || pattern->first.vendor.size() != std::string_view("GenuineIntel").size()) {
    bad_input("unknown model '{}'. Give an ID such as GenuineIntel-6-3F-2, or one of: {}", text,
              join(model_names(), ", "));
  }
  return with_hybrid(pattern->first, find_model_file(folder, pattern->first).toml);
}

std::string model_name(const CpuModel& model) { return find_model_file({eventdb_data(), "cpus"}, model).name; }

std::vector<std::string> model_names() {
  const DataFolder folder(eventdb_data(), "cpus");
  std::vector<std::string> names = folder.names();
  std::erase_if(names, [&](const std::string& name) {
    const auto file = file_called(folder, name);
    return !file || file->items("models").empty();
  });
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<CoreType> core_types(const CpuModel& model) {
  if (!model.hybrid) return {CoreType{}};
  const ModelFile file = find_model_file({eventdb_data(), "cpus"}, model);
  std::vector<CoreType> types;
  for (const Toml& core : file.toml.items("cores")) types.push_back(read_core_type(core));
  if (types.empty()) return {{CoreType::performance}, {CoreType::efficient}};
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
