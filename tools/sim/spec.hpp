#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/machine.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/tools/workloads/program.hpp"

namespace pmukit {
[[nodiscard]] std::span<const DataFile> sim_data();
}

namespace pmukit::sim {

struct LoopModel;

struct CacheSpec {
  std::uint64_t bytes = 0;
  int ways = 0;
  int latency = 0;
};

/// Planted errors that are no sum of signals, by umask << 8 | event.
struct Flaws {
  std::set<std::uint16_t> noisy;
  std::set<std::uint16_t> offset;  ///< One too many in each iteration.
  std::map<std::uint16_t, double> factors;
  std::uint32_t dead_counters = 0;            ///< These count nothing.
  std::optional<std::uint64_t> disturbances;  ///< The seed of interrupts and other programs, which add to all events.
  Nanoseconds smi_period = never;
};

/// One type of simulated core. It is described apart from the product's own data, so that it can disagree.
struct CoreSpec {
  std::string perf_name;
  std::uint32_t perf_type = 0;
  std::uint32_t leaf_1a = 0;
  int cores = 0;  ///< Per socket.
  int threads = 1;
  int general = 4;
  int fixed = 3;
  bool topdown_counters = false;  ///< It also has fixed counters 4 to 6.
  std::uint64_t reloadable = 0;   ///< By their global bits, the counters that have a CFG_B.
  std::vector<CacheSpec> caches;  ///< L1, L2, L3.
  int tlb_entries = 0;
  std::map<std::uint32_t, std::uint64_t> plain_registers;  ///< Address to valid bits.
  std::map<std::uint16_t, std::vector<Signal>> events;     ///< By umask << 8 | event.
  std::map<std::uint16_t, std::uint32_t> constraints;      ///< On any other counter the event counts nothing.
  std::uint16_t latency_code = 0;
  bool latency_high_bit = false;
  std::uint16_t latency_aux = 0;
  std::uint32_t latency_remedy = 0;  ///< An MSR without whose bit 0 load latency counts nothing.
  Flaws flaws;
  mutable std::shared_ptr<const LoopModel> last_model;  ///< A loop is often run many times over.

  [[nodiscard]] std::uint32_t fixed_counters() const { return ((1U << fixed) - 1) | (topdown_counters ? 0x70 : 0); }
};

struct SimCpu {
  CpuId id = 0;
  int package = 0;
  int core = 0;
  int thread = 0;
  std::uint32_t apic_id = 0;
  const CoreSpec* spec = nullptr;
};

inline constexpr double usual_uncore_ghz = 2;

struct Spec {
  std::string name;
  Toml file;  ///< For the tables that devices read themselves.
  std::string vendor;
  int family = 6;
  int model = 0;
  int stepping = 0;
  int sockets = 1;
  double ghz = 1;
  int version = 0;
  bool full_width = false;
  bool architectural_pebs = false;
  bool shared_extras = false;     ///< Siblings share the offcore and latency registers.
  bool leaks_to_sibling = false;  ///< Events D0-D3 also count on the sibling's counter of the same number.
  bool high_counters_need_kernel = false;
  int dram_latency = 0;
  int remote_latency = 0;
  std::vector<CoreSpec> core_types;
  std::vector<SimCpu> cpus;  ///< By number.
  int package_shift = 0;

  bool watchdog = true;
  bool root = true;
  int paranoid = 2;
  std::optional<double> throttled_ghz;  ///< A power limit keeps the cores at or below it.
  std::vector<double> uncore_ghz;       ///< Of each socket, just now.

  Spec() = default;
  Spec(const Spec&) = delete;  // `cpus` point into `core_types`.
  Spec(Spec&&) = default;

  [[nodiscard]] CpuidLeaf cpuid(const SimCpu& cpu, std::uint32_t leaf, std::uint32_t subleaf) const;
};

[[nodiscard]] std::vector<std::string> machine_names();
/// `haswell-ep`, with options after commas: smt=off, sockets=N, cores=N, watchdog=off, root=off, paranoid=N,
/// throttle=GHZ.
/// These plant faults in the first type of core, with CODE as in r81d0: double=CODE, dead=CODE, noisy=CODE,
/// offset=CODE, also=CODE:SIGNAL (which makes a new code too), only=CODE:COUNTER, dead-counter=N, disturb=SEED, smi=MS.
[[nodiscard]] Spec load_spec(std::string_view text);

}  // namespace pmukit::sim
