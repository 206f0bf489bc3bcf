#include "pmukit/tests/tools/validate/stepper.hpp"

#include <Zydis/Zydis.h>
#include <ucontext.h>

#include <csignal>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit::testing {
namespace {

struct Step {
  std::uint64_t address = 0, rax = 0, rdi = 0, r9 = 0, rsp = 0;
};

/// The steps from the kernel's entry until it returns, wherever its code lies.
struct Recording {
  std::uint64_t entry = 0;
  std::vector<Step> steps = std::vector<Step>(1 << 15);
  std::size_t size = 0;
  bool returned = false;
};

Recording* recording = nullptr;

void record_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto value = [&](int number) { return static_cast<std::uint64_t>(registers[number]); };
  if (recording->size == 0 && value(REG_RIP) != recording->entry) return;
  recording->returned = recording->returned || (recording->size > 0 && value(REG_RSP) > recording->steps[0].rsp);
  if (recording->returned || recording->size == recording->steps.size()) return;
  recording->steps[recording->size++] = {value(REG_RIP), value(REG_RAX), value(REG_RDI), value(REG_R9), value(REG_RSP)};
}

std::vector<Step> single_step(const Kernel& kernel, const std::function<void()>& run) {
  Recording steps{kernel.shape.code_address};
  recording = &steps;
  struct sigaction action {
  }, before{};
  action.sa_sigaction = record_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, &before);
  asm volatile("pushfq; orq $0x100, (%%rsp); popfq" ::: "memory", "cc");
  run();
  asm volatile("pushfq; andq $~0x100, (%%rsp); popfq" ::: "memory", "cc");
  sigaction(SIGTRAP, &before, nullptr);
  recording = nullptr;
  BOOST_TEST_REQUIRE(steps.size < steps.steps.size());
  steps.steps.resize(steps.size);
  return steps.steps;
}

struct Instruction {
  explicit Instruction(std::uint64_t at) : address(at) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, reinterpret_cast<void*>(at), 15, &decoded, operands)))
      BOOST_FAIL("a kernel has bytes that are no instruction");
  }
  [[nodiscard]] std::uint64_t end() const { return address + decoded.length; }
  [[nodiscard]] bool is_branch() const { return decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE; }

  std::uint64_t address;
  ZydisDecodedInstruction decoded{};
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]{};
};

class Tallier {
 public:
  explicit Tallier(const std::vector<Step>& steps) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const std::uint64_t next = i + 1 < steps.size() ? steps[i + 1].address : 0;
      const Instruction instruction(steps[i].address);
      add(instruction, steps[i], next);
      // The processor takes no trap between a system call and the instruction after it.
      if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL && instruction.end() != next)
        add(Instruction(instruction.end()), steps[i], next);
    }
  }

  Executed executed;

 private:
  void add(const Instruction& instruction, const Step& step, std::uint64_t next) {
    const std::string mnemonic = ZydisMnemonicGetString(instruction.decoded.mnemonic);
    Tally& tally = executed.tally;
    ++tally["instructions"];
    ++tally[mnemonic];
    ++tally[fmt::format("{}/{}", mnemonic, instruction.operands[0].size)];
    tally["x87"] += instruction.decoded.meta.category == ZYDIS_CATEGORY_X87_ALU;
    if (instruction.is_branch()) add_branch(instruction, next != instruction.end());
    add_arithmetic(mnemonic, instruction.operands[0].size);
    if (mnemonic == "lea" || mnemonic == "nop" || mnemonic.starts_with("prefetch")) return;
    for (const ZydisDecodedOperand& operand : std::span(instruction.operands, instruction.decoded.operand_count)) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) add_access(instruction, step, operand);
    }
  }

  void add_branch(const Instruction& branch, bool taken) {
    Tally& tally = executed.tally;
    const auto category = branch.decoded.meta.category;
    ++tally["branches"];
    ++tally[taken ? "taken" : "not_taken"];
    tally["conditional"] += category == ZYDIS_CATEGORY_COND_BR;
    tally["conditional_taken"] += category == ZYDIS_CATEGORY_COND_BR && taken;
    tally["calls"] += category == ZYDIS_CATEGORY_CALL;
    tally["returns"] += category == ZYDIS_CATEGORY_RET;
    tally["indirect"] += category != ZYDIS_CATEGORY_RET && branch.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
  }

  /// The last two letters of a mnemonic say whether it is scalar or packed, and of doubles, singles or halves.
  void add_arithmetic(std::string_view mnemonic, unsigned bits) {
    if (mnemonic.starts_with('v')) mnemonic.remove_prefix(1);
    if (mnemonic.size() < 5) return;
    const std::map<std::string_view, double> operations{{"add", 1}, {"mul", 1}, {"div", 1}, {"fmadd231", 2}};
    const std::map<char, std::string> precisions{{'d', "fp"}, {'s', "single"}, {'h', "half"}};
    const auto operation = operations.find(mnemonic.substr(0, mnemonic.size() - 2));
    if (operation == operations.end()) return;
    const std::string width = mnemonic[mnemonic.size() - 2] == 's' ? "scalar" : std::to_string(bits);
    executed.tally[precisions.at(mnemonic.back()) + "_" + width] += operation->second;
  }

  void add_access(const Instruction& instruction, const Step& step, const ZydisDecodedOperand& operand) {
    const std::map<ZydisRegister, std::uint64_t> bases{{ZYDIS_REGISTER_RAX, step.rax},
                                                       {ZYDIS_REGISTER_RDI, step.rdi},
                                                       {ZYDIS_REGISTER_R9, step.r9},
                                                       {ZYDIS_REGISTER_RSP, step.rsp},
                                                       {ZYDIS_REGISTER_RIP, instruction.end()}};
    const std::uint64_t address = bases.at(operand.mem.base) + operand.mem.disp.value;
    const bool split = address % 64 + operand.size / 8 > 64;
    Tally& tally = executed.tally;
    if (operand.mem.base != ZYDIS_REGISTER_RSP) {
      executed.lines.insert(address / 64);
      executed.pages.insert(address / 4096);
    }
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) {
      ++tally["loads"];
      tally["split_loads"] += split;
      tally["locked_loads"] += (instruction.decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
      tally["blocked_forwards"] += address == stored_at_ && operand.size > stored_bits_;
      tally["aliased_loads"] += address != stored_at_ && stored_at_ != 0 && address % 4096 == stored_at_ % 4096;
    }
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      ++tally["stores"];
      tally["split_stores"] += split;
      tally["stores_into_code"] += address / 64 == instruction.address / 64;
      stored_at_ = address;
      stored_bits_ = operand.size;
    }
  }

  std::uint64_t stored_at_ = 0;
  unsigned stored_bits_ = 0;
};

