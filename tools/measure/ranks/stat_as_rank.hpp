#pragma once

#include <functional>
#include <string>

#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {

struct RankOptions {
  bool as_process = false;  ///< Count the command, even if the rank has CPUs of its own.
  std::string output;       ///< The file of the results, which no other rank of this host may have.
};

/// As stat(), but under a launcher each rank counts the CPUs that it alone is bound to, or else its process. The lowest
/// rank on each socket counts the boxes there, from before the first rank starts until the last has ended.
[[nodiscard]] Result stat_as_rank(Host& host, StatRequest request, const RankOptions& options);

}  // namespace pmukit
