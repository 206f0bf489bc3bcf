#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace pmukit {

/// A TOML value that knows its file and line, so that every mistake is named with both. Keys match in any letter
/// case. It also keeps toml++ out of every other source file.
class Toml {
 public:
  [[nodiscard]] static Toml parse(std::string_view text, const std::string& origin);
  [[nodiscard]] static Toml load(const std::string& path);

  /// The key that it stands under, as written.
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] bool is_table() const { return std::holds_alternative<Table>(value_); }
  [[nodiscard]] bool is_array() const { return std::holds_alternative<Array>(value_); }
  [[nodiscard]] bool is_text() const { return std::holds_alternative<std::string>(value_); }

  [[nodiscard]] const std::string& text() const;
  /// An integer, or a string such as "0xffffffffff85ffff", since TOML's integers stop at 2^63.
  [[nodiscard]] std::uint64_t number(std::uint64_t max = UINT64_MAX) const;
  [[nodiscard]] double real() const;
  [[nodiscard]] bool flag() const;
  /// Any single value as text.
  [[nodiscard]] std::string scalar() const;
  /// The elements of an array; any other value is a list of one.
  [[nodiscard]] std::span<const Toml> items() const;
  /// The members of a table, in the order of the file.
  [[nodiscard]] std::span<const Toml> members() const;

  [[nodiscard]] const Toml* find(std::string_view key) const;
  [[nodiscard]] const Toml& at(std::string_view key) const;
  [[nodiscard]] std::string text_or(std::string_view key, std::string_view absent) const;
  [[nodiscard]] std::uint64_t number_or(std::string_view key, std::uint64_t absent,
                                        std::uint64_t max = UINT64_MAX) const;
  [[nodiscard]] bool flag_or(std::string_view key, bool absent) const;
  /// items() and members() of a key that may be absent.
  [[nodiscard]] std::span<const Toml> items(std::string_view key) const;
  [[nodiscard]] std::span<const Toml> members(std::string_view key) const;

  /// Refuses any other key: a misspelt one must not be ignored.
  void allow_only(std::initializer_list<std::string_view> keys) const;
  /// Takes from `base` what this table does not state. Tables merge; arrays do not.
  void inherit(const Toml& base);
  /// "FILE:LINE".
  [[nodiscard]] std::string place() const;
  /// Bad input at this value's line.
  [[noreturn]] void fail(std::string_view message) const;

 private:
  friend struct TomlConverter;
  struct Table {};
  struct Array {};

  std::variant<Table, Array, std::string, std::int64_t, double, bool> value_;
  std::vector<Toml> children_;
  std::string key_;
  std::string origin_;
  std::uint32_t line_ = 0;
};

}  // namespace pmukit
