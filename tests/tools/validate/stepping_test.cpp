// The known answers must be true of the machine code. Each kernel runs natively with the trap flag set, and Zydis says
// what each instruction that it executed does.

#include <Zydis/Zydis.h>
#include <ucontext.h>

#include <csignal>
#include <map>
#include <set>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/validate/claims.hpp"

namespace pmukit {
namespace {

using Tally = std::map<std::string, double>;

struct Step {
  std::uint64_t address, rax, rdi, rsp;
};

struct Recording {
  std::uint64_t begin = 0, end = 0;
  std::vector<Step> steps = std::vector<Step>(1 << 16);
  std::size_t size = 0;
};

Recording* recording = nullptr;

void record_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto value = [&](int number) { return static_cast<std::uint64_t>(registers[number]); };
  if (value(REG_RIP) < recording->begin || value(REG_RIP) >= recording->end ||
      recording->size == recording->steps.size())
    return;
  recording->steps[recording->size++] = {value(REG_RIP), value(REG_RAX), value(REG_RDI), value(REG_RSP)};
}

std::vector<Step> single_step(const Kernel& kernel, const std::function<void()>& run) {
  Recording steps{kernel.shape.code_address, kernel.shape.code_address + kernel.shape.code_bytes};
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
  steps.steps.resize(steps.size);
  return steps.steps;
}

/// Adds up what the instructions did, under the names of the claims' roles.
class Executed {
 public:
  explicit Executed(const std::vector<Step>& steps) {
    ZydisDecoderInit(&decoder_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const std::uint64_t next = i + 1 < steps.size() ? steps[i + 1].address : 0;
      Step step = steps[i];
      step.address = add(step, next);
      // The processor takes no trap between a system call and the instruction after it.
      if (instruction_.mnemonic == ZYDIS_MNEMONIC_SYSCALL && step.address != next) add(step, next);
    }
  }

  Tally tally;
  std::set<std::uint64_t> lines, pages;

 private:
  /// Returns the address after the instruction.
  std::uint64_t add(const Step& step, std::uint64_t next) {
    BOOST_TEST_REQUIRE(ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder_, reinterpret_cast<void*>(step.address), 15, &instruction_, operands_)));
    ++tally["instructions"];
    add_branch(next != step.address + instruction_.length);
    add_arithmetic();
    for (const ZydisDecodedOperand& operand : std::span(operands_, instruction_.operand_count)) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) add_access(step, operand);
    }
    return step.address + instruction_.length;
  }

  void add_branch(bool taken) {
    const auto category = instruction_.meta.category;
    tally["conditional"] += category == ZYDIS_CATEGORY_COND_BR;
    tally["calls"] += category == ZYDIS_CATEGORY_CALL;
    tally["returns"] += category == ZYDIS_CATEGORY_RET;
    if (instruction_.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE) return;
    ++tally["branches"];
    ++tally[taken ? "taken" : "not_taken"];
  }

  void add_arithmetic() {
    const auto mnemonic = instruction_.mnemonic;
    const std::string packed = fmt::format("fp_{}", operands_[0].size);
    tally["fp_scalar"] += mnemonic == ZYDIS_MNEMONIC_ADDSD;
    if (mnemonic == ZYDIS_MNEMONIC_ADDPD || mnemonic == ZYDIS_MNEMONIC_VADDPD) ++tally[packed];
    if (mnemonic == ZYDIS_MNEMONIC_VFMADD231PD) tally[packed] += 2;
  }

  void add_access(const Step& step, const ZydisDecodedOperand& operand) {
    const std::map<ZydisRegister, std::uint64_t> bases{
        {ZYDIS_REGISTER_RAX, step.rax}, {ZYDIS_REGISTER_RDI, step.rdi}, {ZYDIS_REGISTER_RSP, step.rsp}};
    const std::uint64_t address = bases.at(operand.mem.base) + operand.mem.disp.value;
    const bool split = address % 64 + operand.size / 8 > 64;
    if (operand.mem.base != ZYDIS_REGISTER_RSP) {
      lines.insert(address / 64);
      pages.insert(address / 4096);
    }
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) {
      ++tally["loads"];
      tally["split_loads"] += split;
      tally["locked_loads"] += (instruction_.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
      tally["blocked_forwards"] += address == stored_at_ && operand.size > stored_bits_;
    }
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      ++tally["stores"];
      tally["split_stores"] += split;
      stored_at_ = address;
      stored_bits_ = operand.size;
    }
  }

  ZydisDecoder decoder_{};
  ZydisDecodedInstruction instruction_{};
  ZydisDecodedOperand operands_[ZYDIS_MAX_OPERAND_COUNT]{};
  std::uint64_t stored_at_ = 0;
  unsigned stored_bits_ = 0;
};

