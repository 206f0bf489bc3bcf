#pragma once

#include <map>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// How many channels of each socket have memory, as Linux's EDAC driver found them. Empty where it is not loaded.
[[nodiscard]] std::map<int, int> channels_with_memory(Machine& machine);

}  // namespace pmukit
