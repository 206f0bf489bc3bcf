#pragma once

#include <map>
#include <optional>
#include <string>

#include "pmukit/msr/support/random.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/kernel_runner.hpp"
#include "pmukit/tools/validate/claims.hpp"

namespace pmukit {

/// Kernels by name. Users' own are assembled when first asked for, before the machine is touched.
class NamedKernels {
 public:
  NamedKernels(Host& host, CpuId cpu, const SubjectSpec& user, const ClaimSet& claims)
      : host_(host), cpu_(cpu), user_(user), claims_(claims) {}

  /// Refuses if the machine has no place for it.
  [[nodiscard]] const Workload& named(const std::string& name);

 private:
  Host& host_;
  CpuId cpu_;
  const SubjectSpec& user_;
  const ClaimSet& claims_;
  std::map<std::string, Workload> made_;
};

/// The one CPU on which kernels run and events count, on one route.
class KernelCpu {
 public:
  /// If `kinds` has core events, refuses at once if the route cannot count them.
  KernelCpu(Engine& engine, const KernelOptions& options, const Selection& kinds);

  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] Host& host() const { return engine_.host(); }
  [[nodiscard]] CpuId id() const { return options_.cpu; }
  [[nodiscard]] const Core& core() const { return host().core_of(id()); }
  [[nodiscard]] Random& random() { return random_; }
  /// Whether we, not the kernel, choose counters and write their registers.
  [[nodiscard]] bool programs_registers() const { return engine_.route() != Route::perf; }
  /// Whether an event that cannot be planned is its own fault, and not perhaps the route's.
  [[nodiscard]] bool route_is_settled() const { return counts_cores_ || engine_.committed(); }
  /// The general counters that no erratum rules out for user mode.
  [[nodiscard]] std::uint32_t sound_counters() const;

  /// The kernel that ran last stays loaded, since a large one takes long to set up.
  [[nodiscard]] KernelRunner& load(const Workload& kernel);
  /// For the rest of the session. Refuses if they cannot be turned off.
  void turn_prefetchers_off();
  /// Makes a counted run, and again if it met an SMI. Nothing if every try did.
  [[nodiscard]] std::optional<Measurement> run_between_smis(const std::function<Measurement()>& run);
  /// Gives the result "method", and the notes that go with it.
  void describe(Result& result) const;

 private:
  [[nodiscard]] std::optional<std::uint64_t> smi_count();

  Engine& engine_;
  KernelOptions options_;
  bool counts_cores_;
  Random random_;
  std::optional<KernelRunner> runner_;
  Nanoseconds started_;
  bool prefetchers_off_ = false;
  bool sees_smis_;
  std::uint64_t runs_ = 0;
  std::uint64_t runs_repeated_ = 0;
};

/// The event, confined to one general counter.
[[nodiscard]] Event on_counter(Event event, int counter);

}  // namespace pmukit
