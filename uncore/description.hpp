#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/field.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

inline constexpr int max_boxes = 1024;  ///< Of one type in one socket.
/// Linux's and libpfm4's name for a box's fixed counter. It never reaches a control register.
inline constexpr std::uint64_t fixed_counter_code = 0xff;

struct BoxField {
  static constexpr int in_control = -1;

  std::string name;
  int low = 0;
  int width = 1;
  int filter = in_control;  ///< Or the index of the filter register that holds it.

  [[nodiscard]] Field bits() const { return {name, low, width}; }
};

/// The fields of some registers that belong together.
struct FieldSet {
  std::vector<BoxField> all;

  [[nodiscard]] const BoxField* find(std::string_view name) const;
  /// The bits of a field; 0 if there is none of that name.
  [[nodiscard]] std::uint64_t mask(std::string_view name) const;
  [[nodiscard]] std::uint64_t known_bits(int filter = BoxField::in_control) const;
  [[nodiscard]] std::string describe(std::uint64_t value, int filter = BoxField::in_control) const;
};

/// An address for each box of a type.
struct AddressSeries {
  std::uint64_t stride = 0;
  std::map<int, std::uint64_t> starts;  ///< By index: that of box 0, and of each box at which the addresses jump.

  [[nodiscard]] std::uint64_t at(int index) const;
};

struct PciIdentity {
  std::uint16_t device_id = 0;
  std::optional<std::uint8_t> device_function;
};

/// How a box control register freezes and resets its box.
struct BoxStyle {
  FieldSet fields;
  std::uint64_t running = 0;
  std::vector<std::uint64_t> first_writes;  ///< They leave the box frozen.
};

struct BoxFilter {
  std::string name;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> neutral;  ///< Written when no event needs the filter. Without it, nothing is.
};

/// Fields that some events depend on. If the user sets one of them, the others are 0.
struct FieldNeed {
  std::vector<int> events;
  std::uint64_t umask = 0;  ///< It applies if one of these bits is set; 0 means always.
  std::uint64_t umask_must_have = 0;
  bool ask = false;  ///< No default is right.
  std::vector<std::pair<std::string, std::uint64_t>> defaults;
  std::string caution;  ///< For events that depend on a filter that cannot be set.
};

struct CounterConstraint {
  std::uint32_t counters = 0;
  std::vector<int> events;
};

/// Filter fields that the kernel writes for an event whose masked config is listed.
struct PerfFilterRule {
  std::vector<std::string> fields;
  std::uint64_t mask = 0;
  std::vector<std::uint64_t> configs;
};

struct LibpfmError {
  std::size_t word = 0;
  std::uint64_t wrong = 0;
  std::uint64_t right = 0;
};

/// One way to learn how many boxes a socket has.
struct CountRule {
  enum class Source { always, slices, table, msr, pci };

  Source source = Source::always;
  std::uint64_t number = 0;  ///< The count, the sets of a cache slice, the MSR, or the device ID.
  std::vector<std::uint64_t> offsets;
  std::uint64_t mask = 0;
  bool bitmap = false;
  int minus = 0;
  std::vector<std::uint64_t> values;  ///< The count for each value of the field.
};

/// How the physical address of memory-mapped boxes is put together from PCI configuration space.
struct MmioWindow {
  struct Part {
    std::uint64_t offset = 0, stride = 0, mask = 0, shift = 0;
  };

  std::optional<std::uint16_t> device_id;  ///< Nothing: the host bridge.
  std::vector<Part> parts;
  std::uint64_t enabled = 0;  ///< Bits that the first part's register must have set.
};

struct FixedBoxCounter {
  std::uint64_t control = 0;
  std::uint64_t counter = 0;
  int width = 48;
  std::uint64_t enable = 0;
};

struct FreeRunningCounter {
  std::string name;
  AddressSeries address;
  std::uint64_t perf_config = 0;
  std::optional<int> listed;  ///< Its `Counter` in Intel's lists.
};

/// A register that freezes several types of box, at an offset from the box control of the first box of one type.
struct Unfreezer {
  std::string box;
  std::uint64_t offset = 0;
};

/// All boxes of one kind. Registers are offsets from the address of a box.
struct BoxType {
  std::string name;
  std::vector<std::string> aliases;
  bool established = true;  ///< False if it has events but nobody has published its registers.

