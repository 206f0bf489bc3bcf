#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string_view>

namespace pmukit {

/// How samples get their callers.
struct CallGraph {
  enum class Method { none, frame_pointers, dwarf, branch_records };

  Method method = Method::none;
  std::uint32_t stack_bytes = 8192;  ///< What `dwarf` copies with each sample.

  /// "fp", "dwarf", "dwarf,32K" or "lbr"; "" and "no" for none.
  [[nodiscard]] static CallGraph parse(std::string_view text);
  /// Asks for it in a sampling event's attributes.
  void apply(perf_event_attr& attr) const;
};

}  // namespace pmukit
