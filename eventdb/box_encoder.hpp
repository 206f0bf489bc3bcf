#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/eventdb/listed_fields.hpp"

namespace pmukit {

/// `thresh=1`, or `edge` with no value.
struct Term {
  std::string name;  ///< In lower case.
  std::optional<std::string> value;
};

/// A field of an event, such as cmask, ldlat or a filter, with a value that was never text.
struct FieldValue {
  std::string field;
  std::uint64_t value = 0;
};

/// An uncore or energy event as its source gives it, before the layout of its box is known.
struct BoxEventSpec {
  std::string name;
  /// Intel's `Unit` ("QPI LL"), Linux's PMU with or without its index ("uncore_ha_0", "power"), libpfm4's
  /// ("hswep_unc_ha0"), likwid's counter without its number ("MBOX0"), or our own name for the type ("ha").
  std::string unit;
  /// The fields of its entry in Intel's list, by Intel's names, except the descriptions; or empty.
  ListedFields listed;
  /// libpfm4's encoding: the control register, then the filters; or empty.
  std::vector<std::uint64_t> words;
  /// The terms of `unit/../`, or the modifiers after a name (`:c1` is thresh=1, `:i1` inv=1, `:e1` edge=1).
  std::vector<Term> terms;
};

/// How the catalogue reaches the boxes, which are described a layer above it.
class BoxEncoder {
 public:
  virtual ~BoxEncoder() = default;
  /// Sets the unit, box, encoding, counters and value unit. Bad input if the box is unknown or not established, a term
  /// does not fit, or a filter needs a value.
  [[nodiscard]] virtual Event encode(const BoxEventSpec& spec) const = 0;
  /// Event::unit for any name of a box; empty if there is no such box.
  [[nodiscard]] virtual std::string type_name(const std::string& unit) const = 0;
  /// An event of a box with one field replaced, after the same checks.
  [[nodiscard]] virtual Event with_field(Event event, const FieldValue& change) const = 0;
};

}  // namespace pmukit
