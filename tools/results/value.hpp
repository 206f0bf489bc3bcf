#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace pmukit {

/// A cell of a table, or anything else that JSON can hold. The default is null: not measured.
class Value {
 public:
  using List = std::vector<Value>;
  using Map = std::vector<std::pair<std::string, Value>>;
  using Variant = std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, List, Map>;

  Value();
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Value(bool flag);
  Value(int number);
  Value(std::int64_t number);
  Value(std::uint32_t number);
  Value(std::uint64_t number);
  Value(double number);       ///< Null unless it is finite.
  Value(long double number);  ///< An integer if it is whole.
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(List list);
  Value(Map map);
  template <typename T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

  template <typename Range>
  [[nodiscard]] static Value list_of(const Range& items) {
    return List(items.begin(), items.end());
  }
  /// Null if the text is empty.
  [[nodiscard]] static Value or_null(const std::string& text) { return text.empty() ? Value() : Value(text); }

  [[nodiscard]] const Variant& get() const { return value_; }
  [[nodiscard]] bool is_null() const { return value_.index() == 0; }
  [[nodiscard]] std::optional<double> number() const;
  /// As in a CSV cell: null is empty, and the parts of a list or map are separated by spaces.
  [[nodiscard]] std::string text() const;
  /// A map's member; null if there is none.
  [[nodiscard]] const Value& operator[](std::string_view key) const;

 private:
  Variant value_;
};

/// Empty unless it is a list: in a stored result anything may be missing, or of another type.
[[nodiscard]] std::span<const Value> items_of(const Value& value);

[[nodiscard]] std::string to_json(const Value& value);
/// Bad input that names `origin` if the text is not JSON.
[[nodiscard]] Value parse_json(std::string_view text, std::string_view origin);

}  // namespace pmukit
