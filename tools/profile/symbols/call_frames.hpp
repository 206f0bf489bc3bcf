#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pmukit/tools/profile/symbols/debug_info.hpp"

struct Dwarf_CFI_s;

namespace pmukit {

/// A thread's registers, by their numbers in DWARF, and a copy of the top of its stack.
struct FrameState {
  /// Which registers have which job.
  struct Abi {
    std::size_t word_bytes, frame_pointer, stack_pointer, instruction_pointer;
  };
  static constexpr Abi x86_64{8, 6, 7, 16};
  static constexpr Abi x86_32{4, 5, 4, 8};

  Abi abi = x86_64;
  std::array<std::optional<std::uint64_t>, x86_64.instruction_pointer + 1> registers;
  std::uint64_t stack_start = 0;
  std::string_view stack;

  /// Nothing outside the copy.
  [[nodiscard]] std::optional<std::uint64_t> read(std::uint64_t address) const;
};

/// How to get from the registers at one instruction to those of the function's caller.
struct FrameRule {
  struct Operation {
    std::uint8_t code;
    std::uint64_t first, second;
  };
  using Expression = std::vector<Operation>;
  /// An address that is a register plus a constant.
  struct Relative {
    int base;
    std::int64_t offset;
  };

  Expression frame;  ///< Gives the canonical frame address: the caller's stack pointer.
  std::vector<std::pair<std::size_t, Expression>> saved;  ///< Other registers keep their values.
  bool outermost = false;
  bool returns_from_signal = false;  ///< Then the caller's address is that of an instruction, not one after a call.

  /// For code that has no rules, such as a JIT compiler's.
  [[nodiscard]] static FrameRule by_frame_pointer(const FrameState::Abi& abi);
  [[nodiscard]] std::optional<Relative> relative_frame() const;
  /// Makes `state` the caller's. False if what it needs is not known.
  [[nodiscard]] bool unwind(FrameState& state) const;
};

/// The rules in a file's .eh_frame or .debug_frame. libdw reads them; each is asked for once.
class CallFrames {
 public:
  /// `debug_info` is that of the file if it has a .debug_frame, or null.
  CallFrames(const ElfFile& file, DebugInfo* debug_info);
  CallFrames(const CallFrames&) = delete;
  CallFrames& operator=(const CallFrames&) = delete;
  ~CallFrames();

  /// Null if there is none. It stays where it is.
  [[nodiscard]] const FrameRule* rule_at(std::uint64_t address);

 private:
  Dwarf_CFI_s* for_exceptions_;
  Dwarf_CFI_s* for_debuggers_;
  std::unordered_map<std::uint64_t, std::optional<FrameRule>> rules_;
};

}  // namespace pmukit
