#pragma once

// Reading what an earlier run wrote, where anything may be missing or of another type.

#include <optional>
#include <span>

#include "pmukit/tools/results/value.hpp"
#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

[[nodiscard]] inline std::span<const Value::Map::value_type> members_of(const Value& value) {
  const auto* map = std::get_if<Value::Map>(&value.get());
  return map != nullptr ? std::span(*map) : std::span<const Value::Map::value_type>();
}

[[nodiscard]] inline Value stored(const std::optional<Slope>& slope) {
  return slope ? Value(Value::List{slope->value, slope->error, slope->overhead}) : Value();
}

[[nodiscard]] inline std::optional<Slope> slope_from(const Value& value) {
  const auto numbers = items_of(value);
  if (numbers.size() != 3) return std::nullopt;
  return Slope{numbers[0].number().value_or(0), numbers[1].number().value_or(0), numbers[2].number().value_or(0)};
}

}  // namespace pmukit
