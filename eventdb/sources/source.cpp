#include "pmukit/eventdb/sources/source.hpp"

#include <algorithm>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::string name_key(std::string_view name) {
  std::string key = upper(name);
  std::replace(key.begin(), key.end(), '.', '_');
  return key;
}

bool Source::may_have(std::string_view name) const {
  if (kind() == user_source) return true;
  return for_boxes() ? equal_ignoring_case(name.substr(0, 3), "UNC") : !equal_ignoring_case(name.substr(0, 4), "UNC_");
}

std::optional<std::size_t> NameIndex::find(std::string_view name) {
  constexpr int searches_before_index = 16;
  const std::string key = name_key(name);
  std::vector<std::size_t> candidates;
  if (++searches_ <= searches_before_index) {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (names_[i].size() == key.size() && name_key(names_[i]) == key) candidates.push_back(i);
    }
  } else {
    for (std::size_t i = by_key_.size(); i < names_.size(); ++i) by_key_.emplace(name_key(names_[i]), i);
    for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) candidates.push_back(at->second);
  }
  for (const std::size_t index : candidates) {
    if (equal_ignoring_case(names_[index], name)) return index;
  }
  if (candidates.empty() || name.find('.') != std::string_view::npos) return std::nullopt;
  return candidates.front();
}

std::vector<std::string> NameIndex::starting_with(std::string_view prefix) const {
  std::vector<std::string> found;
  for (const std::string& name : names_) {
    if (equal_ignoring_case(std::string_view(name).substr(0, prefix.size()), prefix)) found.push_back(name);
  }
  return found;
}

}  // namespace pmukit
