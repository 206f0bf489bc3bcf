#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "pmukit/tools/profile/symbols/symbol_table.hpp"

namespace pmukit {

/// One listing of a kernel's symbols, as /proc/kallsyms gives it. The kernel takes 35 ms or more to write one, so a
/// thread of its own reads it from construction on, and its lines are used as they come.
class KernelSymbols {
 public:
  explicit KernelSymbols(const std::string& path);

  /// 0 if it is missing, or the kernel hides its addresses.
  [[nodiscard]] std::uint64_t address_of(std::string_view name) const;
  /// The functions where they lie if the kernel is moved by `shift`, as it is after each boot.
  [[nodiscard]] SymbolTable& functions(std::uint64_t shift);
  /// The lines before those of modules, which hold for every boot.
  [[nodiscard]] std::string_view without_modules() const;

 private:
  void read_listing(const std::string& path);
  /// The whole lines from this offset on, once there are any. Empty at the end of the listing.
  [[nodiscard]] std::string_view lines_from(std::size_t offset) const;

  std::unique_ptr<char[]> text_;
  mutable std::mutex mutex_;
  mutable std::condition_variable has_grown_;
  std::size_t whole_bytes_ = 0;
  bool is_complete_ = false;
  std::map<std::uint64_t, SymbolTable> tables_;
  std::future<void> reader_;  // Last, so that it ends before what it uses.
};

}  // namespace pmukit
