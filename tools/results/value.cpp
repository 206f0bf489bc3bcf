#include "pmukit/tools/results/value.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

using Json = nlohmann::ordered_json;
constexpr int max_json_depth = 64;

struct ToJson {
  Json operator()(std::monostate /*null*/) const { return nullptr; }
  Json operator()(const Value::List& list) const {
    Json array = Json::array();
    for (const Value& item : list) array.push_back(std::visit(*this, item.get()));
    return array;
  }
  Json operator()(const Value::Map& map) const {
    Json object = Json::object();
    for (const auto& [key, item] : map) object[key] = std::visit(*this, item.get());
    return object;
  }
  Json operator()(const auto& scalar) const { return scalar; }
};

struct ToText {
  std::string operator()(std::monostate /*null*/) const { return ""; }
  std::string operator()(const Value::List& list) const {
    std::vector<std::string> parts;
    parts.reserve(list.size());
    for (const Value& item : list) parts.push_back(item.text());
    return join(parts, " ");
  }
  std::string operator()(const Value::Map& map) const {
    std::vector<std::string> parts;
    for (const auto& [key, item] : map) parts.push_back(key + "=" + item.text());
    return join(parts, " ");
  }
  std::string operator()(const auto& scalar) const { return fmt::format("{}", scalar); }
};

Value from_json(const Json& json, std::string_view origin, int depth) {
  if (depth > max_json_depth) bad_input("{} is nested more than {} levels deep", origin, max_json_depth);
  if (json.is_array()) {
    Value::List list;
    for (const Json& item : json) list.push_back(from_json(item, origin, depth + 1));
    return list;
  }
  if (json.is_object()) {
    Value::Map map;
    for (const auto& item : json.items()) map.emplace_back(item.key(), from_json(item.value(), origin, depth + 1));
    return map;
  }
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<std::uint64_t>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  return json.is_number() ? Value(json.get<double>()) : Value();
}

}  // namespace

// Out of line, since the variant's code would otherwise be compiled into every file that builds a row.
Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;
Value::Value(bool flag) : value_(flag) {}
Value::Value(int number) : value_(std::int64_t{number}) {}
Value::Value(std::int64_t number) : value_(number) {}
Value::Value(std::uint32_t number) : value_(std::uint64_t{number}) {}
Value::Value(std::uint64_t number) : value_(number) {}
Value::Value(std::string text) : value_(std::move(text)) {}
Value::Value(std::string_view text) : value_(std::string(text)) {}
Value::Value(const char* text) : value_(std::string(text)) {}
Value::Value(List list) : value_(std::move(list)) {}
Value::Value(Map map) : value_(std::move(map)) {}

Value::Value(double number) {
  if (std::isfinite(number)) value_ = number;
}

Value::Value(long double number) : Value(static_cast<double>(number)) {
  if (number != std::floor(number) || number < INT64_MIN || number > UINT64_MAX) return;
  value_ = number < 0 ? Variant(static_cast<std::int64_t>(number)) : Variant(static_cast<std::uint64_t>(number));
}

std::optional<double> Value::number() const {
  if (const auto* whole = std::get_if<std::int64_t>(&value_)) return static_cast<double>(*whole);
  if (const auto* whole = std::get_if<std::uint64_t>(&value_)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value_)) return *real;
  return std::nullopt;
}

std::string Value::text() const { return std::visit(ToText{}, value_); }

const Value& Value::operator[](std::string_view key) const {
  static const Value null;
  if (const auto* map = std::get_if<Map>(&value_)) {
    for (const auto& [name, item] : *map) {
      if (name == key) return item;
    }
  }
  return null;
}

std::string to_json(const Value& value) {
  return std::visit(ToJson{}, value.get()).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Value parse_json(std::string_view text, std::string_view origin) {
  try {
    return from_json(Json::parse(text), origin, 0);
  } catch (const Json::exception& error) {
    bad_input("{} is not JSON: {}", origin, error.what());
  }
}

std::span<const Value> items_of(const Value& value) {
  const auto* list = std::get_if<Value::List>(&value.get());
  return list != nullptr ? std::span(*list) : std::span<const Value>();
}

}  // namespace pmukit
