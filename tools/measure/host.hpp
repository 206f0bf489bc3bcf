#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/msr/bus.hpp"
#include "pmukit/tools/results/value.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

class Launcher;

struct HostOptions {
  std::string machine = "host";  ///< Or "sim:MODEL".
  std::string root;
  bool dry_run = false;
  LineSink trace;
  std::uint64_t seed = 1;  ///< Of the simulator, and of every random order.
  CatalogueOptions catalogue;
};

/// One type of core of a machine.
struct Core {
  Core(const CpuModel& model, CoreType core_type, const std::optional<CoreCounters>& counters, const BoxEncoder* boxes,
       const CatalogueOptions& options);

  CoreType type;
  bool has_pmu;  ///< As far as CPUID tells, which on AMD it does not.
  CorePmu pmu;
  Catalogue catalogue;
  std::vector<CpuId> cpus;
};

/// A machine, with what has been found out about it. Each part is probed when first asked for, by reading only.
class Host {
 public:
  explicit Host(HostOptions options = {});
  /// On a machine of the caller's; with no launcher, subjects run on this computer.
  Host(Machine& machine, Launcher* launcher, HostOptions options);
  Host(const Host&) = delete;
  ~Host();

  [[nodiscard]] const HostOptions& options() const { return options_; }
  [[nodiscard]] Machine& machine() const { return bus_.machine(); }
  [[nodiscard]] Bus& bus() { return bus_; }
  [[nodiscard]] Launcher& launcher() const { return *launcher_; }

  [[nodiscard]] const CpuModel& model();
  [[nodiscard]] const Topology& topology();
  /// The types of core, in the order of their first CPUs.
  [[nodiscard]] const std::deque<Core>& cores();
  [[nodiscard]] const Core& core_of(CpuId cpu);

  /// JSON's "machine" object, but for what only a measurement knows.
  [[nodiscard]] Value::Map describe();
  [[nodiscard]] std::string title() { return model().title(); }

 private:
  [[nodiscard]] std::unique_ptr<Machine> open_machine();
  void launch_here_by_default();

  HostOptions options_;
  std::string name_;
  Launcher* launcher_ = nullptr;
  std::unique_ptr<Machine> own_machine_;
  Bus bus_;
  std::unique_ptr<Launcher> own_launcher_;
  std::optional<CpuModel> model_;
  std::optional<Topology> topology_;
  std::unique_ptr<BoxEncoder> boxes_;
  std::deque<Core> cores_;
};

}  // namespace pmukit
