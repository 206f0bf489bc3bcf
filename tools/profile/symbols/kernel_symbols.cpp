#include "pmukit/tools/profile/symbols/kernel_symbols.hpp"

#include <unistd.h>

#include <array>

#include "pmukit/pebs/build_id.hpp"

namespace pmukit {
namespace {

/// The file has no size to ask for. Room is set aside once, so that megabytes are neither cleared nor moved.
std::string read_listing(const std::string& path) {
  constexpr std::size_t ample_bytes = 32 << 20;
  const Descriptor file = open_regular_file(path);
  std::string text;
  text.reserve(ample_bytes);
  std::array<char, 64 << 10> block;
  for (ssize_t got = 0; text.size() < max_text_file_bytes &&
                        (got = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) > 0;) {
    text.append(block.data(), got);
  }
  return text;
}

}  // namespace

KernelSymbols::KernelSymbols(const std::string& path) : text_(std::async(std::launch::async, read_listing, path)) {}

SymbolTable& KernelSymbols::functions(std::uint64_t shift) {
  const auto [entry, added] = tables_.try_emplace(shift);
  if (added) entry->second = read_kallsyms(text(), shift);
  return entry->second;
}

std::string_view KernelSymbols::without_modules() const {
  return text().substr(0, text().rfind('\n', text().find('\t')) + 1);
}

}  // namespace pmukit
