#include "pmukit/tools/profile/label.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace pmukit {
namespace {

/// Drops what stands between brackets that follow a name, as far as they pair up.
std::string without_brackets(std::string_view name, char open, char close) {
  std::string text;
  for (std::size_t at = 0; at < name.size(); ++at) {
    text += name[at];
    const std::string_view before = name.substr(0, at);
    const bool follows_name = at > 0 && before.back() != ' ' && before.back() != ':' && before.back() != open;
    if (name[at] != open || !follows_name || before.ends_with("operator")) continue;
    int depth = 1;
    std::size_t end = at + 1;
    for (; end < name.size() && depth > 0; ++end) depth += name[end] == open ? 1 : name[end] == close ? -1 : 0;
    if (depth == 0) at = end - 2;
  }
  return text;
}

/// Calls `visit` with each group of several labels for which `text_of` gives the same.
template <typename Text, typename Visit>
void for_each_lookalike(std::span<Label* const> labels, Text text_of, Visit visit) {
  std::unordered_map<std::string, std::vector<Label*>> groups;
  for (Label* label : labels) groups[text_of(*label)].push_back(label);
  for (const auto& entry : groups) {
    if (entry.second.size() > 1) visit(entry.second);
  }
}

void tell_namesakes_apart(const std::vector<Label*>& namesakes) {
  std::set<std::string_view> origins;
  for (const Label* label : namesakes) origins.insert(label->origin);
  const int depth = origins.size() > 1 ? telling_depth(origins) : 0;
  for (Label* label : namesakes) label->origin_depth = depth;
  for_each_lookalike(
      namesakes, [](const Label& label) { return label.text(); },
      [](const std::vector<Label*>& alike) {
        for (Label* label : alike) label->needs_dso = true;
      });
}

}  // namespace

std::string Label::spelled(int depth) const {
  if (depth == 0 || origin.empty()) return name;
  const std::string end(path_end(origin, depth));
  return is_place ? end.substr(0, end.rfind('/') + 1) + name : name + " (" + end + ")";
}

std::string Label::shortened(const std::string& whole) const {
  return needs_length ? whole : short_name(whole, widest_name);
}

bool Label::is_printed_as(std::string_view printed) const {
  const auto deepest = origin.empty() ? 0 : std::count(origin.begin(), origin.end(), '/') + 1;
  for (int depth = 0; depth <= deepest; ++depth) {
    const std::string own = spelled(depth);
    for (const std::string& whole : {own, with_dso(own)}) {
      if (printed == whole || printed == short_name(whole, widest_name)) return true;
    }
  }
  return false;
}

void tell_apart(std::span<Label* const> labels) {
  for_each_lookalike(
      labels, [](const Label& label) { return label.name; }, tell_namesakes_apart);
  std::vector<Label*> long_ones;
  std::copy_if(labels.begin(), labels.end(), std::back_inserter(long_ones),
               [](const Label* label) { return label->text().size() > widest_name; });
  for_each_lookalike(
      long_ones, [](const Label& label) { return label.with_dso(short_name(label.text(), widest_name)); },
      [](const std::vector<Label*>& alike) {
        for (Label* label : alike) label->needs_length = true;
      });
}

std::string_view path_end(std::string_view path, int depth) {
  for (std::size_t at = path.size(); at-- > 0;) {
    if (path[at] == '/' && --depth == 0) return path.substr(at + 1);
  }
  return path;
}

int telling_depth(const std::set<std::string_view>& paths) {
  for (int depth = 1;; ++depth) {
    std::set<std::string_view> ends;
    for (const std::string_view path : paths) ends.insert(path_end(path, depth));
    if (ends.size() == paths.size()) return depth;
  }
}

std::string short_name(std::string_view name, std::size_t most) {
  std::string text(name);
  if (text.size() > most) text = without_brackets(text, '(', ')');
  if (text.size() > most) text = without_brackets(text, '<', '>');
  // What the compiler adds to a specialised copy, such as " [clone .isra.0]", would push out the name itself.
  for (std::size_t clone = 0; text.size() > most && (clone = text.find(" [clone ")) != std::string::npos;)
    text.erase(clone, std::min(text.find(']', clone), text.size()) - clone + 1);
  if (text.size() <= most) return text;
  const auto character_start = [&](std::size_t at) {
    while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;
    return at;
  };
  return text.substr(0, character_start(most / 2 - 1)) + ".." +
         text.substr(character_start(text.size() - (most - 1) / 2));
}

}  // namespace pmukit
