#include "pmukit/eventdb/tool_names.hpp"

#include <algorithm>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

struct Captures {
  std::string_view text;
  std::string_view number;
};

bool match_pattern(std::string_view pattern, std::string_view name, Captures& captures) {
  const std::size_t wildcard = std::min(pattern.find_first_of("*#"), pattern.size());
  if (!equal_ignoring_case(pattern.substr(0, wildcard), name.substr(0, wildcard))) return false;
  name.remove_prefix(wildcard);
  if (wildcard == pattern.size()) return name.empty();
  const bool number = pattern[wildcard] == '#';
  const std::size_t longest = number ? std::min(name.find_first_not_of(decimal_digits), name.size()) : name.size();
  for (std::size_t length = longest; length > 0; --length) {
    (number ? captures.number : captures.text) = name.substr(0, length);
    if (match_pattern(pattern.substr(wildcard + 1), name.substr(length), captures)) return true;
  }
  return false;
}

std::string fill_in(std::string_view target, const Captures& captures) {
  std::string text;
  for (const char& c : target) {
    // In a sum, `*` multiplies; no pattern leads to one.
    const std::string_view matched = c == '*' ? captures.text : c == '#' ? captures.number : "";
    text += matched.empty() ? std::string_view(&c, 1) : matched;
  }
  return text;
}

}  // namespace

ToolNames::ToolNames(std::string_view tool, const Lineage& core)
    : file_(DataFolder(eventdb_data(), "spellings").load(tool)) {
  const auto sections = file_.items("on");
  for (std::size_t i = 0; i < sections.size(); ++i) {
    sections[i].allow_only({"models", "except", "boxes", "names", "undocumented", "refused"});
    if (core.applies(sections[i])) sections_.push_back(i);
  }
}

std::vector<Translation> ToolNames::translate(std::string_view name) const {
  using enum Translation::Kind;
  std::vector<Translation> found;
  for (const std::size_t section : sections_) {
    for (const auto& [table, kind] :
         {std::pair{"names", known}, {"undocumented", undocumented}, {"refused", refused}}) {
      for (const Toml& rule : file_.items("on")[section].members(table)) {
        Captures captures;
        if (!match_pattern(rule.key(), name, captures)) continue;
        for (const Toml& target : rule.items()) found.push_back({kind, fill_in(target.text(), captures)});
      }
    }
  }
  return found;
}

std::string ToolNames::box(std::string_view name) const {
  const std::size_t index = name.find_last_not_of(decimal_digits) + 1;
  for (const std::size_t section : sections_) {
    const Toml* boxes = file_.items("on")[section].find("boxes");
    const Toml* own = boxes != nullptr ? boxes->find(name.substr(0, index)) : nullptr;
    if (own != nullptr) return own->text() + std::string(name.substr(index));
  }
  return std::string(name);
}

}  // namespace pmukit
