#include "pmukit/tools/profile/symbols/symbol_table.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Cuts the first word off a line.
std::string_view next_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(std::min(line.size(), word.size() + 1));
  return word;
}

std::optional<std::uint64_t> next_hex(std::string_view& line) {
  const std::string_view word = next_word(line);
  return to_number(word.substr(word.starts_with("0x") ? 2 : 0), 16);
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string text(name);
  if (!name.starts_with("_Z")) return text;
  const std::size_t suffix = std::min(name.find('@'), name.size());  // A version, or "@plt".
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(text.substr(0, suffix).c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() + text.substr(suffix) : text;
}

// Among aliases we choose as perf does, so that rows have the names that users know.
void SymbolTable::sort() {
  const auto merit = [](const Symbol& symbol) {
    const std::size_t underscores = symbol.raw_name.find_first_not_of('_');
    return std::tuple(symbol.sized, symbol.strength, ~underscores, symbol.raw_name.size());
  };
  std::stable_sort(symbols_.begin(), symbols_.end(), [&](const Symbol& a, const Symbol& b) {
    return a.address != b.address ? a.address < b.address : merit(b) < merit(a);
  });
  std::vector<Symbol> kept;
  for (const Symbol& symbol : symbols_) {
    if (!kept.empty()) {
      Symbol& last = kept.back();
      const std::uint64_t distance = symbol.address - last.address;
      const bool only_a_label = last.sized && !symbol.sized && distance < last.size;
      if (distance == 0 || only_a_label) continue;
      if (!last.sized) last.size = std::min(last.size, distance);
    }
    kept.push_back(symbol);
  }
  symbols_ = std::move(kept);
}

const Symbol* SymbolTable::find(std::uint64_t address) const {
  constexpr int deepest_nesting = 4;
  auto after = std::partition_point(symbols_.begin(), symbols_.end(),
                                    [&](const Symbol& symbol) { return symbol.address <= address; });
  for (int depth = 0; depth < deepest_nesting && after != symbols_.begin(); ++depth) {
    --after;
    if (address - after->address < after->size) return &*after;
  }
  return nullptr;
}

SymbolTable read_kallsyms(std::string text) {
  constexpr std::uint64_t largest_function = 1 << 20;
  SymbolTable table;
  for (std::string_view line : lines(table.keep(std::move(text)))) {
    const std::uint64_t address = next_hex(line).value_or(0);
    const std::string_view type = next_word(line);
    if (address == 0 || type.find_first_of("TtWw") != 0) continue;
    const std::uint8_t strength = type == "T" ? 2 : type == "t" ? 1 : 0;
    table.add({address, largest_function, next_word(line), strength, false});
  }
  table.sort();
  return table;
}

SymbolTable read_jit_map(std::string text) {
  SymbolTable table;
  for (std::string_view line : lines(table.keep(std::move(text)))) {
    const auto address = next_hex(line);
    const auto size = next_hex(line);
    if (address && size) table.add({*address, *size, line});
  }
  table.sort();
  return table;
}

}  // namespace pmukit
