#include "pmukit/tools/profile/symbols/instructions.hpp"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>

#include "pmukit/msr/support/shared_library.hpp"

namespace pmukit {
namespace {

struct Zydis {
  SharedLibrary library{PMUKIT_ZYDIS_SONAME};
  PMUKIT_IMPORT(ZydisDecoderInit);
  PMUKIT_IMPORT(ZydisDecoderDecodeFull);
  PMUKIT_IMPORT(ZydisRegisterGetLargestEnclosing);
  PMUKIT_IMPORT(ZydisFormatterInit);
  PMUKIT_IMPORT(ZydisFormatterSetProperty);
  PMUKIT_IMPORT(ZydisFormatterFormatInstruction);
};

const Zydis& zydis() {
  static const Zydis loaded;
  return loaded;
}

struct Decoded {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;

  bool read(std::string_view code, int bits) {
    ZydisDecoder decoder;
    zydis().ZydisDecoderInit(&decoder, bits == 64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                             bits == 64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    return ZYAN_SUCCESS(
        zydis().ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands.data()));
  }
};

int dwarf_number(ZydisRegister name) {
  // Zydis has them in the order of their encoding: ax cx dx bx sp bp si di.
  constexpr std::array<int, Instruction::registers> numbers{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
  const bool general = name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15;
  return general ? numbers[name - ZYDIS_REGISTER_RAX] : Instruction::no_register;
}

int whole_register(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return Instruction::no_register;
  return dwarf_number(zydis().ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value));
}

std::optional<Instruction::Memory> memory_of(const ZydisDecodedOperand& operand, std::uint64_t end) {
  const auto& place = operand.mem;
  const auto is_plain = [](ZydisRegister name) {
    return name == ZYDIS_REGISTER_NONE || name == ZYDIS_REGISTER_RIP || dwarf_number(name) != Instruction::no_register;
  };
  const bool of_thread = place.segment == ZYDIS_REGISTER_FS || place.segment == ZYDIS_REGISTER_GS;
  if (of_thread || !is_plain(place.base) || !is_plain(place.index)) return std::nullopt;
  const auto origin = static_cast<std::int64_t>(place.base == ZYDIS_REGISTER_RIP ? end : 0);
  return Instruction::Memory{dwarf_number(place.base), dwarf_number(place.index), place.scale,
                             origin + place.disp.value, operand.size / 8U};
}

void find_flow(const ZydisDecodedInstruction& decoded, Instruction& instruction) {
  using Flow = Instruction::Flow;
  const ZydisInstructionCategory category = decoded.meta.category;
  if (category == ZYDIS_CATEGORY_RET || decoded.mnemonic == ZYDIS_MNEMONIC_UD2) instruction.flow = Flow::stop;
  if (category == ZYDIS_CATEGORY_CALL) instruction.flow = Flow::call;
  if (category == ZYDIS_CATEGORY_COND_BR) instruction.flow = Flow::branch;
  if (category == ZYDIS_CATEGORY_UNCOND_BR) instruction.flow = Flow::jump;
  if (decoded.raw.imm[0].is_relative != 0) instruction.target = instruction.end + decoded.raw.imm[0].value.u;
}

void find_operands(const Decoded& decoded, Instruction& instruction) {
  int accesses = 0;
  for (const ZydisDecodedOperand& operand : std::span(decoded.operands).first(decoded.instruction.operand_count)) {
    const int number = whole_register(operand);
    if (number != Instruction::no_register && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
      instruction.written |= 1 << number;
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
    // What calls and pushes put on the stack is no operand of interest, and does not hide one.
    if (operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && operand.mem.base == ZYDIS_REGISTER_RSP) continue;
    instruction.memory = ++accesses == 1 ? memory_of(operand, instruction.end) : std::nullopt;
    instruction.accesses_memory = operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN;
  }
  if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_NOP) instruction.memory.reset();
}

void find_effect(const Decoded& decoded, Instruction& instruction) {
  using Effect = Instruction::Effect;
  if (decoded.instruction.operand_count_visible != 2) return;
  const ZydisDecodedOperand& to = decoded.operands[0];
  const ZydisDecodedOperand& from = decoded.operands[1];
  const ZydisMnemonic mnemonic = decoded.instruction.mnemonic;
  instruction.destination = whole_register(to);
  instruction.source = whole_register(from);
  if (instruction.destination == Instruction::no_register) return;
  if (mnemonic == ZYDIS_MNEMONIC_XOR && instruction.source == instruction.destination && to.size >= 32)
    instruction.effect = Effect::clear;
  if (to.size != 64) return;
  if (mnemonic == ZYDIS_MNEMONIC_MOV && instruction.source != Instruction::no_register)
    instruction.effect = Effect::copy;
  if (mnemonic == ZYDIS_MNEMONIC_MOV && instruction.memory) instruction.effect = Effect::load;
  if (mnemonic == ZYDIS_MNEMONIC_LEA && instruction.memory) instruction.effect = Effect::address;
  if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) && from.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    instruction.effect = Effect::add;
    instruction.immediate = mnemonic == ZYDIS_MNEMONIC_ADD ? from.imm.value.s : -from.imm.value.s;
  }
}

ZydisFormatter intel_formatter() {
  ZydisFormatter formatter;
  zydis().ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  zydis().ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  for (const auto padding : {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_FORMATTER_PROP_DISP_PADDING,
                             ZYDIS_FORMATTER_PROP_IMM_PADDING}) {
    zydis().ZydisFormatterSetProperty(&formatter, padding, ZYDIS_PADDING_DISABLED);
  }
  return formatter;
}

}  // namespace

std::vector<Instruction> decode_instructions(std::string_view code, std::uint64_t address, int bits) {
  std::vector<Instruction> instructions;
  Decoded decoded;
  for (std::size_t at = 0; at < code.size(); at = instructions.back().end - address) {
    Instruction& instruction = instructions.emplace_back(Instruction{address + at, address + at + 1});
    if (!decoded.read(code.substr(at), bits)) {
      instruction.written = UINT16_MAX;
      continue;
    }
    instruction.end = instruction.address + decoded.instruction.length;
    find_flow(decoded.instruction, instruction);
    find_operands(decoded, instruction);
    find_effect(decoded, instruction);
  }
  return instructions;
}

std::string disassemble(std::string_view code, std::uint64_t address, int bits) {
  static const ZydisFormatter formatter = intel_formatter();
  Decoded decoded;
  if (!decoded.read(code, bits)) return "(bad)";
  std::array<char, 256> text{};
  zydis().ZydisFormatterFormatInstruction(&formatter, &decoded.instruction, decoded.operands.data(),
                                          decoded.instruction.operand_count_visible, text.data(), text.size(), address,
                                          nullptr);
  return text.data();
}

std::size_t first_from(std::span<const Instruction> instructions, std::uint64_t address) {
  const auto earlier = [&](const Instruction& instruction) { return instruction.address < address; };
  return std::partition_point(instructions.begin(), instructions.end(), earlier) - instructions.begin();
}

}  // namespace pmukit
