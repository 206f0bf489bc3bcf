#include "pmukit/tools/profile/symbols/kernel_symbols.hpp"

#include <unistd.h>

#include "pmukit/pebs/build_id.hpp"

namespace pmukit {

// The file has no size to ask for. Room is set aside once and not cleared, so that megabytes are never moved.
KernelSymbols::KernelSymbols(const std::string& path)
    : text_(new char[max_text_file_bytes]),
      reader_(std::async(std::launch::async, &KernelSymbols::read_listing, this, path)) {}

void KernelSymbols::read_listing(const std::string& path) {
  constexpr std::size_t block_bytes = 256 << 10;
  const Descriptor file = open_regular_file(path);
  std::size_t filled = 0, announced = 0;
  for (bool ended = false; !ended;) {
    const std::size_t room = std::min(block_bytes, max_text_file_bytes - filled);
    const ssize_t got = TEMP_FAILURE_RETRY(read(file.get(), &text_[filled], room));
    ended = got <= 0;
    filled += ended ? 0 : got;
    if (!ended && filled - announced < block_bytes) continue;  // The kernel gives a page at a time.
    announced = filled;
    const std::lock_guard lock(mutex_);
    whole_bytes_ = ended ? filled : std::string_view(text_.get(), filled).rfind('\n') + 1;
    is_complete_ = ended;
    has_grown_.notify_all();
  }
}

std::string_view KernelSymbols::lines_from(std::size_t offset) const {
  std::unique_lock lock(mutex_);
  has_grown_.wait(lock, [&] { return is_complete_ || whole_bytes_ > offset; });
  return {text_.get() + offset, whole_bytes_ - offset};
}

std::uint64_t KernelSymbols::address_of(std::string_view name) const {
  std::string_view more;
  for (std::size_t offset = 0; !(more = lines_from(offset)).empty(); offset += more.size()) {
    if (const std::uint64_t address = kallsyms_address(more, name); address != 0) return address;
  }
  return 0;
}

SymbolTable& KernelSymbols::functions(std::uint64_t shift) {
  constexpr std::size_t ample_symbols = 1 << 19;
  const auto [entry, added] = tables_.try_emplace(shift);
  SymbolTable& table = entry->second;
  if (!added) return table;
  table.reserve(ample_symbols);
  std::string_view more;
  for (std::size_t offset = 0; !(more = lines_from(offset)).empty(); offset += more.size())
    add_kallsyms(table, more, shift);
  table.sort();
  return table;
}

std::string_view KernelSymbols::without_modules() const {
  reader_.wait();
  const std::string_view text = lines_from(0);
  return text.substr(0, text.rfind('\n', text.find('\t')) + 1);
}

}  // namespace pmukit
