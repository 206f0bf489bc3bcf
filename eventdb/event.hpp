#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/pass.hpp"

namespace pmukit {

inline constexpr std::string_view core_unit = "core";
inline constexpr std::string_view software_unit = "software";  ///< config is a PERF_COUNT_SW_* number.
inline constexpr std::string_view energy_unit = "rapl";

/// An event resolved for one type of core or one type of box, whatever its source and spelling.
struct Event {
  std::string name;             ///< As shown, with the modifiers that tell it from its neighbours.
  std::string unit{core_unit};  ///< Or the type of a box, such as "ha".
  Encoding encoding;
  std::vector<Encoding> alternatives;  ///< Others that count the same: the second offcore code and its register.
  std::uint32_t counters = 0;          ///< The general counters that it may use.
  std::optional<int> fixed;            ///< The fixed counter that it may use.
  std::optional<int> free_running;
  std::optional<int> box;  ///< One box of its type; nothing means all.
  bool user = true;
  bool kernel = true;
  bool taken_alone = false;  ///< No other general counter may be in use beside it.
  int precise = 0;           ///< perf's precise_ip, as typed; 4 for ":P", the highest that works.
  int group = 0;             ///< Events with the same non-zero number must share a pass.
  std::string core_pmu;      ///< "cpu_core" or "cpu_atom" if it was typed so; it then counts on no other.
  bool raw = false;          ///< Typed as bits, which mean different things on different types of core.
  std::string source;        ///< "raw", "user", "intel", "built-in" or "libpfm4".
  std::string description;
  std::string errata;
  std::string details;     ///< A longer description, if the source has one.
  std::string known_as;    ///< The name as its source spells it, without modifiers; empty for a raw code.
  std::string caution;     ///< Why the count may not be what was meant.
  std::string incomplete;  ///< What it lacks to be counted. Only Catalogue::inspect returns such an event.
  std::string value_unit;  ///< "J", "ns", "B"; empty for a plain count.

  /// A derived event is the sum of its terms, each times its sign, and has no encoding of its own.
  std::vector<Event> terms;
  int sign = 1;  ///< Any whole factor.

  bool weak_group = false;  ///< Its group is split if it does not fit into one pass.
  /// What perf's terms ask of sampling. Counting ignores them.
  std::uint64_t period = 0;
  std::uint64_t frequency = 0;
  std::vector<std::string> sampling_terms;  ///< The others, as typed: "call-graph=fp".
};

}  // namespace pmukit
