#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

struct Symbol {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::string_view raw_name;
  std::uint8_t strength = 0;  ///< Weak, local, global: decides among names for one address.
  bool sized = true;          ///< If not, `size` is only a bound, and it ends at the next symbol.
};

/// A C++ name as its source spells it; any other as it is.
[[nodiscard]] std::string demangle(std::string_view name);

class SymbolTable {
 public:
  /// Holds text that the names of symbols point into.
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }
  void add(const Symbol& symbol) { symbols_.push_back(symbol); }
  /// Between the last add() and the first find().
  void sort();

  [[nodiscard]] const Symbol* find(std::uint64_t address) const;
  [[nodiscard]] bool empty() const { return symbols_.empty(); }

 private:
  std::vector<Symbol> symbols_;
  std::deque<std::string> kept_;
};

/// The functions in the text of /proc/kallsyms; none if it hides their addresses.
[[nodiscard]] SymbolTable read_kallsyms(std::string text);
/// The functions in a JIT compiler's /tmp/perf-PID.map.
[[nodiscard]] SymbolTable read_jit_map(std::string text);

}  // namespace pmukit
