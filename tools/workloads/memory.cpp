#include "pmukit/tools/workloads/memory.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <fstream>
#include <vector>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr int madvise_collapse = 25;  // MADV_COLLAPSE, of Linux 6.1, which older headers lack.

std::uint64_t whole_pages(std::uint64_t bytes, std::uint64_t page_bytes) {
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

/// A container may forbid the call. It is the check of the pages afterwards that decides.
void set_node_policy(char* begin, std::uint64_t bytes, int mode, int node, unsigned flags) {
  constexpr int word_bits = 64;
  std::vector<std::uint64_t> mask(node / word_bits + 1);
  mask.back() = std::uint64_t{1} << node % word_bits;
  // The kernel reads one bit fewer than it is told.
  syscall(SYS_mbind, begin, bytes, mode, mask.data(), mask.size() * word_bits + 1, flags);
}

/// Reads a file of /proc/self as far as the line about the mapping at `begin`, which it returns. The
/// kernel walks the pages of each mapping as it is read, and the newest come first, so this does not get slower.
std::string seek_mapping(std::ifstream& file, const char* begin, char separator) {
  const std::string start = fmt::format("{:08x}{}", reinterpret_cast<std::uintptr_t>(begin), separator);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return line;
  }
  return "";
}

std::optional<int> node_of_mapping(const char* begin) {
  std::ifstream file("/proc/self/numa_maps");
  if (!file) return 0;  // A kernel without NUMA has one node.
  const std::string line = seek_mapping(file, begin, ' ');
  std::vector<int> nodes;
  for (const std::string_view word : words(line)) {
    if (const auto node = number_after("N", word.substr(0, word.find('=')))) nodes.push_back(*node);
  }
  return nodes.size() == 1 ? std::optional(nodes[0]) : std::nullopt;
}

std::optional<std::uint64_t> page_bytes_of_mapping(const char* begin, std::uint64_t bytes) {
  std::ifstream file("/proc/self/smaps");
  seek_mapping(file, begin, '-');
  std::optional<std::uint64_t> page_bytes;
  for (std::string line; std::getline(file, line) && !line.starts_with("VmFlags:");) {
    const auto field = words(line);
    const std::uint64_t value = field.size() > 1 ? to_number(field[1], 10).value_or(0) << 10 : 0;
    if (line.starts_with("KernelPageSize:")) page_bytes = value;
    if (line.starts_with("AnonHugePages:") && value != 0)
      page_bytes = value == bytes ? std::optional<std::uint64_t>(huge_page_bytes) : std::nullopt;
  }
  return page_bytes;
}

}  // namespace

MemoryPlace MemoryPlace::shared_with(const MemoryPlace& other) const {
  return {node == other.node ? node : std::nullopt, page_bytes == other.page_bytes ? page_bytes : std::nullopt};
}

PlacedMemory::PlacedMemory(std::uint64_t bytes, const MemoryPlace& wanted, Pages preferred) {
  if (wanted.page_bytes > small_page_bytes) {
    get_large_pages(bytes, wanted);
  } else {
    map_ordinary(bytes, wanted.page_bytes ? Pages::small : preferred);
    touch(wanted.node);
  }
  if (wanted.node && node_of_mapping(begin()) != wanted.node) {
    refuse(
        "the workload's {} bytes did not all come from node {}.\nThat node has too little memory free in pages of this "
        "size, or our cpuset or container does not allow it.",
        bytes, *wanted.node);
  }
}

MemoryPlace PlacedMemory::place() const {
  return {node_of_mapping(begin()), page_bytes_of_mapping(begin(), mapped_bytes_)};
}

// Inaccessible pages on both sides keep the kernel from merging it with a neighbour, so that /proc shows it alone.
void PlacedMemory::map_ordinary(std::uint64_t bytes, Pages pages) {
  mapped_bytes_ = whole_pages(bytes, pages == Pages::huge ? huge_page_bytes : small_page_bytes);
  const std::shared_ptr<char> room = map_memory(mapped_bytes_ + 2 * huge_page_bytes, PROT_NONE);
  const auto address = reinterpret_cast<std::uintptr_t>(room.get());
  if (room) mapping_ = {room, room.get() + (whole_pages(address + 1, huge_page_bytes) - address)};
  if (!room || mprotect(begin(), mapped_bytes_, PROT_READ | PROT_WRITE) != 0)
    refuse("cannot get {} bytes for the workload: {}", bytes, error_text(errno));
  if (pages != Pages::any) madvise(begin(), mapped_bytes_, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool PlacedMemory::map_from_pool(std::uint64_t bytes, std::uint64_t page_bytes) {
  mapped_bytes_ = whole_pages(bytes, page_bytes);
  mapping_ = map_memory(mapped_bytes_, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | std::countr_zero(page_bytes) << MAP_HUGE_SHIFT);
  return mapping_ != nullptr;
}

// Touching memory that is bound to a full node would wake the OOM killer. So the node is first only preferred, and
// what strayed is then moved, for which the kernel drops cached files or gives up.
void PlacedMemory::touch(std::optional<int> node) {
  if (node) set_node_policy(begin(), mapped_bytes_, MPOL_PREFERRED, *node, 0);
  for (std::uint64_t offset = 0; offset < mapped_bytes_; offset += small_page_bytes) begin()[offset] = 0;
  if (node) set_node_policy(begin(), mapped_bytes_, MPOL_BIND, *node, MPOL_MF_MOVE);
}

// Transparent huge pages come first, since they need no pool that root has filled.
void PlacedMemory::get_large_pages(std::uint64_t bytes, const MemoryPlace& wanted) {
  const std::uint64_t page_bytes = wanted.page_bytes.value_or(huge_page_bytes);
  if (page_bytes == huge_page_bytes) {
    map_ordinary(bytes, Pages::huge);
    touch(wanted.node);
    madvise(begin(), mapped_bytes_, madvise_collapse);
    if (page_bytes_of_mapping(begin(), mapped_bytes_) == page_bytes) return;
  }
  if (!map_from_pool(bytes, page_bytes)) {
    refuse(
        "the kernel has no pages of {1} for the workload, which needs {0}.\nAs root, write that number to "
        "/sys/kernel/mm/hugepages/hugepages-{2}kB/nr_hugepages.",
        mapped_bytes_ / page_bytes, page_bytes == huge_page_bytes ? "2M" : "1G", page_bytes >> 10);
  }
  touch(wanted.node);
}

}  // namespace pmukit
