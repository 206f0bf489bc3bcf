#include <fmt/core.h>

#include "pmukit/tools/sim/device.hpp"
#include "pmukit/tools/sim/uncore/uncore_devices.hpp"

namespace pmukit::sim {
namespace {

/// Registers on each socket's uncore bus that do nothing but keep their value.
class PlainPci final : public Device {
 public:
  PlainPci(const Spec& spec, Files& files) {
    for (int socket = 0; socket < spec.sockets; ++socket) {
      for (const Toml& entry : spec.file.items("plain_pci")) {
        const auto parts = entry.items();
        const auto function =
            static_cast<PciAddress>(socket / 2 << 16 | (0x7f + socket % 2 * 0x80) << 8 | parts[1].number());
        files[fmt::format("/sys/bus/pci/devices/{}/vendor", pci_name(function))] = "0x8086";
        files[fmt::format("/sys/bus/pci/devices/{}/device", pci_name(function))] =
            fmt::format("{:#x}", parts[0].number());
        values_[pci_config(function, parts[2].number())] = 0;
      }
    }
  }

  std::optional<int> access(Access& access) override {
    const auto found = values_.find(access.reg);
    if (found == values_.end()) return std::nullopt;
    if (access.write) found->second = access.value;
    access.value = found->second;
    return 0;
  }
  void observe(const Activity& /*activity*/) override {}
  void elapse(Nanoseconds /*time*/) override {}
  [[nodiscard]] bool unmodelled(const Register& /*counter*/) const override { return false; }
  std::optional<PerfSource> perf_source(const perf_event_attr& /*attr*/, CpuId /*cpu*/) override {
    return std::nullopt;
  }

 private:
  std::map<Register, std::uint64_t> values_;
};

}  // namespace

std::vector<std::unique_ptr<Device>> make_devices(const Spec& spec, Files& files, std::uint64_t seed) {
  std::vector<std::unique_ptr<Device>> devices = make_uncore_devices(spec, files, seed);
  if (!spec.file.items("plain_pci").empty()) devices.insert(devices.begin(), std::make_unique<PlainPci>(spec, files));
  return devices;
}

}  // namespace pmukit::sim
