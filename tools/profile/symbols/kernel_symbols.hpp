#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>

#include "pmukit/tools/profile/symbols/symbol_table.hpp"

namespace pmukit {

/// One listing of a kernel's symbols, as /proc/kallsyms gives it. The kernel takes 50 ms to write one, so it is read by
/// a thread of its own from construction on.
class KernelSymbols {
 public:
  explicit KernelSymbols(const std::string& path);

  /// 0 if it is missing, or the kernel hides its addresses.
  [[nodiscard]] std::uint64_t address_of(std::string_view name) const { return kallsyms_address(text(), name); }
  /// The functions where they lie if the kernel is moved by `shift`, as it is after each boot.
  [[nodiscard]] SymbolTable& functions(std::uint64_t shift);
  /// The lines before those of modules, which hold for every boot.
  [[nodiscard]] std::string_view without_modules() const;

 private:
  [[nodiscard]] std::string_view text() const { return text_.get(); }

  std::shared_future<std::string> text_;
  std::map<std::uint64_t, SymbolTable> tables_;
};

}  // namespace pmukit