Executed execute(const Kernel& kernel, std::uint64_t bytes, std::uint64_t iterations) {
  Kernel alone = kernel;
  alone.has_partner = false;
  const Workload workload{{{&alone, bytes, iterations}}};
  NativeWorkload native(workload);
  return Executed(single_step(kernel, [&] { native.run(0, iterations); }));
}

/// The difference of two runs, so that what comes before and after the loop cancels.
Tally per_iteration(const Kernel& kernel) {
  const std::uint64_t iterations = kernel.name == "random-branch" ? 1000 : 8;
  Tally tally = execute(kernel, 1 << 16, 1 + iterations).tally;
  for (const auto& [name, count] : execute(kernel, 1 << 16, 1).tally) tally[name] -= count;
  for (auto& [name, count] : tally) count /= static_cast<double>(iterations);
  return tally;
}

bool can_step(const Kernel& kernel) {
  try {
    expect_native_instructions(kernel);
  } catch (const Error& error) {
    BOOST_TEST_MESSAGE(error.what());
    return false;
  }
  return kernel.name != "handover";  // It spins for as long as its partner takes.
}

const std::map<std::string, Signal>& signals_of_roles() {
  using enum Signal;
  static const std::map<std::string, Signal> all{{"instructions", instructions},
                                                 {"branches", branches},
                                                 {"conditional", conditional_branches},
                                                 {"taken", taken_branches},
                                                 {"not_taken", untaken_branches},
                                                 {"calls", calls},
                                                 {"returns", returns},
                                                 {"loads", loads},
                                                 {"stores", stores},
                                                 {"split_loads", split_loads},
                                                 {"split_stores", split_stores},
                                                 {"locked_loads", locked_loads},
                                                 {"blocked_forwards", blocked_loads},
                                                 {"fp_scalar", fp_scalar},
                                                 {"fp_128", fp_128},
                                                 {"fp_256", fp_256},
                                                 {"fp_512", fp_512}};
  return all;
}

BOOST_AUTO_TEST_SUITE(stepping)

BOOST_AUTO_TEST_CASE(the_claims_are_true_of_the_machine_code) {
  int compared = 0;
  for (const Claim& claim : load_claims({}, {}).claims) {
    if (claim.form != Claim::Form::count || !signals_of_roles().contains(claim.name)) continue;
    for (const Claim::Count& count : claim.counts) {
      if (!can_step(kernel_named(count.kernel))) continue;
      BOOST_TEST(per_iteration(kernel_named(count.kernel))[claim.name] == count.expected.value_or(-1),
                 claim.name << " on " << count.kernel);
      ++compared;
    }
  }
  BOOST_TEST(compared >= 60);
}

BOOST_AUTO_TEST_CASE(the_simulator_runs_what_the_machine_code_does) {
  BOOST_TEST(built_in_kernels().size() >= 20U);
  for (const Kernel& kernel : built_in_kernels()) {
    if (!can_step(kernel)) continue;
    Tally tally = per_iteration(kernel);
    // Three standard deviations of 1000 tosses of a coin.
    const double allowed = kernel.name == "random-branch" ? 0.048 : 0;
    for (const auto& [role, signal] : signals_of_roles())
      BOOST_TEST(std::abs(tally[role] - kernel.shape.code[signal]) <= allowed,
                 role << " on " << kernel.name << " is " << tally[role]);
  }
}

BOOST_AUTO_TEST_CASE(a_lap_visits_every_line_or_page_once) {
  for (const char* name : {"chase", "l2-chase", "stream", "stream-store", "stream-nt"}) {
    BOOST_TEST(execute(kernel_named(name), 16384, 256).lines.size() == 256U, name);
    BOOST_TEST(execute(kernel_named(name), 16384, 300).lines.size() == 256U, name);
  }
  for (const char* name : {"tlb-4k", "tlb-2m"})
    BOOST_TEST(execute(kernel_named(name), 64 * 4096, 64).pages.size() == 64U, name);
  for (const char* name : {"split-load", "split-store"})
    BOOST_TEST(execute(kernel_named(name), 4096, 4).pages.size() == 1U, name);
}

BOOST_AUTO_TEST_CASE(floating_point_kernels_leave_the_control_register_as_it_was) {
  const unsigned before = __builtin_ia32_stmxcsr();
  std::ignore = execute(kernel_named("fp-scalar"), 4096, 2);
  BOOST_TEST(__builtin_ia32_stmxcsr() == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
