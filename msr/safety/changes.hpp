#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/machine.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

struct SavedRegister {
  Control control;
  std::uint64_t old = 0;
  std::set<std::uint64_t> written;  ///< Every value that we may have left in it. Any other is someone else's.
};

struct SavedSetting {
  Setting setting;
  std::string old;
};

/// What one run holds and has changed, in the order of first use: the content of its journal.
struct Changes {
  std::string boot_id;
  int pid = 0;
  MsrDriver driver = MsrDriver::msr;
  std::set<std::string> claims;  ///< Control::key() of its registers, and the paths of settings that it does not share.
  std::vector<SavedSetting> settings;
  std::vector<SavedRegister> registers;

  [[nodiscard]] bool empty() const { return settings.empty() && registers.empty(); }
};

/// A journal is these lines, appended one after another. A later register line with the same index replaces the
/// description, and keeps the values.
namespace journal_line {
[[nodiscard]] std::string header(const Changes& changes);
[[nodiscard]] std::string claim(const std::string& key);
[[nodiscard]] std::string setting(const SavedSetting& saved);
[[nodiscard]] std::string saved_register(std::size_t index, const SavedRegister& saved);
[[nodiscard]] std::string value(std::size_t index, std::uint64_t value);
}  // namespace journal_line

[[nodiscard]] std::string format_journal(const Changes& changes);
/// Reads up to the first torn or damaged line. What follows it was never acted on, since a line is written before the
/// change that it announces. Nothing if the header is not whole.
[[nodiscard]] std::optional<Changes> parse_journal(std::string_view text);

}  // namespace pmukit
