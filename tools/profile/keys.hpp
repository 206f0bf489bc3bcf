#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

/// Something that samples can be grouped or chosen by.
struct Key {
  enum class Kind {
    function,
    written_in,
    line,
    call_line,
    loop,
    file,
    dso,
    pc,
    bin,
    caller,
    stack,
    command,
    thread,
    process,
    cpu,
    source,
    snoop,
    tlb,
    node,
    symbol,
    field,
    allocation,
    address,
    cacheline,
    page,
    address_space,  ///< The process, for its own half of the addresses. It goes with the three before it.
  };

  /// The value of a thread or process is its number, above this many bits that number its name.
  static constexpr int task_name_bits = 20;

  Kind kind = Kind::function;
  std::uint64_t bytes = 1;  ///< What it rounds addresses down to.

  /// "line", "bin:64".
  [[nodiscard]] static Key parse(std::string_view text);
  [[nodiscard]] std::string_view name() const;
  /// The width of its values.
  [[nodiscard]] int bits() const;
  /// Bad input unless some event of the profiles samples what it needs. Starts to read what takes long.
  void prepare(Profiles& profiles) const;

  /// Whether it is a property of the sampled instruction.
  [[nodiscard]] bool is_code() const { return kind <= Kind::bin; }
  /// Whether its values are CodePlaces that hold objdump's addresses.
  [[nodiscard]] bool is_code_address() const { return kind == Kind::pc || kind == Kind::bin; }
  [[nodiscard]] bool needs_stacks() const { return kind == Kind::caller || kind == Kind::stack; }
  [[nodiscard]] bool is_task() const { return kind == Kind::thread || kind == Kind::process; }
  [[nodiscard]] bool is_data() const { return kind >= Kind::symbol && kind <= Kind::page; }
  [[nodiscard]] bool is_data_address() const { return kind >= Kind::address && kind <= Kind::page; }
  /// Whether its values number the Labels of the Vocabulary.
  [[nodiscard]] bool is_named() const {
    return kind <= Kind::dso || kind == Kind::caller || kind == Kind::command || (is_data() && !is_data_address());
  }
  /// The address, or the number of the task, CPU or node, that a value stands for.
  [[nodiscard]] std::uint64_t number_of(std::uint64_t value) const {
    return is_code_address() ? CodePlace{value}.address() : is_task() ? value >> task_name_bits : value;
  }
};

/// Each text may hold several, between commas.
[[nodiscard]] std::vector<Key> parse_keys(const std::vector<std::string>& texts);
[[nodiscard]] bool any_needs_stacks(std::span<const Key> keys);

}  // namespace pmukit
