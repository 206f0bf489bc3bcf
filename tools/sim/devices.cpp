#include "pmukit/tools/sim/device.hpp"
#include "pmukit/tools/sim/uncore/uncore_devices.hpp"

namespace pmukit::sim {

std::vector<std::unique_ptr<Device>> make_devices(const Spec& spec, Files& files, std::uint64_t seed) {
  return make_uncore_devices(spec, files, seed);
}

}  // namespace pmukit::sim
