#include "pmukit/tools/profile/address_spaces.hpp"

#include <algorithm>
#include <map>

namespace pmukit {
namespace {

using Extent = AddressSpaces::Extent;
using LiveExtents = std::map<std::uint64_t, Extent>;

/// Puts a mapping over those that are live. What it touches ends, and what it leaves of them starts anew.
void overlay(LiveExtents& live, const Extent& fresh, std::vector<Extent>& ended) {
  auto next = live.upper_bound(fresh.last);
  std::vector<Extent> born{fresh};
  while (next != live.begin() && std::prev(next)->second.last >= fresh.first) {
    const Extent old = std::prev(next)->second;
    live.erase(std::prev(next));
    if (old.from < fresh.from) ended.push_back({old.first, old.last, old.from, fresh.from - 1, old.mapping});
    if (old.first < fresh.first) born.push_back({old.first, fresh.first - 1, fresh.from, UINT64_MAX, old.mapping});
    if (old.last > fresh.last) born.push_back({fresh.last + 1, old.last, fresh.from, UINT64_MAX, old.mapping});
  }
  for (const Extent& extent : born) live.emplace(extent.first, extent);
}

}  // namespace

void AddressSpaces::Image::index(std::vector<Extent> all) {
  for (Extent& extent : all) {
    extent.until = std::min(extent.until, until);
    if (extent.mapping->executable) code.push_back(extent);
  }
  std::sort(code.begin(), code.end(), [](const Extent& a, const Extent& b) { return a.first < b.first; });
  extents = ExtentIndex(std::move(all));
}

AddressSpaces::AddressSpaces(std::span<const TaskChange> changes) {
  std::unordered_map<std::size_t, LiveExtents> live;
  std::unordered_map<std::size_t, std::vector<Extent>> ended;
  for (const TaskChange& change : changes) {
    if (change.kind == TaskChange::Kind::exec) start_image(change.pid, change.moment, no_image);
    if (change.kind == TaskChange::Kind::fork && change.pid != change.parent_pid) {
      start_image(change.pid, change.moment, change.inherits ? image_at(change.parent_pid, change.moment) : no_image);
    }
    if (change.kind != TaskChange::Kind::map || change.length == 0) continue;
    const std::uint32_t pid = change.kernel ? perf_data::no_id : change.pid;
    std::size_t image = image_at(pid, change.moment);
    if (image == no_image) image = start_image(pid, 0, no_image);
    // Rounded out to pairs of bytes, so that every extent has a middle to cross.
    const std::uint64_t last = change.start + std::min(change.length - 1, UINT64_MAX - change.start);
    overlay(live[image], {change.start & ~std::uint64_t{1}, last | 1, change.moment, UINT64_MAX, &change},
            ended[image]);
    images_[image].changed_at.push_back(change.moment);
  }
  for (const auto& [image, extents] : live) {
    for (const auto& entry : extents) ended[image].push_back(entry.second);
    images_[image].index(std::move(ended[image]));
  }
}

std::size_t AddressSpaces::start_image(std::uint32_t pid, std::uint64_t moment, std::size_t parent) {
  std::vector<std::size_t>& history = images_of_[pid];
  if (!history.empty()) images_[history.back()].until = moment - (moment > 0 ? 1 : 0);
  history.push_back(images_.size());
  images_.push_back({.born = moment, .parent = parent});
  return history.back();
}

std::size_t AddressSpaces::image_at(std::uint32_t pid, std::uint64_t moment) const {
  const auto history = images_of_.find(pid);
  if (history == images_of_.end()) return no_image;
  const auto after = std::partition_point(history->second.begin(), history->second.end(),
                                          [&](std::size_t image) { return images_[image].born <= moment; });
  return after != history->second.begin() ? *std::prev(after) : no_image;
}

Extent AddressSpaces::find(std::uint32_t pid, std::uint64_t address, std::uint64_t moment) const {
  const std::size_t own = image_at(pid, moment);
  if (own == no_image) return {address, address, moment, moment};
  const Image& image = images_[own];
  if (const Extent* extent = image.extents.find(address, moment)) return *extent;
  // Otherwise the answer lasts until this process maps anything, and may be hidden by its mappings nearby.
  const auto next = std::upper_bound(image.changed_at.begin(), image.changed_at.end(), moment);
  Extent answer{address, address, next != image.changed_at.begin() ? *std::prev(next) : image.born,
                next != image.changed_at.end() ? std::min(*next - 1, image.until) : image.until};
  for (const Image* child = &image; child->parent != no_image; child = &images_[child->parent]) {
    const Extent* inherited = images_[child->parent].extents.find(address, child->born);
    if (inherited == nullptr) continue;
    answer.mapping = inherited->mapping;
    constexpr std::uint64_t page_mask = 4095;
    answer.first = std::max(inherited->first, address & ~page_mask);
    answer.last = std::min(inherited->last, address | page_mask);
    break;
  }
  return answer;
}

std::vector<Extent> AddressSpaces::code_around(std::uint32_t pid, std::uint64_t address, std::uint64_t moment) const {
  std::vector<Extent> found;
  for (std::size_t index = image_at(pid, moment); index != no_image; index = images_[index].parent) {
    const std::vector<Extent>& code = images_[index].code;
    const auto is_live = [&](const Extent& extent) { return extent.holds(extent.first, moment); };
    const auto split =
        std::partition_point(code.begin(), code.end(), [&](const Extent& e) { return e.first <= address; });
    const auto below = std::find_if(std::make_reverse_iterator(split), code.rend(), is_live);
    const auto above = std::find_if(split, code.end(), is_live);
    if (below != code.rend()) found.push_back(*below);
    if (above != code.end()) found.push_back(*above);
    moment = images_[index].born;
  }
  return found;
}

}  // namespace pmukit
