#include "pmukit/tools/profile/vocabulary.hpp"

#include <algorithm>
#include <numeric>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

std::vector<std::uint32_t> label_ranks(const std::deque<Label>& labels) {
  std::vector<std::uint32_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  const auto fields = [&](std::uint32_t index) {
    const Label& label = labels[index];
    return std::tie(label.file, label.line, label.name, label.dso, label.origin);
  };
  std::sort(order.begin(), order.end(), [&](std::uint32_t a, std::uint32_t b) { return fields(a) < fields(b); });
  std::vector<std::uint32_t> ranks(labels.size());
  for (std::size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

/// A path comes after its parent, and after all that starts with an earlier sibling.
std::vector<std::uint32_t> path_ranks(const PathTree& paths, const std::vector<std::uint32_t>& word_ranks) {
  std::vector<std::uint32_t> descendants(paths.size(), 1);
  for (PathTree::Path path = paths.size() - 1; path > 0; --path) descendants[paths.parent(path)] += descendants[path];
  std::vector<PathTree::Path> order(paths.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  const auto place = [&](PathTree::Path path) { return std::pair(paths.parent(path), word_ranks[paths.last(path)]); };
  std::sort(order.begin(), order.end(), [&](PathTree::Path a, PathTree::Path b) { return place(a) < place(b); });
  std::vector<std::uint32_t> ranks(paths.size()), taken(paths.size(), 1);
  for (const PathTree::Path path : order) {
    const PathTree::Path parent = paths.parent(path);
    ranks[path] = ranks[parent] + std::exchange(taken[parent], taken[parent] + descendants[path]);
  }
  return ranks;
}

}  // namespace

std::uint64_t Vocabulary::intern(Key::Kind kind, Naming naming) {
  Label& label = naming.label;
  const std::string identity = static_cast<char>(kind) + label.name + '\0' + label.dso + '\0' + naming.identity;
  const auto [entry, added] = numbers_.try_emplace(identity, labels_.size());
  if (added && labels_.size() > low_bits(label_bits)) bad_input("there are more than {} names", low_bits(label_bits));
  if (added) {
    labels_of_[kind].push_back(&labels_.emplace_back(std::move(label)));
  } else if (Label& known = labels_[entry->second];
             std::tie(label.function, label.origin) < std::tie(known.function, known.origin)) {
    // A line of a template serves many functions. Which one is named must not depend on the threads' race.
    known = std::move(label);
    settled_ = {};
  }
  return entry->second;
}

std::uint64_t Vocabulary::code_value(Key::Kind kind, CodePlace place) {
  Binary& binary = profiles_.binaries()[place.binary()];
  if (kind == Key::Kind::dso) return intern(kind, {{binary.name()}});
  return code_value(kind, place.binary(), binary.address_of(place.address()));
}

std::uint64_t Vocabulary::code_value(Key::Kind kind, BinaryId binary, std::uint64_t address) {
  const CodeLabels names(profiles_.binaries(), binary);
  if (kind == Key::Kind::written_in) return intern(kind, names.written_in(address));
  if (kind == Key::Kind::line) return intern(kind, names.line(address));
  if (kind == Key::Kind::call_line) return intern(kind, names.call_line(address));
  if (kind == Key::Kind::loop) return intern(kind, names.loop(address));
  if (kind == Key::Kind::file) return intern(kind, names.file(address));
  const Symbol* function = profiles_.binaries()[binary].function(address);
  if (function == nullptr) return intern(Key::Kind::function, names.symbol(nullptr));
  const auto [entry, added] = functions_.try_emplace(function);
  if (added) entry->second = intern(Key::Kind::function, names.symbol(function));
  return entry->second;
}

std::uint64_t Vocabulary::task_value(std::uint32_t id, std::string_view name) {
  const auto [entry, added] = task_name_numbers_.try_emplace(name, task_names_.size());
  if (added && task_names_.size() > low_bits(Key::task_name_bits))
    bad_input("the threads have more than {} names", low_bits(Key::task_name_bits));
  if (added) task_names_.push_back(name);
  return std::uint64_t{id} << Key::task_name_bits | entry->second;
}

std::uint64_t Vocabulary::stack_value(Stacks::Path callers, std::uint64_t function) {
  const Stacks& stacks = profiles_.stacks();
  path_of_callers_.resize(stacks.size(), PathTree::empty);
  std::vector<Stacks::Path> unnamed;
  for (; callers != Stacks::empty && path_of_callers_[callers] == PathTree::empty; callers = stacks.parent(callers))
    unnamed.push_back(callers);
  PathTree::Path path = path_of_callers_[callers];
  for (; !unnamed.empty(); unnamed.pop_back()) {
    path = paths_.extend(path, code_value(Key::Kind::function, CodePlace{stacks.last(unnamed.back())}));
    path_of_callers_[unnamed.back()] = path;
  }
  return paths_.extend(path, function);
}

std::uint64_t Vocabulary::allocation_value(const Profile& profile, const AllocationLog::Site& site) {
  std::optional<Naming> innermost;
  for (const std::uint64_t return_address : site.returns) {
    const Profile::CodeRange code = profile.code_at(site.pid, return_address - 1, site.moment);
    const std::uint64_t address = profiles_.binaries()[code.binary].address_of(return_address - 1 - code.shift);
    const CodeLabels names(profiles_.binaries(), code.binary);
    if (auto own = names.allocation(address)) return intern(Key::Kind::allocation, std::move(*own));
    if (!innermost) innermost = names.symbol(profiles_.binaries()[code.binary].function(address));
  }
  return innermost ? intern(Key::Kind::allocation, std::move(*innermost)) : unknown(Key::Kind::allocation);
}

void Vocabulary::settle() {
  if (std::exchange(settled_, {labels_.size(), paths_.size()}) == settled_) return;
  for (const auto& entry : labels_of_) tell_apart(entry.second);
  settle_stacks();
}

// Its callers already tell most frames from their namesakes, such as the _start of a program from the loader's.
void Vocabulary::settle_stacks() {
  std::map<std::pair<PathTree::Path, std::string>, PathTree::Path> first_of_text;
  for (PathTree::Path path = 1; path < paths_.size(); ++path) {
    const Label& function = labels_[paths_.last(path)];
    if (!function.needs_dso || paths_.parent(path) == PathTree::empty || function.name == unknown_label) continue;
    const auto [entry, added] = first_of_text.try_emplace({paths_.parent(path), function.text()}, path);
    if (!added) twin_paths_.insert({entry->second, path});
  }
}

std::string Vocabulary::stack_text(PathTree::Path path) const {
  std::vector<std::string> frames;
  for (; path != PathTree::empty; path = paths_.parent(path)) {
    const Label& function = labels_[paths_.last(path)];
    std::string& frame = frames.emplace_back(twin_paths_.contains(path) ? function.full_text() : function.text());
    std::replace(frame.begin(), frame.end(), ';', ':');  // Rust has them in the types of arrays.
  }
  std::reverse(frames.begin(), frames.end());
  return join(frames, ";");
}

Label Vocabulary::label(const Key& key, std::uint64_t value) {
  using Kind = Key::Kind;
  const std::uint64_t number = key.number_of(value);
  if (key.is_named()) return labels_[value];
  if (key.kind == Kind::stack) return {.name = stack_text(value), .needs_length = true};
  if (key.is_code_address())
    return CodeLabels(profiles_.binaries(), CodePlace{value}.binary()).stretch(number, key.bytes);
  if (key.is_data_address()) return {value != 0 ? hex(value) : std::string(unknown_label)};
  if (key.kind == Kind::source) return {std::string(to_string(static_cast<MemoryLevel>(value)))};
  if (key.kind == Kind::snoop) return {std::string(to_string(static_cast<Snoop>(value)))};
  if (key.kind == Kind::tlb) return {std::string(to_string(static_cast<TlbResult>(value)))};
  if (number == perf_data::no_id) return {std::string(unknown_label)};
  const std::string_view name = key.is_task() ? task_names_[value & low_bits(Key::task_name_bits)] : "";
  return {name.empty() ? std::to_string(number) : fmt::format("{}:{}", number, name)};
}

std::vector<std::uint32_t> Vocabulary::ranks(const Key& key) const {
  if (key.kind == Key::Kind::stack) return path_ranks(paths_, label_ranks(labels_));
  return key.is_named() ? label_ranks(labels_) : std::vector<std::uint32_t>();
}

}  // namespace pmukit
