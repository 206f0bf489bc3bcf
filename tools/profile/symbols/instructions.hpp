#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// What an x86 instruction does to the flow of control and to the 64-bit general registers, which have DWARF's numbers.
struct Instruction {
  static constexpr int registers = 16;
  static constexpr int no_register = -1;

  enum class Flow { next, call, branch, jump, stop };
  /// What it puts into `destination`: `source`, the word at `memory`, that word's address, itself plus `immediate`, 0.
  enum class Effect { other, copy, load, address, add, clear };
  /// An operand at base + index * scale + displacement. One that is relative to the instruction has neither register.
  struct Memory {
    int base = no_register;
    int index = no_register;
    int scale = 0;
    std::int64_t displacement = 0;
    std::uint64_t bytes = 0;
  };

  std::uint64_t address = 0;
  std::uint64_t end = 0;
  Flow flow = Flow::next;
  std::optional<std::uint64_t> target;  ///< Of a direct call, branch or jump.
  Effect effect = Effect::other;
  int destination = no_register;
  int source = no_register;
  std::int64_t immediate = 0;
  std::uint16_t written = 0;     ///< A bit for each register that it may change.
  std::optional<Memory> memory;  ///< Only if it has just one, with a plain 64-bit address.
  bool accesses_memory = false;  ///< Not `lea`, which only computes the address.
};

/// All of `code`, which lies at `address` and is of 32 or 64 `bits`. A byte that starts no instruction counts as one.
[[nodiscard]] std::vector<Instruction> decode_instructions(std::string_view code, std::uint64_t address, int bits);
/// The first instruction of `code`, in Intel's syntax.
[[nodiscard]] std::string disassemble(std::string_view code, std::uint64_t address, int bits);
/// The index of the first that starts at `address` or later.
[[nodiscard]] std::size_t first_from(std::span<const Instruction> instructions, std::uint64_t address);

}  // namespace pmukit
