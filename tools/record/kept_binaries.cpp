#include "pmukit/tools/record/kept_binaries.hpp"

#include <set>

#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/profile/code_locator.hpp"
#include "pmukit/tools/profile/sample_reader.hpp"
#include "pmukit/tools/profile/stacks.hpp"

namespace pmukit {
namespace {

std::set<BinaryId> binaries_hit(Profiles& profiles) {
  const Profile& profile = profiles.files()[0];
  std::vector<std::set<BinaryId>> hit(worker_count());
  std::deque<CodeLocator> locators;
  while (locators.size() < hit.size()) locators.emplace_back(profiles, profile);
  for_each_chunk(profiles, profile, Callers::followed, [&](std::size_t worker, std::size_t /*chunk*/, auto& samples) {
    for (const Sample& sample : samples) hit[worker].insert(locators[worker].place_of(sample).binary());
  });
  std::set<BinaryId> all;
  for (std::set<BinaryId>& part : hit) all.merge(part);
  for (Stacks::Path path = 1; path < profiles.stacks().size(); ++path)
    all.insert(CodePlace{profiles.stacks().last(path)}.binary());
  if (const std::optional<AllocationLog>& log = profile.file().header().allocations) {
    for (const AllocationLog::Site& site : log->sites) {
      for (const std::uint64_t address : site.returns)
        all.insert(locators[0].place_of(site.pid, address, site.moment).binary());
    }
  }
  return all;
}

}  // namespace

void identify_binaries(ProfileHeader& header) {
  for (auto& [path, id] : header.build_ids) {
    if (id.empty()) id = build_id_of_file(path);
    const auto file = id.empty() ? ElfFile::open(path) : nullptr;
    if (file) header.checksums[path] = file->checksum();
  }
  std::erase_if(header.build_ids, [](const auto& entry) { return entry.second.empty(); });
}

void keep_binaries(const std::string& profile_path, BinaryCache& cache) {
  if (!cache.enabled() || !open_regular_file(profile_path)) return;
  Profiles profiles({profile_path});
  const AsInvokingUser user;  // The cache is that user's, and may hold only what they may read.
  for (const BinaryId id : binaries_hit(profiles)) profiles.binaries()[id].keep_in(cache);
}

}  // namespace pmukit
