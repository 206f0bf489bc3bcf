#include "pmukit/tools/record/live_objects.hpp"

#include <algorithm>

namespace pmukit {

LiveObjects::Process& LiveObjects::process(std::uint32_t pid) {
  const auto found = processes_.find(pid);
  return found != processes_.end() ? found->second : processes_.emplace(pid, Process{Objects(&memory_)}).first->second;
}

void LiveObjects::apply(const AllocationEvent& event) {
  using Kind = AllocationEvent::Kind;
  if (event.kind == Kind::ended) return end_process(event.pid, event.time);
  if (event.kind == Kind::made) make(event);
  if (event.kind == Kind::unmapped) end_range(event.pid, event.address, event.address + event.bytes, event.time);
  if (event.kind == Kind::started || event.kind == Kind::forked) end_process(event.pid, event.time);
  Objects& objects = process(event.pid).objects;
  if (event.kind == Kind::freed) {
    const auto found = objects.find(event.address);
    if (found == objects.end()) return;
    log(event.pid, *found, event.time);
    objects.erase(found);
  }
  if (event.kind != Kind::forked || event.address == event.pid) return;
  for (const auto& [start, object] : process(event.address).objects)
    objects.emplace_hint(objects.end(), start, Object{object.end, static_cast<std::uint64_t>(event.time), object.site});
}

void LiveObjects::make(const AllocationEvent& event) {
  const auto moment = static_cast<std::uint64_t>(event.time);
  const std::uint64_t end = event.address + event.bytes;
  if (end <= event.address) return;
  Process& maker = process(event.pid);
  const std::size_t depth = std::min<std::size_t>(event.depth, event.returns.size());
  site_key_.assign(reinterpret_cast<const char*>(event.returns.data()), depth * sizeof(std::uint64_t));
  const auto [known, added] = maker.sites.try_emplace(site_key_, log_.sites.size());
  if (added) log_.sites.push_back({event.pid, moment, {event.returns.data(), event.returns.data() + depth}});
  AllocationLog::Site& site = log_.sites[known->second];
  ++site.objects;
  site.bytes += event.bytes;
  site.largest = std::max(site.largest, event.bytes);
  maker.objects.emplace_hint(end_range(event.pid, event.address, end, moment), event.address,
                             Object{end, moment, known->second});
}

// What the range leaves of a mapping lives on. Returns the first object after the range.
LiveObjects::Objects::iterator LiveObjects::end_range(std::uint32_t pid, std::uint64_t first, std::uint64_t end,
                                                      std::uint64_t moment) {
  Objects& objects = process(pid).objects;
  auto after = objects.lower_bound(end);
  while (first < end && after != objects.begin() && std::prev(after)->second.end > first) {
    const Objects::value_type old = *std::prev(after);
    log(pid, old, moment);
    objects.erase(std::prev(after));
    if (old.second.end > end) after = objects.emplace_hint(after, end, Object{old.second.end, moment, old.second.site});
    if (old.first < first) objects.emplace_hint(after, old.first, Object{first, moment, old.second.site});
  }
  return after;
}

void LiveObjects::hit(std::uint32_t pid, std::uint64_t address) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Objects& objects = found->second.objects;
  const auto after = objects.upper_bound(address);
  if (after != objects.begin() && address < std::prev(after)->second.end) std::prev(after)->second.sampled = true;
}

void LiveObjects::log(std::uint32_t pid, const Objects::value_type& object, std::uint64_t ended) {
  const auto& [start, facts] = object;
  if (facts.sampled && ended > facts.born && log_.objects.size() < most_logged)
    log_.objects.push_back({start, facts.end - 1, facts.born, ended - 1, pid, facts.site});
}

void LiveObjects::end_process(std::uint32_t pid, std::uint64_t moment) {
  for (const Objects::value_type& object : process(pid).objects) log(pid, object, moment);
  processes_.erase(pid);
}

std::vector<std::uint32_t> LiveObjects::processes() const {
  std::vector<std::uint32_t> pids;
  pids.reserve(processes_.size());
  for (const auto& entry : processes_) pids.push_back(entry.first);
  return pids;
}

AllocationLog LiveObjects::finish() && {
  for (const std::uint32_t pid : processes()) end_process(pid, UINT64_MAX);
  return std::move(log_);
}

}  // namespace pmukit
