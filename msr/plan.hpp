#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/attributes.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/msr/reading.hpp"
#include "pmukit/msr/register.hpp"

namespace pmukit {

enum class Kind : std::uint8_t {
  state,    ///< Locked, saved, read back, and put back.
  command,  ///< Write-only, such as an overflow clear or a global unfreeze. It is left at `neutral`, if it has one.
  counter,  ///< Locked, saved, and put back unless someone else has taken its `guard`.
};

inline constexpr int common_part = -1;

/// A register that a plan changes, with all that a Session must know to change it safely.
struct Control {
  Register reg;
  std::string name;  ///< "IA32_PERFEVTSEL3", "socket0/ha0 CTL0".
  Kind kind = Kind::state;
  /// For an MSR that several CPUs share, a name for all of them: "core0.2", "package1". Locks and journal follow it.
  std::string shared_by;
  std::uint64_t mask = ~std::uint64_t{0};  ///< The bits that are ours; the others keep their value.
  /// The bits that make something count. If one is set before we came, the register has an owner and the run is
  /// refused. A restore clears them first.
  std::uint64_t enable = 0;
  std::uint64_t transient = 0;  ///< Freeze and reset bits: never compared, and left clear.
  std::optional<std::uint64_t> neutral;
  std::uint8_t lane = 64;         ///< Someone else can take this many bits without the rest: 4 in IA32_FIXED_CTR_CTRL.
  bool verified = true;           ///< False if others rewrite it harmlessly, so that reading it back proves nothing.
  std::optional<Register> guard;  ///< The control that drives this counter.
  std::uint32_t full_width_alias = 0;  ///< The MSR that takes all bits of this counter.
  std::uint8_t sign_extends_to = 0;    ///< This counter's width, if a write keeps 32 bits and copies the top one.
  std::uint64_t unechoed = 0;          ///< Bits that must be written as 1, and may read as 0.
  int box = 0;  ///< Numbers the boxes of a plan, from 1; `common_part` for what many CPUs or boxes need.

  /// Where a value is written: to the full-width alias if the counter's own address would sign-extend it.
  [[nodiscard]] Register register_for(std::uint64_t value) const;
  /// The same for every CPU through which this register is reached.
  [[nodiscard]] std::string key() const;
};

/// Whether a counter that keeps 32 bits of a write, and copies the top one upwards, can be given this count.
[[nodiscard]] bool survives_sign_extension(std::uint64_t count, int width);
/// A count to start from, so that a counter that someone zeroes is seen to step backwards.
[[nodiscard]] constexpr std::uint64_t telltale_start(int width) { return bit(width - 2); }

struct Write {
  Control control;
  std::uint64_t value = 0;
  std::string fields;          ///< What the value means, for the trace.
  std::vector<Register> arms;  ///< Counters that must not overflow, and that it sets going.
};

/// A kernel setting. Settings change before any register does, and come back after all, in reverse.
struct Setting {
  std::string path;
  std::optional<std::string> value;  ///< Nothing: only put the present value back at the end.
  std::string comment;
  bool shared = false;  ///< Runs that want it share it, and the last to end restores it.
  /// The kernel may show another value than was written, so it is put back whatever it reads.
  bool approximate = false;
  std::optional<Attribute> attribute;  ///< In place of a path, for what no file holds.

  [[nodiscard]] std::string name() const { return attribute ? attribute->name() : path; }
};

/// Bits that must be clear once the settings are made. A register that cannot be read passes.
struct Requirement {
  Register reg;
  std::uint64_t clear = 0;
  std::string refusal;
};

/// A control that is not ours and was idle. An enable bit in it means that a neighbour has come.
struct Vacancy {
  Register reg;
  std::uint64_t enable = 0;
};

/// How a counter shows that the counters of its CPU or box really run.
struct Clock {
  std::vector<Write> lend;  ///< Make it count a clock for a moment. None if that is what it counts.
  std::vector<Write> give_back;
  /// It is tried before the start, and asked again before each stop. Otherwise it is tried only if nothing has moved.
  bool vouches = false;
  std::optional<int> domain;  ///< The clocks of a plan that have the same domain tick in step.
};

struct Counter {
  std::size_t event = no_event;
  Scope scope;
  std::string name;
  Register reg;  ///< Where one access is narrower than `width`, the high half follows it, and torn reads are repeated.
  int width = 48;
  double max_per_second = 1e11;              ///< How fast it can rise, which sets how often it is polled.
  double scale = 1;                          ///< What one count is worth.
  std::vector<Register> controls;            ///< The reading is invalid if one of these does not hold what we wrote.
  std::optional<std::uint64_t> start_value;  ///< What it is set to. Nothing if nobody can write it.
  bool must_not_overflow = false;
  bool is_cleared_when_read = false;  ///< It is set up anew after each poll, and at each turn.
  std::optional<int> slot_share;      ///< It counts only the share of `reg` that this byte of PERF_METRICS gives.
  std::optional<Clock> clock;         ///< At most one for each CPU or box.
  int box = 0;                        ///< As Control::box.
  std::string core;                   ///< The threads of a core take their turns together.
};

/// One event for perf_event_open.
struct PerfEvent {
  std::size_t event = no_event;
  std::string name;
  std::uint32_t type = 0;
  std::uint64_t config = 0, config1 = 0, config2 = 0;
  bool user = true, kernel = true;
  bool precise = false;  ///< Opened as a PEBS sampling event with a long period, of which only the count is used.
  double scale = 1;
};

/// Events that the kernel counts together, the leader first.
struct PerfGroup {
  Scope scope;
  CpuId cpu = -1;  ///< -1 follows the measured process and its children.
  std::vector<PerfEvent> events;
  bool one_core_type = false;  ///< The process also runs on cores that this PMU lacks, so its counts are not scaled.
  std::vector<CpuId> only_on;  ///< Where to follow the process, if the PMU also serves cores of another type.
};

/// All that one pass does to the machine, as data. Only a Session applies it.
struct Plan {
  std::vector<Setting> settings;
  std::vector<Requirement> requirements;
  std::vector<Control> reserved;  ///< Locked, though not written.
  std::vector<Control> wiped;     ///< Changed by a reset command among the writes, so saved and put back as well.
  std::vector<Write> set_up;
  std::vector<Write> start;
  std::vector<Write> stop;
  std::vector<Write> tear_down;  ///< Makes way for another pass. The final restore does not need it.
  std::vector<Counter> counters;
  std::vector<PerfGroup> perf;
  std::vector<Reading> known;  ///< Readings that are settled beforehand: absent boxes.
  std::vector<Vacancy> vacancies;
  std::vector<Write> hand_over;       ///< After tear_down, if a neighbour has come: undoes what may have stopped them.
  bool set_up_is_a_sequence = false;  ///< For another event all of it is made again, not only what differs.

  void append(Plan other);
  /// Adds the group on each CPU; with none, for the measured process.
  void add_perf(PerfGroup group, std::span<const CpuId> cpus);
};

/// The passes that take turns on one set of counters. Tracks run side by side.
using Track = std::vector<Plan>;

struct PlannedTracks {
  std::vector<Track> tracks;
  std::vector<std::string> notes;
  std::vector<std::string> reasons;  ///< Why a track has several passes.
};

}  // namespace pmukit
