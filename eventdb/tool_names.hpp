#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/toml.hpp"

namespace pmukit {

/// What another tool's name may stand for.
struct Translation {
  enum class Kind : std::uint8_t { known, undocumented, refused };

  Kind kind = Kind::known;
  std::string text;  ///< An event in any spelling, which this CPU may lack; or why the name is refused.
};

/// The names of another tool that are not Intel's, as rules in data/spellings/TOOL.toml. Each `[[on]]` that applies to
/// the CPU has tables from patterns to events. In a pattern `*` is any text and `#` a number, and the event may use
/// what they matched.
class ToolNames {
 public:
  ToolNames(std::string_view tool, const Lineage& core);

  /// In the order of the file.
  [[nodiscard]] std::vector<Translation> translate(std::string_view name) const;
  /// Our name for a box of the tool's, with its index: "iio3" for "TCBOX3".
  [[nodiscard]] std::string box(std::string_view name) const;

 private:
  Toml file_;
  std::vector<std::size_t> sections_;  ///< Those that apply.
};

}  // namespace pmukit
