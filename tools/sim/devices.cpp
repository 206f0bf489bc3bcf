#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

std::vector<std::unique_ptr<Device>> make_devices(const Spec& /*spec*/, Files& /*files*/, std::uint64_t /*seed*/) {
  return {};
}

}  // namespace pmukit::sim
