#pragma once

#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

/// Rows join by the name of their binary. So different binaries of one profile that have the same name get their
/// folders, and two builds of a program that were recorded under different names get one.
void name_binaries(const std::deque<Profile>& profiles, Binaries& binaries);

}  // namespace pmukit
