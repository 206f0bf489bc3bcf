#pragma once

#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/profile/reduction.hpp"

namespace pmukit {

/// The samples of one event at one instruction.
struct InstructionSamples {
  Totals totals;
  Distribution latencies;
  std::map<MemoryLevel, std::uint64_t> sources;  ///< Samples by where their data came from.
};

/// A function's instructions, with their source lines and samples.
struct Listing {
  struct Line {
    std::uint64_t address = 0;
    std::string instruction;  ///< Empty if the code is not at hand.
    std::string field;        ///< The member that it reads or writes, if it has samples of accesses.
    std::string file;
    int line = 0;
    std::string source;                       ///< The text of that line.
    std::vector<InstructionSamples> samples;  ///< For each event; none if it has no samples at all.
  };

  Label function;
  std::vector<Totals> totals;  ///< For each event.
  std::vector<Line> lines;
};

/// The listings of some functions. Two builds of a function have one each.
struct Listings {
  std::vector<ReducedEvent> events;  ///< Those with samples, and their totals over all functions.
  std::vector<Listing> functions;
  std::vector<std::string> notes;
};

/// The reduction that listings are made from.
[[nodiscard]] ReportOptions by_instruction(const Profiles& profiles, const SampleChoice& choice);
/// For these values of the key "function".
[[nodiscard]] Listings list_functions(const Reduction& instructions, std::span<const std::uint64_t> functions);

}  // namespace pmukit
