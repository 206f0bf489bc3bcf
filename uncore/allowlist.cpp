#include "pmukit/uncore/allowlist.hpp"

#include <fmt/core.h>

#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/rapl.hpp"

namespace pmukit {
namespace {

class MsrCollector {
 public:
  void add(const Register& reg, std::uint64_t write_mask, std::string name) {
    if (reg.space != Space::msr) return;
    const auto address = static_cast<std::uint32_t>(reg.address);
    msrs_.try_emplace(address, AllowedMsr{address, 0, std::move(name)}).first->second.write_mask |= write_mask;
  }

  void add(const Box& box) {
    const BoxType& type = *box.type;
    const auto name = [&](std::string_view part) { return fmt::format("{} {}", box.name(), part); };
    if (box.control) add(*box.control, type.style.fields.known_bits(), name("BOX_CTL"));
    for (const BoxCounter& counter : box.general) {
      add(counter.control, type.valid, name(fmt::format("CTL{}", counter.number)));
      add(counter.counter, low_bits(box.width), name(fmt::format("CTR{}", counter.number)));
    }
    if (box.fixed && type.fixed) {
      add(box.fixed->control, type.fixed->enable, name("FIXED_CTL"));
      add(box.fixed->counter, low_bits(type.fixed->width), name("FIXED_CTR"));
    }
    for (std::size_t i = 0; i < box.filters.size(); ++i) {
      add(box.filters[i], type.fields.known_bits(static_cast<int>(i)), name(type.filters[i].name));
    }
    for (std::size_t i = 0; i < box.free_running.size(); ++i)
      add(box.free_running[i], 0, name(type.free_running[i].name));
  }

  [[nodiscard]] std::vector<AllowedMsr> sorted() const {
    std::vector<AllowedMsr> all;
    all.reserve(msrs_.size());
    for (const auto& [address, allowed] : msrs_) all.push_back(allowed);
    return all;
  }

 private:
  std::map<std::uint32_t, AllowedMsr> msrs_;
};

std::uint64_t global_write_mask(const GlobalControl& global) {
  if (global.kind == GlobalControl::Kind::bit_per_counter) return low_bits(8) | bit(32);
  return global.value != 0 ? global.value : 1;  // Where 0 unfreezes, bit 0 is the freeze.
}

}  // namespace

std::vector<AllowedMsr> uncore_msrs(const CpuModel& model, std::span<const Box> found) {
  const Uncore uncore = describe_uncore(model);
  MsrCollector msrs;
  for (const BoxType& type : uncore.types) {
    for (int index = 0; type.space == Space::msr && index < type.boxes; ++index) {
      msrs.add(lay_out_box(type, index, msr(0, 0), msr(0, 0)));
    }
    for (const CountRule& rule : type.count) {
      if (rule.source == CountRule::Source::msr) msrs.add(msr(0, rule.number), 0, "number of " + type.name);
    }
  }
  const auto add_global = [&](const Register& reg) {
    if (uncore.global) msrs.add(reg, global_write_mask(*uncore.global), "UNC_GLOBAL_CTL");
  };
  for (const GlobalControl global = uncore.global.value_or(GlobalControl{}); const std::uint32_t address : global.msrs)
    add_global(msr(0, address));
  if (uncore.discovery_msr) msrs.add(msr(0, *uncore.discovery_msr), 0, "address of the discovery table");
  for (const Box& box : found) {
    msrs.add(box);
    for (const Register& global : box.globals) add_global(global);
  }
  if (uncore.has_energy) {
    msrs.add(msr(0, rapl_power_unit_msr), 0, register_name(rapl_power_unit_msr));
    for (const EnergyDomain& domain : energy_domains) msrs.add(msr(0, domain.msr), 0, register_name(domain.msr));
  }
  return msrs.sorted();
}

}  // namespace pmukit
