#pragma once

#include <map>
#include <memory_resource>
#include <string>
#include <unordered_map>

#include "pmukit/pebs/perf_data/allocations.hpp"
#include "pmukit/tools/record/hooks/allocation_ring.hpp"

namespace pmukit {

/// The objects of the recorded processes, as their events and samples come in the order of time. An object goes into
/// the log at its end, and only if a sample hit it; so the log grows with the samples, not with the allocations.
class LiveObjects {
 public:
  /// As many as fit into a section of a profile.
  static constexpr std::size_t most_logged = 5'000'000;

  void apply(const AllocationEvent& event);
  void hit(std::uint32_t pid, std::uint64_t address);
  [[nodiscard]] std::vector<std::uint32_t> processes() const;
  [[nodiscard]] AllocationLog finish() &&;

 private:
  struct Object {
    std::uint64_t end, born;
    std::uint32_t site;
    bool sampled = false;
  };
  using Objects = std::pmr::map<std::uint64_t, Object>;
  struct Process {
    Objects objects;
    std::unordered_map<std::string, std::uint32_t> sites;  ///< By the bytes of their return addresses.
  };

  [[nodiscard]] Process& process(std::uint32_t pid);
  void end_process(std::uint32_t pid, std::uint64_t moment);
  void make(const AllocationEvent& event);
  Objects::iterator end_range(std::uint32_t pid, std::uint64_t first, std::uint64_t end, std::uint64_t moment);
  void log(std::uint32_t pid, const Objects::value_type& object, std::uint64_t ended);

  std::pmr::unsynchronized_pool_resource memory_;
  std::unordered_map<std::uint32_t, Process> processes_;
  std::string site_key_;
  AllocationLog log_;
};

}  // namespace pmukit
