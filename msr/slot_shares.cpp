#include "pmukit/msr/slot_shares.hpp"

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {

std::optional<int> slot_share_of(std::uint64_t config) {
  constexpr std::uint64_t first_umask = 0x80;
  constexpr std::uint64_t bytes = 8;
  const std::uint64_t umask = evtsel::umask.get(config);
  if (evtsel::event.get(config) != 0 || umask < first_umask || umask >= first_umask + bytes) return std::nullopt;
  return static_cast<int>(umask - first_umask);
}

bool has_slot_shares(Bus&, const CorePmu&, CpuId, const std::string&) { return false; }

}  // namespace pmukit
