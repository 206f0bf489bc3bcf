#pragma once

#include <string>

#include "pmukit/pebs/perf_data/header.hpp"
#include "pmukit/tools/profile/symbols/binary_cache.hpp"

namespace pmukit {

/// Gives each binary of a header that still lacks a build ID the one in its file, or failing that a checksum.
void identify_binaries(ProfileHeader& header);
/// Copies the binaries that a profile's samples, stacks and allocations hit into the cache.
void keep_binaries(const std::string& profile_path, BinaryCache& cache);

}  // namespace pmukit
