#include "pmukit/tools/profile/symbols/call_frames.hpp"

#include <cstring>
#include <span>

#include "pmukit/tools/profile/symbols/dwarf_file.hpp"

namespace pmukit {
namespace {

using Word = std::optional<std::uint64_t>;

Word register_plus(const FrameState& state, std::uint64_t number, std::uint64_t offset) {
  const Word value = number < state.registers.size() ? state.registers[number] : std::nullopt;
  return value ? Word(*value + offset) : std::nullopt;
}

Word combine(std::uint8_t code, std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t word_bits = 64;
  switch (code) {
    case DW_OP_plus:
      return a + b;
    case DW_OP_minus:
      return a - b;
    case DW_OP_mul:
      return a * b;
    case DW_OP_and:
      return a & b;
    case DW_OP_shl:
      return b < word_bits ? a << b : 0;
    case DW_OP_ge:
      return static_cast<std::int64_t>(a) >= static_cast<std::int64_t>(b) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

/// The operations that compilers, linkers (for stubs) and the C library (for signals) write into rules.
Word evaluate(const FrameRule::Expression& expression, const FrameState& state, Word frame) {
  std::array<std::uint64_t, 8> stack{};
  std::size_t size = 0;
  for (const auto& [code, first, second] : expression) {
    Word result;
    if (code == DW_OP_stack_value) break;
    if (code == DW_OP_call_frame_cfa) {
      result = frame;
    } else if (code == DW_OP_bregx || code == DW_OP_regx) {
      result = register_plus(state, first, code == DW_OP_bregx ? second : 0);
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      result = register_plus(state, code - DW_OP_breg0, first);
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      result = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      result = first;
    } else if (code == DW_OP_plus_uconst && size >= 1) {
      result = stack[--size] + first;
    } else if (code == DW_OP_deref && size >= 1) {
      result = state.read(stack[--size]);
    } else if (size >= 2) {
      size -= 2;
      result = combine(code, stack[size], stack[size + 1]);
    }
    if (!result || size == stack.size()) return std::nullopt;
    stack[size++] = *result;
  }
  return size > 0 ? Word(stack[size - 1]) : std::nullopt;
}

FrameRule::Expression expression_of(std::span<const Dwarf_Op> operations) {
  FrameRule::Expression expression;
  for (const Dwarf_Op& one : operations) expression.push_back({one.atom, one.number, one.number2});
  return expression;
}

std::optional<FrameRule> read_rule(Dwarf_CFI* table, std::uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || libdw().dwarf_cfi_addrframe(table, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
  FrameRule rule;
  const int return_column = libdw().dwarf_frame_info(frame, nullptr, nullptr, &rule.returns_from_signal);
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (libdw().dwarf_frame_cfa(frame, &operations, &count) != 0) return std::nullopt;
  rule.frame = expression_of({operations, count});
  for (int number = 0; number <= static_cast<int>(FrameState::x86_64.instruction_pointer); ++number) {
    std::array<Dwarf_Op, 3> room;
    if (libdw().dwarf_frame_register(frame, number, room.data(), &operations, &count) != 0) return std::nullopt;
    if (count != 0) rule.saved.emplace_back(number, expression_of({operations, count}));
    if (count == 0 && number == return_column) rule.outermost = true;
  }
  return rule;
}

}  // namespace

Word FrameState::read(std::uint64_t address) const {
  const std::uint64_t offset = address - stack_start;
  if (offset > stack.size() || stack.size() - offset < abi.word_bytes) return std::nullopt;
  std::uint64_t word = 0;
  std::memcpy(&word, stack.data() + offset, abi.word_bytes);
  return word;
}

FrameRule FrameRule::by_frame_pointer(const FrameState::Abi& abi) {
  const auto words_up = [&](std::uint64_t count) {
    return Expression{{DW_OP_bregx, abi.frame_pointer, count * abi.word_bytes}};
  };
  return {words_up(2), {{abi.frame_pointer, words_up(0)}, {abi.instruction_pointer, words_up(1)}}};
}

std::optional<FrameRule::Relative> FrameRule::relative_frame() const {
  if (frame.size() != 1 || frame[0].code != DW_OP_bregx) return std::nullopt;
  return Relative{static_cast<int>(frame[0].first), static_cast<std::int64_t>(frame[0].second)};
}

bool FrameRule::unwind(FrameState& state) const {
  const Word frame_address = evaluate(frame, state, std::nullopt);
  if (!frame_address) return false;
  auto callers = state.registers;
  callers[state.abi.stack_pointer] = frame_address;
  callers[state.abi.instruction_pointer].reset();
  for (const auto& [number, expression] : saved) {
    const Word result = evaluate(expression, state, frame_address);
    const bool is_value = expression.back().code == DW_OP_stack_value || expression.back().code == DW_OP_regx;
    // In an epilogue the rules still name the slots of registers that have been popped. The copy starts above those.
    if (!is_value && result && *result < state.stack_start) continue;
    callers[number] = is_value || !result ? result : state.read(*result);
  }
  state.registers = callers;
  return callers[state.abi.instruction_pointer].has_value();
}

CallFrames::CallFrames(const ElfFile& file, DebugInfo* debug_info)
    : for_exceptions_(libdw().dwarf_getcfi_elf(file.handle())),
      for_debuggers_(debug_info != nullptr ? libdw().dwarf_getcfi(debug_info->dwarf().handle()) : nullptr) {}

CallFrames::~CallFrames() { libdw().dwarf_cfi_end(for_exceptions_); }

const FrameRule* CallFrames::rule_at(std::uint64_t address) {
  const auto [entry, added] = rules_.try_emplace(address);
  std::optional<FrameRule>& rule = entry->second;
  if (added) rule = read_rule(for_exceptions_, address);
  if (added && !rule) rule = read_rule(for_debuggers_, address);
  return rule ? &*rule : nullptr;
}

}  // namespace pmukit
