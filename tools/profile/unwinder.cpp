#include "pmukit/tools/profile/unwinder.hpp"

#include <algorithm>
#include <bit>

namespace pmukit {
namespace {

constexpr std::size_t deepest_stack = 1024;

/// The registers and stack of a sample's user mode; nothing for a thread that has none.
std::optional<FrameState> user_state(const perf_event_attr& attr, const SampleStack& stack) {
  // The bit of sample_regs_user for each of DWARF's numbers.
  constexpr std::array bits_64{0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8};
  constexpr std::array bits_32{0, 2, 3, 1, 7, 6, 4, 5, 8};
  const bool narrow = stack.abi == PERF_SAMPLE_REGS_ABI_32;
  const std::span<const int> bits = narrow ? std::span<const int>(bits_32) : bits_64;
  if (stack.registers.empty()) return std::nullopt;
  FrameState state{.abi = narrow ? FrameState::x86_32 : FrameState::x86_64, .stack = stack.memory};
  for (std::size_t number = 0; number < bits.size(); ++number) {
    const std::uint64_t own_bit = std::uint64_t{1} << bits[number];
    if ((attr.sample_regs_user & own_bit) == 0) continue;
    const std::size_t index = std::popcount(attr.sample_regs_user & (own_bit - 1));
    state.registers[number] = perf_data::load<std::uint64_t>(stack.registers.data() + index * sizeof(std::uint64_t));
  }
  const auto top = state.registers[state.abi.stack_pointer];
  if (!top || !state.registers[state.abi.instruction_pointer]) return std::nullopt;
  state.stack_start = *top;
  return state;
}

bool is_x86(const std::string& arch) { return arch.empty() || arch == "x86_64" || arch.ends_with("86"); }

}  // namespace

void Unwinder::find_callers(std::span<Sample> samples, std::span<const SampleStack> stacks) {
  frames_.clear();
  ends_.clear();
  for (std::size_t i = 0; i < samples.size(); ++i) {
    add_callers(samples[i], stacks[i]);
    ends_.push_back(frames_.size());
  }
  const auto lock = profiles_.lock();
  Stacks& all = profiles_.stacks();
  for (std::size_t i = 0; i < samples.size(); ++i) {
    // A stack mostly starts as the one before it did, and that part needs no search.
    const std::size_t depth = ends_[i] - (i > 0 ? ends_[i - 1] : 0);
    Stacks::Path path = Stacks::empty;
    for (std::size_t level = 0; level < depth; ++level) {
      const std::uint64_t call = frames_[ends_[i] - 1 - level].word;
      if (level >= last_stack_.size() || last_stack_[level].first != call) {
        last_stack_.resize(level);
        last_stack_.emplace_back(call, all.extend(path, call));
      }
      path = last_stack_[level].second;
    }
    samples[i].callers = path;
  }
  all.endings.whole += std::exchange(endings_.whole, 0);
  all.endings.cut += std::exchange(endings_.cut, 0);
  all.endings.foreign += std::exchange(endings_.foreign, 0);
}

void Unwinder::add_callers(const Sample& sample, const SampleStack& stack) {
  if (sample.mode() > PERF_RECORD_MISC_USER) return;
  const perf_event_attr& attr = profile_.file().header().events[sample.event].attr;
  const std::size_t first = frames_.size();
  add_chain(sample, stack.chain);
  if (!stack.branches.empty() && (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0) {
    // The records replace the chain's user part, but for the place at which the kernel was entered.
    const auto in_user_mode = [](CodePlace place) { return !in_kernel_half(place.address()); };
    const std::size_t user =
        std::find_if(frames_.data() + first, frames_.data() + frames_.size(), in_user_mode) - frames_.data();
    const bool entered = sample.mode() != PERF_RECORD_MISC_USER && user < frames_.size();
    frames_.resize(user + (entered ? 1 : 0));
    add_branches(sample, stack.branches, entered ? frames_.back() : locator_.place_of(sample));
  } else if (attr.exclude_callchain_user != 0 && !stack.memory.empty()) {
    if (!is_x86(profile_.file().header().arch)) {
      ++endings_.foreign;
    } else if (const auto state = user_state(attr, stack)) {
      add_unwound(sample, *state);
    }
  }
}

// The first address of each context is where it was stopped, and in the sample's own context that is the sample. The
// others are return addresses, which may lie in the next line or function, so the byte before stands for the call.
void Unwinder::add_chain(const Sample& sample, std::string_view chain) {
  const std::uint64_t own_context = sample.mode() == PERF_RECORD_MISC_USER ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL;
  std::uint64_t context = own_context;
  bool stopped_here = true;
  for (; !chain.empty(); chain.remove_prefix(sizeof(std::uint64_t))) {
    const auto word = perf_data::load<std::uint64_t>(chain.data());
    if (word >= PERF_CONTEXT_MAX) {
      context = word;
      stopped_here = true;
      continue;
    }
    const bool stopped = std::exchange(stopped_here, false);
    // The interrupt of a precise sample comes late, and may find the thread in the kernel.
    const bool relevant = context == PERF_CONTEXT_USER || context == own_context;
    if (!relevant || word == 0 || (stopped && context == own_context)) continue;
    const std::uint32_t pid = context == PERF_CONTEXT_USER ? sample.pid : perf_data::no_id;
    frames_.push_back(locator_.place_of(pid, stopped ? word : word - 1, sample.moment));
  }
}

// Each record is a call that has not returned. If the newest went to another function than the one that runs, that
// function has jumped on, as a stub or a tail call does; perf shows it, and so do we.
void Unwinder::add_branches(const Sample& sample, std::string_view branches, CodePlace innermost) {
  const CodePlace called =
      locator_.place_of(sample.pid, perf_data::load<perf_branch_entry>(branches.data()).to, sample.moment);
  if (!in_one_function(called, innermost)) frames_.push_back(called);
  for (; !branches.empty(); branches.remove_prefix(sizeof(perf_branch_entry)))
    frames_.push_back(
        locator_.place_of(sample.pid, perf_data::load<perf_branch_entry>(branches.data()).from, sample.moment));
}

void Unwinder::add_unwound(const Sample& sample, FrameState state) {
  const FrameState::Abi abi = state.abi;
  const auto value = [&](std::size_t number) { return state.registers[number].value_or(0); };
  CodePlace place = locator_.place_of(sample.pid, value(abi.instruction_pointer), sample.moment);
  if (sample.mode() != PERF_RECORD_MISC_USER) frames_.push_back(place);
  for (std::size_t depth = 0; depth < deepest_stack; ++depth) {
    const FrameRule* rule = rule_at(place);
    // The loader's entry has no rule, and a frame pointer of 0 is the ABI's other mark of the outermost frame.
    if (rule != nullptr ? rule->outermost : state.registers[abi.frame_pointer] == 0U) {
      ++endings_.whole;
      return;
    }
    const std::uint64_t stack_pointer = value(abi.stack_pointer);
    if (!(rule != nullptr ? rule->unwind(state) : FrameRule::by_frame_pointer(abi).unwind(state))) break;
    const bool interrupted = rule != nullptr && rule->returns_from_signal;
    if (value(abi.stack_pointer) < stack_pointer && !interrupted) break;
    place = locator_.place_of(sample.pid, value(abi.instruction_pointer) - (interrupted ? 0 : 1), sample.moment);
    if (place.binary() == Binaries::unknown) break;
    frames_.push_back(place);
  }
  ++endings_.cut;
}

const FrameRule* Unwinder::rule_at(CodePlace place) {
  auto [entry, added] = rules_.try_emplace(place.word);
  if (added) {
    const auto lock = profiles_.lock();
    Binary& binary = profiles_.binaries()[place.binary()];
    if (CallFrames* frames = binary.call_frames()) entry.value() = frames->rule_at(binary.address_of(place.address()));
  }
  return entry->second;
}

bool Unwinder::in_one_function(CodePlace a, CodePlace b) {
  if (a.binary() != b.binary()) return false;
  const auto lock = profiles_.lock();
  Binary& binary = profiles_.binaries()[a.binary()];
  return binary.function(binary.address_of(a.address())) == binary.function(binary.address_of(b.address()));
}

}  // namespace pmukit
