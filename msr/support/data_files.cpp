#include "pmukit/msr/support/data_files.hpp"

#include <cstdlib>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {
constexpr std::string_view toml_suffix = ".toml";
constexpr int max_base_depth = 32;
}  // namespace

std::string config_folder() {
  if (const char* folder = getenv("PMUKIT_CONFIG")) return folder;
  if (const char* folder = getenv("XDG_CONFIG_HOME")) return std::string(folder) + "/pmukit";
  const auto user = invoking_user();
  const char* home = user ? user->home.c_str() : getenv("HOME");
  return fmt::format("{}/.config/pmukit", home != nullptr ? home : "");
}

DataFolder::DataFolder(std::span<const DataFile> built_in, std::string_view kind)
    : files_(built_in), kind_(fmt::format("{}/", kind)), user_folder_(config_folder() + "/" + kind_) {
  for (const std::string& file : list_folder(user_folder_)) {
    if (file.ends_with(toml_suffix) && !file.starts_with('.')) {
      user_names_.push_back(file.substr(0, file.size() - toml_suffix.size()));
    }
  }
}

std::vector<std::string> DataFolder::names() const {
  std::vector<std::string> all = user_names_;
  for (const DataFile& file : files_) {
    if (!file.path.starts_with(kind_) || !file.path.ends_with(toml_suffix)) continue;
    const auto name = file.path.substr(kind_.size(), file.path.size() - kind_.size() - toml_suffix.size());
    if (!user_path(name)) all.emplace_back(name);
  }
  return all;
}

std::optional<std::string> DataFolder::user_path(std::string_view name) const {
  for (const std::string& own : user_names_) {
    if (equal_ignoring_case(own, name)) return fmt::format("{}{}{}", user_folder_, own, toml_suffix);
  }
  return std::nullopt;
}

const DataFile* DataFolder::built_in(std::string_view name) const {
  const std::string path = fmt::format("{}{}{}", kind_, name, toml_suffix);
  for (const DataFile& file : files_) {
    if (equal_ignoring_case(file.path, path)) return &file;
  }
  return nullptr;
}

bool DataFolder::has(std::string_view name) const { return user_path(name) || built_in(name) != nullptr; }

std::string DataFolder::text(std::string_view name) const {
  if (const auto path = user_path(name)) return read_file(*path);
  if (const DataFile* file = built_in(name)) return std::string(file->text);
  bad_input("there is no '{}' in {} (there are {})", name, kind_, join(names(), ", "));
}

Toml DataFolder::load(std::string_view name) const { return load(name, false, 0); }

Toml DataFolder::load(std::string_view name, bool built_in_only, int depth) const {
  const auto path = built_in_only ? std::nullopt : user_path(name);
  const DataFile* own = path ? nullptr : built_in(name);
  Toml file =
      own != nullptr ? Toml::parse(own->text, std::string(own->path)) : Toml::parse(text(name), path.value_or(""));
  if (const Toml* base = file.find("base")) {
    const bool itself = equal_ignoring_case(base->text(), name);
    if (itself ? built_in(name) == nullptr : !has(base->text())) {
      base->fail(fmt::format("there is no base '{}'", base->text()));
    }
    if (depth > max_base_depth) base->fail("the bases form a circle");
    file.inherit(load(base->text(), itself, depth + 1));
  }
  return file;
}

}  // namespace pmukit
