#include "pmukit/tools/profile/binary_names.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/label.hpp"

namespace pmukit {
namespace {

void tell_apart(const Profile& profile, Binaries& binaries) {
  std::map<std::string, std::set<BinaryId>> by_name;
  for (const BinaryId id : profile.binaries()) {
    if (binaries[id].identity().kind == BinaryIdentity::Kind::file) by_name[binaries[id].name()].insert(id);
  }
  for (const auto& [name, namesakes] : by_name) {
    std::set<std::string_view> paths, builds;
    for (const BinaryId id : namesakes) {
      const BinaryIdentity& identity = binaries[id].identity();
      paths.insert(identity.path);
      builds.insert(identity.build_id.empty() ? identity.path : identity.build_id);
    }
    if (builds.size() < 2) continue;
    const int depth = telling_depth(paths);
    for (const BinaryId id : namesakes) binaries[id].rename(std::string(path_end(binaries[id].identity().path, depth)));
  }
}

/// What each exec maps first is the program.
std::set<BinaryId> programs_of(const Profile& profile) {
  std::set<BinaryId> programs;
  std::set<std::uint32_t> starting;
  const std::span<const TaskChange> changes = profile.file().changes();
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (changes[i].kind == TaskChange::Kind::exec) starting.insert(changes[i].pid);
    if (profile.binaries()[i] != Binaries::unknown && starting.erase(changes[i].pid) != 0)
      programs.insert(profile.binaries()[i]);
  }
  return programs;
}

/// If each profile has just one program that the others do not all have, those are builds of one program.
void join_builds(const std::deque<Profile>& profiles, Binaries& binaries) {
  std::vector<std::set<BinaryId>> programs;
  std::map<std::string, std::set<const Profile*>> users;
  for (const Profile& profile : profiles) {
    for (const BinaryId id : programs.emplace_back(programs_of(profile))) users[binaries[id].name()].insert(&profile);
  }
  std::vector<std::string> names;
  for (std::set<BinaryId>& own : programs) {
    std::erase_if(own, [&](BinaryId id) { return users[binaries[id].name()].size() == profiles.size(); });
    if (own.size() != 1) return;
    add_once(names, binaries[*own.begin()].name());
  }
  for (const std::set<BinaryId>& own : programs) binaries[*own.begin()].rename(join(names, "|"));
}

/// Only recordings of the same events compare two builds. Others show different sides of one.
bool record_same_event(const std::deque<Profile>& profiles) {
  const auto first_event = [](const Profile& profile) { return profile.file().header().events[0].name; };
  return std::all_of(profiles.begin(), profiles.end(),
                     [&](const Profile& one) { return first_event(one) == first_event(profiles[0]); });
}

}  // namespace

void name_binaries(const std::deque<Profile>& profiles, Binaries& binaries) {
  for (const Profile& profile : profiles) tell_apart(profile, binaries);
  if (profiles.size() > 1 && record_same_event(profiles)) join_builds(profiles, binaries);
}

}  // namespace pmukit
