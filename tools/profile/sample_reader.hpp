#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

class Unwinder;

enum class Callers { skipped, followed };

/// One thread's way to the samples of one file. If callers are followed, Sample::callers is a path of
/// Profiles::stacks().
class alignas(64) SampleReader {
 public:
  SampleReader(Profiles& profiles, const Profile& profile, Callers callers);
  ~SampleReader();

  /// As PerfFile::Reader::read().
  std::vector<Sample>& read(std::size_t chunk);

 private:
  PerfFile::Reader reader_;
  std::unique_ptr<Unwinder> unwinder_;
  std::vector<SampleStack> stacks_;
};

/// Gives each chunk's samples, which it may change, to `visit`, on up to worker_count() threads.
void for_each_chunk(
    Profiles& profiles, const Profile& profile, Callers callers,
    const std::function<void(std::size_t worker, std::size_t chunk, std::vector<Sample>& samples)>& visit);

}  // namespace pmukit
