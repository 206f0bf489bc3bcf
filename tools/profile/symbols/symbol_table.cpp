#include "pmukit/tools/profile/symbols/symbol_table.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <tuple>
#include <utility>

#include "pmukit/msr/support/text.hpp"

// libiberty's own header declares functions of the C library anew, in ways that C++ refuses.
extern "C" char* rust_demangle(const char* mangled, int options);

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
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return std::string(name);
  const std::size_t suffix = std::min(name.find('@'), name.size());  // A version, or "@plt".
  const std::string mangled(name.substr(0, suffix));
  // Rust's older names are also valid C++, so Rust is asked first.
  std::unique_ptr<char, void (*)(void*)> plain(rust_demangle(mangled.c_str(), 0), std::free);
  if (!plain) plain.reset(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr));
  return plain ? plain.get() + std::string(name.substr(suffix)) : std::string(name);
}

// Among aliases we choose as perf does, so that rows have the names that users know.
void SymbolTable::sort() {
  const auto merit = [](const Symbol& symbol) {
    const std::size_t underscores = symbol.raw_name.find_first_not_of('_');
    return std::tuple(symbol.sized, symbol.binding, ~underscores, symbol.raw_name.size());
  };
  const auto lower = [](const Symbol& a, const Symbol& b) { return a.address < b.address; };
  // The kernel's are in order, but for those of its modules at the end.
  const auto unsorted = std::is_sorted_until(symbols_.begin(), symbols_.end(), lower);
  std::stable_sort(unsorted, symbols_.end(), lower);
  std::inplace_merge(symbols_.begin(), unsorted, symbols_.end(), lower);
  std::size_t kept = 0;
  for (auto next = symbols_.begin(); next != symbols_.end();) {
    Symbol best = *next;
    for (++next; next != symbols_.end() && next->address == best.address; ++next) {
      if (merit(best) < merit(*next)) best = *next;
    }
    if (kept > 0) {
      Symbol& last = symbols_[kept - 1];
      const std::uint64_t distance = best.address - last.address;
      const bool only_a_label = last.sized && !best.sized && distance < last.size;
      if (only_a_label) continue;
      if (!last.sized) last.size = std::min(last.size, distance);
    }
    symbols_[kept++] = best;
  }
  symbols_.resize(kept);
}

std::vector<Symbol>::const_iterator SymbolTable::first_after(std::uint64_t address) const {
  return std::partition_point(symbols_.begin(), symbols_.end(),
                              [&](const Symbol& symbol) { return symbol.address <= address; });
}

const Symbol* SymbolTable::find(std::uint64_t address) const {
  constexpr int deepest_nesting = 4;
  auto after = first_after(address);
  for (int depth = 0; depth < deepest_nesting && after != symbols_.begin(); ++depth) {
    --after;
    if (address - after->address < after->size) return &*after;
  }
  return nullptr;
}

std::span<const Symbol> SymbolTable::starting_within(std::uint64_t first, std::uint64_t last) const {
  return {first_after(first), first_after(std::max(first, last))};
}

std::vector<const Symbol*> SymbolTable::named_like(const Symbol& symbol) {
  const auto chain_of = [&](const Symbol& one) -> std::uint32_t& {
    return first_of_hash_[std::hash<std::string_view>()(one.raw_name) & (first_of_hash_.size() - 1)];
  };
  if (first_of_hash_.empty()) {
    first_of_hash_.resize(std::bit_ceil(symbols_.size()));
    next_of_hash_.resize(symbols_.size());
    for (std::size_t i = symbols_.size(); i-- > 0;) next_of_hash_[i] = std::exchange(chain_of(symbols_[i]), i + 1);
  }
  std::vector<const Symbol*> found;
  for (std::uint32_t after = chain_of(symbol); after != 0; after = next_of_hash_[after - 1]) {
    if (symbols_[after - 1].raw_name == symbol.raw_name) found.push_back(&symbols_[after - 1]);
  }
  return found;
}

std::uint64_t kallsyms_address(std::string_view text, std::string_view name) {
  const std::size_t at = text.find(" " + std::string(name) + "\n");
  if (at == std::string_view::npos) return 0;
  std::string_view line = text.substr(text.rfind('\n', at) + 1);
  return next_hex(line).value_or(0);
}

// There are over 100,000 lines "ADDRESS TYPE NAME", with a tab and "[MODULE]" after some.
void add_kallsyms(SymbolTable& table, std::string_view text, std::uint64_t shift) {
  constexpr std::uint64_t largest_function = 1 << 20;
  constexpr std::size_t type_bytes = 3;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    std::uint64_t address = 0;
    line.remove_prefix(std::from_chars(line.data(), line.data() + line.size(), address, 16).ptr - line.data());
    const char type = line.size() > type_bytes ? line[1] : ' ';
    if (address == 0 || (type != 'T' && type != 't' && type != 'W' && type != 'w')) continue;
    line.remove_prefix(type_bytes);
    table.add({.address = address + shift,
               .size = largest_function,
               .raw_name = line.substr(0, line.find('\t')),
               .binding = type == 'T'   ? Symbol::Binding::global
                          : type == 't' ? Symbol::Binding::local
                                        : Symbol::Binding::weak,
               .sized = false});
  }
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