  Space space = Space::msr;
  int boxes = 0;  ///< At most; 0 if only the discovery table knows their addresses.
  AddressSeries address;
  std::vector<PciIdentity> functions;
  std::vector<PciIdentity> filter_functions;
  bool match_function = true;
  std::optional<MmioWindow> window;
  int per_window = max_boxes;
  std::optional<int> discovery;
  int control_stride = 8;  ///< Of a discovered box outside MSR space.
  std::vector<CountRule> count;
  std::vector<int> unused;     ///< Indices that the numbering skips.
  std::optional<int> phantom;  ///< This box is real only if the next one is there too.
  bool echoes = false;         ///< A function may be there for a box that is not. A real one keeps `freeze_enable`.
  std::string beside;          ///< The type whose indices it shares.

  std::optional<std::uint64_t> box_control;
  BoxStyle style;
  std::optional<Unfreezer> unfreezer;  ///< In place of the global control.
  std::vector<std::uint64_t> controls;
  std::vector<std::uint64_t> counters;
  int first_counter = 0;
  std::uint32_t general = 0;  ///< The counters that events may ask for.
  std::uint32_t usable = 0;   ///< Those whose addresses are beyond dispute.
  bool halves = false;        ///< Two units with half of the counters each, both of which must count an event.
  int width = 48;
  double per_second = 0;               ///< How fast a counter can rise.
  std::optional<std::uint64_t> clock;  ///< The event that counts the box's clock, on any counter.
  bool clocks_in_step = false;         ///< All boxes of this type in a socket have one clock.
  std::optional<FixedBoxCounter> fixed;
  std::vector<FreeRunningCounter> free_running;
  int listed_per_box = 0;

  FieldSet fields;
  std::uint64_t valid = 0;   ///< The bits of a counter's control that select an event, and `enable`.
  std::uint64_t enable = 0;  ///< 0 where any control that is not zero counts.
  std::vector<BoxFilter> filters;
  std::vector<FieldNeed> needs;
  std::vector<CounterConstraint> constraints;
  std::vector<int> watches_counter0;  ///< Events that apply a threshold to what counter 0 counts.
  std::map<std::string, std::uint64_t> events;
  std::map<std::string, std::vector<std::pair<std::string, std::uint64_t>>> values;  ///< Names for a field's values.
  std::vector<LibpfmError> libpfm_errors;
  std::string thread_probe;  ///< The terms of an event that a thread's L2 misses raise, to find its filter ID with.

  std::string perf;  ///< The kernel's PMU, without its index.
  std::uint64_t perf_drops = 0;
  std::vector<PerfFilterRule> perf_filters;

  /// The event code of a control value, with its ninth bit.
  [[nodiscard]] int event_code(std::uint64_t config) const;
};

/// The register that can stop all boxes of a socket.
struct GlobalControl {
  enum class Kind { unfreeze, enable, bit_per_counter };

  Kind kind = Kind::unfreeze;
  std::vector<std::uint32_t> msrs;  ///< None: the discovery table has the address.
  std::uint64_t value = 0;
};

/// The UBox function that tells to which socket a bus belongs.
struct SocketRegisters {
  std::uint16_t device_id = 0;
  std::uint32_t node_id = 0;
  std::uint32_t node_map = 0;
  bool other_buses_below = true;
};

struct Uncore {
  std::string model;  ///< For messages.
  std::vector<BoxType> types;
  std::optional<GlobalControl> global;
  std::optional<SocketRegisters> sockets;
  std::optional<std::uint16_t> discovery_device;
  std::optional<std::uint32_t> discovery_msr;  ///< It holds the address of the table, where no PCI function does.
  bool dies_are_separate = false;              ///< Each die of a package has boxes and energy counters of its own.
  bool has_energy = false;
  std::map<std::string, int, std::less<>> fixed_energy_exponents;  ///< By domain.

  /// By its name or an alias, in lower case.
  [[nodiscard]] const BoxType* find(std::string_view name) const;
};

/// The built-in boxes of a model and the user's. An unknown model has none.
[[nodiscard]] Uncore describe_uncore(const CpuModel& model);

class Toml;
/// Reads a box's own table, with what it inherits in the file `platform`.
[[nodiscard]] BoxType read_box_type(const Toml& own, const Toml& platform);

}  // namespace pmukit