/// From the target of the last jnz to that jnz.
std::vector<Instruction> loop_of(const Kernel& kernel) {
  std::vector<Instruction> all;
  const std::uint64_t end = kernel.shape.code_address + kernel.shape.code_bytes;
  for (std::uint64_t at = kernel.shape.code_address; at < end; at = all.back().end()) all.emplace_back(at);
  while (all.back().decoded.mnemonic != ZYDIS_MNEMONIC_JNZ) all.pop_back();
  const std::uint64_t head = all.back().end() + all.back().operands[0].imm.value.s;
  std::erase_if(all, [&](const Instruction& one) { return one.address < head; });
  BOOST_TEST_REQUIRE(std::count_if(all.begin(), all.end(), [](const auto& one) { return one.is_branch(); }) == 1);
  return all;
}

bool runs_here(const Kernel& kernel) {
  try {
    expect_native_instructions(kernel);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tally read_one_iteration(const Kernel& kernel) {
  std::vector<Step> steps;
  for (const Instruction& instruction : loop_of(kernel)) steps.push_back({instruction.address});
  return Tallier(steps).executed.tally;
}

}  // namespace

Executed execute(const Kernel& kernel, std::uint64_t bytes, std::uint64_t iterations) {
  Kernel alone = kernel;
  alone.has_partner = alone.remote = false;
  const Workload workload{{{&alone, bytes, iterations}}};
  NativeWorkload native(workload);
  const std::vector<Step> steps = single_step(kernel, [&] { native.run(0, iterations); });
  Executed executed = Tallier(steps).executed;
  for (const Step& step : steps) {
    ++executed.visits[step.address];
    if (step.address - steps[0].rdi >= bytes) continue;
    executed.code_lines.insert(step.address / 64);
    executed.code_pages.insert(step.address / 4096);
  }
  return executed;
}

Tally per_iteration(const Kernel& kernel) {
  static std::map<std::string_view, Tally> known;
  if (known.contains(kernel.name)) return known[kernel.name];
  if (!runs_here(kernel)) return known[kernel.name] = read_one_iteration(kernel);
  const bool long_loop = kernel.shape.code[Signal::instructions] > 100;
  const std::uint64_t iterations = kernel.name == "random-branch" ? 1000 : long_loop ? 1 : 8;
  Tally tally = execute(kernel, 1 << 16, 1 + iterations).tally;
  for (const auto& [name, count] : execute(kernel, 1 << 16, 1).tally) tally[name] -= count;
  for (auto& [name, count] : tally) count /= static_cast<double>(iterations);
  return known[kernel.name] = tally;
}

std::vector<std::string> loop_text(const Kernel& kernel) {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
  std::vector<std::string> text;
  for (const Instruction& one : loop_of(kernel)) {
    std::array<char, 128> line{};
    ZydisFormatterFormatInstruction(&formatter, &one.decoded, one.operands, one.decoded.operand_count_visible,
                                    line.data(), line.size(), 0, nullptr);
    text.emplace_back(one.is_branch() ? "jnz top" : line.data());
  }
  return text;
}

}  // namespace pmukit::testing
