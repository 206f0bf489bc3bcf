#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit {

/// How long ranks of one host wait for each other to start.
inline constexpr std::chrono::seconds rank_patience{10};

/// Each rank of this host brings a line of text, and all get all the lines. Fewer come back if some rank does not turn
/// up in time, as when only part of a job runs under pmukit.
[[nodiscard]] std::vector<std::string> exchange_on_host(const Rank& rank, const std::string& line);

/// The connections that come to a listener, until there are `count` or patience runs out.
[[nodiscard]] std::vector<Descriptor> accept_ranks(const Descriptor& listener, std::size_t count);

}  // namespace pmukit
