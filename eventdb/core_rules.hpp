#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

[[nodiscard]] std::span<const DataFile> eventdb_data();

/// Event codes, written as "48 D0-D3 02A3 08A3/08FF !04A3": two digits mean every umask, `/` gives a mask, and `!`
/// takes codes out.
struct CodeSet {
  std::vector<CodeRange> included;
  std::vector<CodeRange> excluded;

  [[nodiscard]] bool contains(std::uint64_t config) const;
};

/// None if `list` is null.
[[nodiscard]] CodeSet read_codes(const Toml* list);

/// Whether an MSR is one that pmukit or the kernel programs the counters by, which no event may claim as its extra one.
[[nodiscard]] bool is_counter_control(std::uint64_t address);

struct Constraint {
  CodeSet codes;
  std::uint32_t counters = 0;
  /// Intel ties only some names of these codes, so an entry of its list knows better.
  bool unless_listed = false;
};

struct EventErratum {
  CodeSet codes;
  std::string text;
};

/// A core's description, with the parts that only the catalogue needs.
struct CoreRules {
  CorePmu core;
  std::string model;                    ///< As model_name gives it.
  std::vector<std::string> perf_names;  ///< Those of all the model's types of core.
  /// Also those that this generation usually has and a virtual machine may hide; their events go to general counters.
  std::vector<FixedCounter> fixed_events;
  std::vector<Constraint> constraints;
  CodeSet taken_alone;
  std::vector<EventErratum> errata;
  std::map<std::string, std::string> substitutes;  ///< Names that an erratum gives another meaning.
  int event_bits = 8;
  bool opaque_codes = false;  ///< The layout of the control register is unknown.
  bool unconfirmed_names =
      false;  ///< Its built-in names are a relative's, and were never compared with a list of its own.
  std::vector<std::string> event_files;
  std::vector<std::string> box_event_files;
  std::string libpfm;  ///< libpfm4's name for the core, and the prefix of its names for the boxes.
  std::string libpfm_boxes;
};

[[nodiscard]] CoreRules load_core_rules(const CpuModel& model, CoreType type,
                                        const std::optional<CoreCounters>& counters = std::nullopt);

/// Whether `VENDOR[-FAMILY[-MODEL[-STEPPING or -[STEPPINGS]]]]`, as in Intel's mapfile, covers a model.
[[nodiscard]] bool model_matches(std::string_view pattern, const CpuModel& model);
/// The bitmap of "0-3,5", or of an array of numbers.
[[nodiscard]] std::uint32_t read_counter_list(const Toml& list);

/// The file of cpus/ that describes a model.
struct ModelFile {
  std::string name;
  Toml toml;
  std::optional<Toml> core;  ///< Of a part with `cores`, the entry of the type that was asked for.
  bool is_a_guess = false;   ///< See CpuIndex::is_a_guess.
};

[[nodiscard]] ModelFile find_model_file(const CpuModel& model, CoreType type);
/// CorePmu::generation, without describing the core.
[[nodiscard]] std::string generation_name(const CpuModel& model, CoreType type);
[[nodiscard]] CoreType read_core_type(const Toml& core);

}  // namespace pmukit
