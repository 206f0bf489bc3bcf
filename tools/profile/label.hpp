#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

namespace pmukit {

inline constexpr std::string_view unknown_label = "[unknown]";
/// In a table for people.
inline constexpr std::size_t widest_name = 72;

/// One value of a key, as people read it.
struct Label {
  std::string name;  ///< "work", "util.c:2". Several things may have it.
  std::string dso;
  std::string function;  ///< The one that the code belongs to, where `name` is not its name.
  std::string file;
  int line = 0;
  std::string origin;     ///< A path that tells it from others of its name.
  bool is_place = false;  ///< Whether `name` starts with the end of that path.

  // These are set by tell_apart().
  int origin_depth = 0;       ///< How many parts of `origin` it takes.
  bool needs_dso = false;     ///< Whether another binary has one that reads the same.
  bool needs_length = false;  ///< Whether another reads the same once both are shortened.

  /// "work (b.c)", "b/util.c:2": different from all others of its binary.
  [[nodiscard]] std::string text() const { return spelled(origin_depth); }
  /// Different from all others, for where no binary is shown.
  [[nodiscard]] std::string full_text() const { return needs_dso ? with_dso(text()) : text(); }
  /// One of those texts, as a table for people has it.
  [[nodiscard]] std::string shortened(const std::string& whole) const;
  /// Whether any table may print it so.
  [[nodiscard]] bool is_printed_as(std::string_view printed) const;

  [[nodiscard]] std::string spelled(int depth) const;
  [[nodiscard]] std::string with_dso(const std::string& text) const {
    return dso.empty() ? text : text + " (" + dso + ")";
  }
};

/// Gives the labels of one key as much more text as they need to read differently.
void tell_apart(std::span<Label* const> labels);

/// The last `depth` parts of a path.
[[nodiscard]] std::string_view path_end(std::string_view path, int depth);
/// The least depth at which the ends of these paths all differ.
[[nodiscard]] int telling_depth(const std::set<std::string_view>& paths);

/// A function's name without its parameters and template arguments, and no longer than `most`.
[[nodiscard]] std::string short_name(std::string_view name, std::size_t most);

}  // namespace pmukit
