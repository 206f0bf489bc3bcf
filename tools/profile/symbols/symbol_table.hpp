#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

struct Symbol {
  /// In the order in which they are preferred among the names of one address.
  enum class Binding : std::uint8_t { weak, local, global };

  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::string_view raw_name;
  Binding binding = Binding::weak;
  bool sized = true;      ///< If not, `size` is only a bound, and it ends at the next symbol.
  const char* unit = "";  ///< For a local one, the source file that was compiled, without its folder.
};

/// A name of C++ or Rust as its source spells it; any other as it is.
[[nodiscard]] std::string demangle(std::string_view name);

class SymbolTable {
 public:
  /// Holds text that the names of symbols point into.
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }
  void reserve(std::size_t symbols) { symbols_.reserve(symbols); }
  void add(const Symbol& symbol) { symbols_.push_back(symbol); }
  /// Between the last add() and the first question.
  void sort();

  [[nodiscard]] const Symbol* find(std::uint64_t address) const;
  /// Those that start after `first`, and no later than `last`.
  [[nodiscard]] std::span<const Symbol> starting_within(std::uint64_t first, std::uint64_t last) const;
  /// All that have the name of `symbol`, by address.
  [[nodiscard]] std::vector<const Symbol*> named_like(const Symbol& symbol);
  [[nodiscard]] bool empty() const { return symbols_.empty(); }

 private:
  [[nodiscard]] std::vector<Symbol>::const_iterator first_after(std::uint64_t address) const;

  std::vector<Symbol> symbols_;
  std::deque<std::string> kept_;
  // Chains of the symbols whose names hash alike. Entries are one past an index, so that 0 ends a chain.
  std::vector<std::uint32_t> first_of_hash_, next_of_hash_;
};

/// The address of a symbol in the text of /proc/kallsyms; 0 if it is missing or hidden.
[[nodiscard]] std::uint64_t kallsyms_address(std::string_view text, std::string_view name);
/// Adds the functions in such a text, which must outlive the table, with `shift` added to their addresses.
void add_kallsyms(SymbolTable& table, std::string_view text, std::uint64_t shift);
/// The functions in a JIT compiler's /tmp/perf-PID.map.
[[nodiscard]] SymbolTable read_jit_map(std::string text);

}  // namespace pmukit
