#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/support/toml.hpp"

namespace pmukit {

/// A file of a data/ folder, compiled in by pmukit_embed().
struct DataFile {
  std::string_view path;
  std::string_view text;
};

/// $PMUKIT_CONFIG, else pmukit's folder in the configuration of the invoking user.
[[nodiscard]] std::string config_folder();

/// The TOML files of one kind, such as "cpus": those in that folder of config_folder(), then the built-in ones. A
/// user's file hides the built-in one of the same name. Nothing is parsed until it is asked for.
class DataFolder {
 public:
  DataFolder(std::span<const DataFile> built_in, std::string_view kind);

  /// File names without ".toml".
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] const std::vector<std::string>& user_names() const { return user_names_; }
  [[nodiscard]] bool has(std::string_view name) const;
  /// The file as written.
  [[nodiscard]] std::string text(std::string_view name) const;
  /// The file, with what it inherits through `base = "NAME"`. A user's file may name the built-in one that it hides.
  [[nodiscard]] Toml load(std::string_view name) const;

 private:
  [[nodiscard]] std::optional<std::string> user_path(std::string_view name) const;
  [[nodiscard]] const DataFile* built_in(std::string_view name) const;
  [[nodiscard]] Toml load(std::string_view name, bool built_in_only, int depth) const;

  std::span<const DataFile> files_;
  std::string kind_;
  std::string user_folder_;
  std::vector<std::string> user_names_;
};

}  // namespace pmukit
