#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/uncore/box.hpp"
#include "pmukit/uncore/discovery.hpp"

namespace pmukit {

/// A CPU of `cpus` through which to reach a socket's MSRs: if it can be, on a core that has none of `keep_off`.
[[nodiscard]] CpuId quiet_cpu(const Topology& topology, const std::vector<CpuId>& cpus,
                              const std::vector<CpuId>& keep_off);

/// Finds the boxes that a machine has. It only reads, and only what the types asked for need.
class BoxFinder {
 public:
  BoxFinder(Bus& bus, const Topology& topology, const Uncore& uncore, std::vector<CpuId> keep_off = {});

  /// By ascending index. Those that could be there and are not have `present` false.
  [[nodiscard]] std::vector<Box> find(const BoxType& type, int package);
  /// The boxes of all types and sockets. A type that only an unreadable discovery table knows is left out, with a note.
  [[nodiscard]] std::vector<Box> find_all();
  /// How many boxes of this type the size of the cache stands for, which anyone may read; 0 if it does not tell.
  [[nodiscard]] int boxes_by_cache_size(const BoxType& type, int package) const;
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  [[nodiscard]] PciMap& pci();
  [[nodiscard]] const Discovery& discovery();
  [[nodiscard]] bool has_table(int package);
  [[nodiscard]] CpuId cpu_of(int package);
  [[nodiscard]] Register through_cpu(Register reg, int package);

  [[nodiscard]] std::optional<int> apply(const CountRule& rule, int package);
  [[nodiscard]] int cache_slices(int package, std::uint64_t sets_per_slice) const;
  [[nodiscard]] std::optional<int> count(const BoxType& type, int package, bool in_table);
  [[nodiscard]] std::optional<std::uint64_t> window_address(const MmioWindow& window, int number, int package);
  [[nodiscard]] Box described_box(const BoxType& type, int index, int package);
  [[nodiscard]] Box discovered_box(const BoxType& type, const DiscoveredUnit& unit);
  [[nodiscard]] std::map<int, Box> discovered_boxes(const BoxType& type, int package);
  [[nodiscard]] std::map<int, Box> candidates(const BoxType& type, int package);
  [[nodiscard]] std::vector<Register> described_globals(const BoxType& type, int package);

  Bus& bus_;
  const Topology& topology_;
  const Uncore& uncore_;
  std::vector<CpuId> keep_off_;
  std::map<int, CpuId> cpus_;
  std::optional<PciMap> pci_;
  std::optional<Discovery> discovery_;
  std::vector<std::string> notes_;
};

}  // namespace pmukit
