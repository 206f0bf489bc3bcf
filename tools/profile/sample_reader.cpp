#include "pmukit/tools/profile/sample_reader.hpp"

#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/tools/profile/unwinder.hpp"

namespace pmukit {

SampleReader::SampleReader(Profiles& profiles, const Profile& profile, Callers callers)
    : reader_(profile.file()),
      unwinder_(callers == Callers::followed ? std::make_unique<Unwinder>(profiles, profile) : nullptr) {}

SampleReader::~SampleReader() = default;

std::vector<Sample>& SampleReader::read(std::size_t chunk) {
  std::vector<Sample>& samples = reader_.read(chunk, unwinder_ ? &stacks_ : nullptr);
  if (unwinder_) unwinder_->find_callers(samples, stacks_);
  return samples;
}

void for_each_chunk(
    Profiles& profiles, const Profile& profile, Callers callers,
    const std::function<void(std::size_t worker, std::size_t chunk, std::vector<Sample>& samples)>& visit) {
  std::deque<SampleReader> readers;
  while (readers.size() < (profile.file().divisible() ? worker_count() : 1))
    readers.emplace_back(profiles, profile, callers);
  for_each_in_parallel(profile.file().chunks().size(), readers.size(), [&](std::size_t worker, std::size_t chunk) {
    visit(worker, chunk, readers[worker].read(chunk));
  });
}

}  // namespace pmukit
