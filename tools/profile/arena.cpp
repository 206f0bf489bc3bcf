#include "pmukit/tools/profile/arena.hpp"

#include <sys/mman.h>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  const std::size_t mapped = bytes + huge_page;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) refuse("there is no memory for {} more bytes. Choose fewer keys or samples", bytes);
  void* start = base;
  std::size_t room = mapped;
  std::align(huge_page, bytes, start, room);
  madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // Only advice, so it may fail.
  return {start, [base, mapped](void* /*start*/) { munmap(base, mapped); }};
}

}  // namespace pmukit
