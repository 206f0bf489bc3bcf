#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "pmukit/tools/measure/engine/thread_counters.hpp"

/// What a marked program and `stat --regions` share. Each thread connects to the socket that the variable names and
/// sends "VERSION THREAD-ID". It gets back one of the two modes, with the descriptor of its table and then those of its
/// events. The table is shared memory, so what a thread has counted outlives a crash.
namespace pmukit::regions {

inline constexpr const char* socket_variable = "PMUKIT_REGIONS";
inline constexpr std::string_view version = "1";
inline constexpr std::string_view per_thread = "thread";
/// The thread has no events. It sends a Mark at each begin and end, and waits until pmukit has read the counters.
inline constexpr std::string_view per_cpu = "cpus";

inline constexpr std::size_t max_nodes = 4096;
inline constexpr std::size_t max_name_bytes = 127;
inline constexpr std::uint32_t max_depth = 64;

struct Mark {
  std::uint32_t node;
  std::uint32_t begins;
};

/// One name below one parent. Node 0 is the outside of all regions.
struct Node {
  std::array<char, max_name_bytes + 1> name;
  std::uint32_t parent;  ///< Always an earlier node.
  std::uint32_t depth;
  std::uint64_t open;  ///< More than 1 in a recursion, which counts as one call.
  std::uint64_t calls;
  Nanoseconds began;
  Nanoseconds time;
  ThreadCounts at_begin;
  ThreadCounts sums;
};

struct Table {
  std::uint32_t last_node;
  std::uint32_t lost;             ///< As ThreadCounters::lost().
  std::array<char, 400> mistake;  ///< Why the thread has stopped counting.
  std::array<Node, max_nodes> nodes;
  std::uint32_t not_by_rdpmc;  ///< From pmukit, for ThreadCounters.
};

}  // namespace pmukit::regions
