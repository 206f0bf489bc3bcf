#include <fmt/core.h>
#include <linux/perf_event.h>

#include <cerrno>
#include <cmath>

#include "pmukit/tools/sim/uncore/uncore_devices.hpp"

namespace pmukit::sim {
namespace {

constexpr std::uint32_t power_pmu_type = 19;
constexpr std::uint32_t power_unit_msr = 0x606;
constexpr std::uint64_t power_units = 0xa0e03;
constexpr int perf_energy_exponent = 32;

struct DomainModel {
  std::string_view name;
  std::uint64_t perf_config;
  std::uint32_t msr;
  double idle_watts, joules_per_cycle, joules_per_line;
};

constexpr DomainModel domain_models[] = {
    {"energy-cores", 1, 0x639, 5, 2e-9, 0},     {"energy-pkg", 2, 0x611, 30, 2e-9, 0},
    {"energy-ram", 3, 0x619, 4, 0, 1e-8},       {"energy-gpu", 4, 0x641, 0.5, 0, 0},
    {"energy-psys", 5, 0x64d, 120, 2e-9, 1e-8},
};

class EnergyDevice final : public Device {
 public:
  EnergyDevice(const Spec& spec, const Toml& domains, Files& files) : spec_(spec), work_(spec.sockets) {
    const std::string folder = add_socket_pmu(spec, files, "power", power_pmu_type);
    for (const DomainModel& model : domain_models) {
      const Toml* unit = domains.find(model.name);
      if (unit == nullptr) continue;
      domains_.push_back({&model, unit->is_text() ? std::nullopt : std::optional(static_cast<int>(unit->number()))});
      if (unit->is_text()) continue;
      files[fmt::format("{}/events/{}", folder, model.name)] = fmt::format("event={:#04x}", model.perf_config);
      files[fmt::format("{}/events/{}.scale", folder, model.name)] = "2.3283064365386962890625e-10";
    }
  }

  std::optional<int> access(Access& access) override {
    if (access.reg.space != Space::msr) return std::nullopt;
    std::optional<std::uint64_t> value;
    if (access.reg.address == power_unit_msr) value = power_units;
    for (const auto& [model, exponent] : domains_) {
      if (access.reg.address != model->msr) continue;
      // It starts a little before its wrap.
      const double joules = used(*model, spec_.cpus.at(access.reg.device).package);
      value = exponent ? static_cast<std::uint32_t>(std::llround(std::ldexp(joules, *exponent)) - 1000) : 0;
    }
    if (!value) return std::nullopt;
    if (!access.write) access.value = *value;
    return access.write ? EIO : 0;
  }

  void observe(const Activity& activity) override {
    const int own = activity.cpu->package;
    work_[own].cycles += activity[Signal::cycles];
    work_[(own + activity.model->loop.sockets_away) % spec_.sockets].lines +=
        activity[Signal::dram_reads] + activity[Signal::dram_writes];
  }

  void elapse(Nanoseconds time) override { now_ += time; }
  [[nodiscard]] bool unmodelled(const Register& /*counter*/) const override { return false; }

  std::optional<PerfSource> perf_source(const perf_event_attr& attr, CpuId cpu) override {
    if (attr.type != power_pmu_type) return std::nullopt;
    for (const Domain& domain : domains_) {
      if (domain.model->perf_config != attr.config || !domain.exponent) continue;
      return PerfSource{0, [this, model = domain.model, socket = spec_.cpus.at(cpu).package] {
                          return std::ldexp(used(*model, socket), perf_energy_exponent);
                        }};
    }
    return PerfSource{EINVAL};
  }

 private:
  struct Domain {
    const DomainModel* model;
    std::optional<int> exponent;
  };
  struct Work {
    double cycles = 0, lines = 0;
  };

  [[nodiscard]] double used(const DomainModel& model, int socket) const {
    return model.idle_watts * static_cast<double>(now_) / second + model.joules_per_cycle * work_[socket].cycles +
           model.joules_per_line * work_[socket].lines;
  }

  const Spec& spec_;
  std::vector<Domain> domains_;
  std::vector<Work> work_;
  Nanoseconds now_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_energy_device(const Spec& spec, const Toml& domains, Files& files) {
  return std::make_unique<EnergyDevice>(spec, domains, files);
}

}  // namespace pmukit::sim
