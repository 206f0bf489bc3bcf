#include "pmukit/msr/support/toml.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <unordered_set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

namespace {

/// The parser limits how deep brackets nest, but recurses once for each part of a dotted key.
void expect_shallow_keys(std::string_view text, const std::string& origin) {
  constexpr int most_parts = 256;
  int line = 1;
  int dots = 0;
  char quote = 0;
  bool in_comment = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\n') {
      ++line;
      dots = 0;
      quote = 0;
      in_comment = false;
    } else if (quote != 0) {
      i += quote == '"' && c == '\\' ? 1 : 0;
      if (c == quote) quote = 0;
    } else if (!in_comment) {
      in_comment = c == '#';
      if (c == '"' || c == '\'') quote = c;
      dots = c == ',' || c == '=' ? 0 : dots + (c == '.' ? 1 : 0);
      if (dots >= most_parts) bad_input("{}:{}: a key has more than the limit of {} parts", origin, line, most_parts);
    }
  }
}

}  // namespace

struct TomlConverter {
  const std::string& origin;

  [[nodiscard]] Toml convert(const toml::node& node, std::string_view key) const {
    Toml result;
    result.key_ = key;
    result.origin_ = origin;
    result.line_ = node.source().begin.line;
    if (const auto* table = node.as_table()) {
      add_members(result, *table);
    } else if (const auto* array = node.as_array()) {
      result.value_ = Toml::Array{};
      for (const toml::node& item : *array) result.children_.push_back(convert(item, key));
    } else if (node.is_string()) {
      result.value_ = node.as_string()->get();
    } else if (node.is_integer()) {
      result.value_ = node.as_integer()->get();
    } else if (node.is_floating_point()) {
      result.value_ = node.as_floating_point()->get();
    } else if (node.is_boolean()) {
      result.value_ = node.as_boolean()->get();
    } else {
      result.fail(fmt::format("'{}' is a date or time; put it in quotes", key));
    }
    return result;
  }

  void add_members(Toml& result, const toml::table& table) const {
    std::vector<std::pair<const toml::key*, const toml::node*>> members;
    for (const auto& [name, member] : table) members.emplace_back(&name, &member);
    std::sort(members.begin(), members.end(),
              [](const auto& a, const auto& b) { return a.first->source().begin < b.first->source().begin; });
    std::unordered_set<std::string> seen;
    result.children_.reserve(members.size());
    for (const auto& [name, member] : members) {
      const Toml& child = result.children_.emplace_back(convert(*member, name->str()));
      if (!seen.insert(lower(child.key())).second) child.fail(fmt::format("'{}' is given twice", child.key()));
    }
  }
};

Toml Toml::parse(std::string_view text, const std::string& origin) {
  expect_shallow_keys(text, origin);
  try {
    return TomlConverter{origin}.convert(toml::parse(text), "");
  } catch (const toml::parse_error& error) {
    bad_input("{}:{}: {}", origin, error.source().begin.line, error.description());
  }
}

Toml Toml::load(const std::string& path) { return parse(read_file(path), path); }

const std::string& Toml::text() const {
  if (!is_text()) fail(fmt::format("'{}' must be text in quotes", key_));
  return std::get<std::string>(value_);
}

std::uint64_t Toml::number(std::uint64_t max) const {
  const auto* integer = std::get_if<std::int64_t>(&value_);
  if (integer != nullptr && *integer >= 0 && static_cast<std::uint64_t>(*integer) <= max) return *integer;
  return parse_number(scalar(), fmt::format("{}: '{}'", place(), key_), 0, max);
}

double Toml::real() const { return parse_real(scalar(), fmt::format("{}: '{}'", place(), key_), -1e300, 1e300); }

bool Toml::flag() const {
  if (!std::holds_alternative<bool>(value_)) fail(fmt::format("'{}' must be true or false", key_));
  return std::get<bool>(value_);
}

std::string Toml::scalar() const {
  if (const auto* integer = std::get_if<std::int64_t>(&value_)) return fmt::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value_)) return fmt::to_string(*real);
  if (const auto* flag = std::get_if<bool>(&value_)) return fmt::to_string(*flag);
  if (!is_text()) fail(fmt::format("'{}' must be a single value", key_));
  return text();
}

std::span<const Toml> Toml::items() const { return is_array() ? std::span(children_) : std::span(this, 1); }

std::span<const Toml> Toml::members() const {
  if (!is_table()) fail(fmt::format("'{}' must be a table", key_));
  return children_;
}

const Toml* Toml::find(std::string_view key) const {
  for (const Toml& member : members()) {
    if (equal_ignoring_case(member.key_, key)) return &member;
  }
  return nullptr;
}

const Toml& Toml::at(std::string_view key) const {
  const Toml* member = find(key);
  if (member == nullptr) fail(fmt::format("'{}' is missing", key));
  return *member;
}

std::string Toml::text_or(std::string_view key, std::string_view absent) const {
  const Toml* member = find(key);
  return member != nullptr ? member->text() : std::string(absent);
}

std::uint64_t Toml::number_or(std::string_view key, std::uint64_t absent, std::uint64_t max) const {
  const Toml* member = find(key);
  return member != nullptr ? member->number(max) : absent;
}

bool Toml::flag_or(std::string_view key, bool absent) const {
  const Toml* member = find(key);
  return member != nullptr ? member->flag() : absent;
}

std::span<const Toml> Toml::items(std::string_view key) const {
  const Toml* member = find(key);
  return member != nullptr ? member->items() : std::span<const Toml>();
}

std::span<const Toml> Toml::members(std::string_view key) const {
  const Toml* member = find(key);
  return member != nullptr ? member->members() : std::span<const Toml>();
}

void Toml::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const Toml& member : members()) {
    if (std::none_of(keys.begin(), keys.end(), [&](auto key) { return equal_ignoring_case(key, member.key_); })) {
      member.fail(fmt::format("unknown key '{}'; the keys here are {}", member.key_, fmt::join(keys, ", ")));
    }
  }
}

void Toml::inherit(const Toml& base) {
  for (const Toml& inherited : base.members()) {
    const Toml* own = find(inherited.key_);
    if (own == nullptr) {
      children_.push_back(inherited);
    } else if (own->is_table() && inherited.is_table()) {
      children_[own - children_.data()].inherit(inherited);
    }
  }
}

std::string Toml::place() const { return fmt::format("{}:{}", origin_, line_); }

void Toml::fail(std::string_view message) const { bad_input("{}: {}", place(), message); }

}  // namespace pmukit
