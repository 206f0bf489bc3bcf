#include "pmukit/tools/profile/symbols/fields.hpp"

#include <algorithm>
#include <set>

#include "pmukit/tools/profile/symbols/instructions.hpp"
#include "pmukit/tools/profile/symbols/variables.hpp"

namespace pmukit {
namespace dwarf {
namespace {

constexpr int result_register = 0;
constexpr int stack_register = FrameState::x86_64.stack_pointer;
constexpr int frame_register = FrameState::x86_64.frame_pointer;
/// rax, rdx, rcx, rsi, rdi and r8 to r11.
constexpr std::uint16_t lost_in_calls = 0x0f37;

/// What is known of a register: that it points `offset` bytes into an object of some type.
struct Pointer {
  const Type* type = nullptr;
  std::int64_t offset = 0;
  bool in_array = false;  ///< A loop steps it from one such object to the next, so their neighbours are alike.
  bool zero = false;      ///< It is null, which agrees with any type.

  friend bool operator==(const Pointer&, const Pointer&) = default;
};

using Registers = std::array<Pointer, Instruction::registers>;

std::uint64_t within_element(std::int64_t offset, const Type& type) {
  const auto size = static_cast<std::int64_t>(std::max<std::uint64_t>(type.size, 1));
  return (offset % size + size) % size;
}

/// What holds where two paths meet.
Pointer agreed(const Pointer& a, const Pointer& b) {
  if (a.zero || b.zero) return a.zero ? b : a;
  if (a.type != b.type || a.offset != b.offset) return {};
  return {a.type, a.offset, a.in_array || b.in_array};
}

/// The field that an operand reaches through a pointer. Whatever would take a guess gives nothing.
std::optional<Field> field_through(const Pointer& pointer, const Instruction::Memory& memory) {
  if (pointer.type == nullptr) return std::nullopt;
  const Type& type = *pointer.type;
  const bool indexed = memory.index != Instruction::no_register;
  const bool plain = type.kind == Type::Kind::scalar || type.kind == Type::Kind::pointer;
  // An index selects an element of a member that is an array. Where there is none, it steps over whole objects.
  const bool repeats = plain || pointer.in_array || (indexed && !type.holds_array);
  const std::int64_t offset = pointer.offset + memory.displacement;
  const bool before_or_after = offset < 0 || (type.kind == Type::Kind::array && type.size != 0 &&
                                              static_cast<std::uint64_t>(offset) >= type.size);
  if (!repeats && before_or_after) return std::nullopt;
  std::optional<Field> field = field_at(type, repeats ? within_element(offset, type) : offset);
  if (!field || (indexed && type.holds_array && !field->in_array)) return std::nullopt;
  if (field->type == nullptr) return indexed ? std::nullopt : field;
  // Vector instructions take several members at once. Any other misfit shows that the pointer was cast.
  constexpr std::uint64_t vector_bytes = 16;
  const bool fits = field->inside == 0 && (memory.bytes == field->type->size || memory.bytes >= vector_bytes);
  const bool raw_bytes = plain && type.size == 1 && memory.bytes != 1;
  return !raw_bytes && (fits || (!indexed && !repeats)) ? field : std::nullopt;
}

/// Debug information says which variable a register holds, but the pointers that a compiler loads on its way have no
/// variable. So the types are followed through the function's moves and loads, along all its paths.
class TypeFlow {
 public:
  TypeFlow(std::vector<Instruction> code, const Entry& function, File& file, Types& types, CallFrames& frames)
      : code_(std::move(code)), file_(file), types_(types), frames_(frames), declared_(code_.size()) {
    std::vector<PlacedObject> objects = placed_objects(function, types);
    std::stable_sort(objects.begin(), objects.end(),
                     [](const PlacedObject& a, const PlacedObject& b) { return a.type->size < b.type->size; });
    for (const PlacedObject& object : objects) declare(object);
    find_blocks();
    // Blocks that no direct jump leads to, as the cases of a switch, start with nothing known.
    for (auto& [first, block] : blocks_) {
      if (block.entry || is_padding(first)) continue;
      block.entry.emplace();
      spread_from(first);
    }
  }

  void name_accesses(std::unordered_map<std::uint64_t, std::string>& names) {
    for (const auto& [first, block] : blocks_) {
      Registers registers = block.entry.value_or(Registers{});
      for (std::size_t index = first; index < block.end; ++index) {
        const auto field = step(index, registers);
        if (field) names[code_[index].address] = types_.name_of(*field);
      }
    }
  }

 private:
  struct Block {
    std::size_t end = 0;
    std::optional<Registers> entry;
  };

  void declare(const PlacedObject& object) {
    if (object.base == PlacedObject::frame || object.base == stack_register) return on_stack_.push_back(object);
    // rbp holds the frame in some functions, and then many variables at once.
    if (object.base == frame_register && object.displacement != 0) return on_stack_.push_back(object);
    for (std::size_t i = first_from(code_, object.first); i < code_.size() && code_[i].address < object.end; ++i)
      declared_[i].emplace_back(object.base, Pointer{object.type, -object.displacement});
  }

  [[nodiscard]] std::optional<std::size_t> target_of(const Instruction& instruction) const {
    if (!instruction.target || instruction.flow == Instruction::Flow::call) return std::nullopt;
    const std::size_t index = first_from(code_, *instruction.target);
    return index < code_.size() && code_[index].address == *instruction.target ? std::optional(index) : std::nullopt;
  }

  void find_blocks() {
    std::vector<int> loops_entered(code_.size() + 1);
    blocks_[0];
    for (std::size_t index = 0; index < code_.size(); ++index) {
      const Instruction::Flow flow = code_[index].flow;
      if (flow == Instruction::Flow::next || flow == Instruction::Flow::call) continue;
      if (index + 1 < code_.size()) blocks_[index + 1];
      const auto target = target_of(code_[index]);
      if (target) blocks_[*target];
      if (!target || *target > index) continue;
      ++loops_entered[*target];
      --loops_entered[index + 1];
    }
    int open_loops = 0;
    for (const int entered : loops_entered) in_loop_.push_back((open_loops += entered) > 0);
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block)
      block->second.end = std::next(block) != blocks_.end() ? std::next(block)->first : code_.size();
  }

  /// What aligns the next block never runs, and must not make it forget anything.
  [[nodiscard]] bool is_padding(std::size_t first) const {
    const auto does_nothing = [](const Instruction& one) {
      return one.flow == Instruction::Flow::next && one.written == 0 && !one.memory;
    };
    return first != 0 && std::all_of(code_.data() + first, code_.data() + blocks_.at(first).end, does_nothing);
  }

  void spread_from(std::size_t start) {
    for (std::set<std::size_t> open{start}; !open.empty();) {
      const std::size_t first = open.extract(open.begin()).value();
      const Block& block = blocks_[first];
      Registers registers = block.entry.value_or(Registers{});
      for (std::size_t index = first; index < block.end; ++index) step(index, registers);
      const Instruction& last = code_[block.end - 1];
      const bool goes_on = last.flow != Instruction::Flow::jump && last.flow != Instruction::Flow::stop;
      if (goes_on && block.end < code_.size() && enter(block.end, registers)) open.insert(block.end);
      if (const auto target = target_of(last); target && enter(*target, registers)) open.insert(*target);
    }
  }

  /// Returns whether that changed what is known at the block's start.
  bool enter(std::size_t first, Registers registers) {
    std::optional<Registers>& entry = blocks_[first].entry;
    for (std::size_t i = 0; entry && i < registers.size(); ++i) registers[i] = agreed((*entry)[i], registers[i]);
    return std::exchange(entry, registers) != registers;
  }

  // A variable overrides what was inferred, unless it is a part of that: the outer object makes the better name.
  void apply_declared(std::size_t index, Registers& registers) const {
    for (const auto& [number, declared] : declared_[index]) {
      Pointer& known = registers[number];
      const std::int64_t start = known.offset - declared.offset;
      const bool is_part =
          known.type != nullptr && (known.in_array || start >= 0) &&
          known.type->contains(*declared.type, known.in_array ? within_element(start, *known.type) : start);
      if (!is_part) known = declared;
    }
  }

  [[nodiscard]] Pointer stack_variable(const Instruction::Memory& memory, std::uint64_t address) const {
    const FrameRule* rule = frames_.rule_at(address);
    const auto frame = rule != nullptr ? rule->relative_frame() : std::nullopt;
    for (auto object = on_stack_.rbegin(); object != on_stack_.rend(); ++object) {
      if (address < object->first || address >= object->end) continue;
      const bool by_frame = object->base == PlacedObject::frame && frame && frame->base == memory.base;
      if (!by_frame && object->base != memory.base) continue;
      const std::int64_t start = object->displacement + (by_frame ? frame->offset : 0);
      if (static_cast<std::uint64_t>(memory.displacement - start) < object->type->size) return {object->type, -start};
    }
    return {};
  }

  /// The pointer to which an operand adds its displacement and index.
  [[nodiscard]] Pointer base_of(const Instruction::Memory& memory, std::uint64_t address, const Registers& registers) {
    if (memory.base == Instruction::no_register) {
      const auto global = types_.global_at(memory.displacement);
      return global ? Pointer{global->type, -static_cast<std::int64_t>(global->address)} : Pointer{};
    }
    const Pointer& base = registers[memory.base];
    if (base.type == nullptr && (memory.base == stack_register || memory.base == frame_register)) {
      if (const Pointer variable = stack_variable(memory, address); variable.type != nullptr) return variable;
    }
    const bool either_may_point = memory.index != Instruction::no_register && memory.scale == 1;
    if (!either_may_point || registers[memory.index].type == nullptr) return base;
    return base.type == nullptr ? registers[memory.index] : Pointer{};
  }

  [[nodiscard]] Pointer returned_by(std::uint64_t address) {
    Unit* unit = file_.unit_at(address);
    const auto function = unit != nullptr ? unit->function_at(address) : std::nullopt;
    return {function ? types_.pointee(types_.type_of(*function)) : nullptr};
  }

  [[nodiscard]] Pointer advanced(std::size_t index, Pointer pointer) const {
    if (pointer.type == nullptr) return {};
    const std::int64_t step = code_[index].immediate;
    if (in_loop_[index] && within_element(step, *pointer.type) == 0) return {pointer.type, pointer.offset, true};
    pointer.offset += step;
    return pointer;
  }

  static Pointer address_in(const Pointer& base, const Instruction::Memory& memory) {
    if (base.type == nullptr) return {};
    const std::int64_t offset = base.offset + memory.displacement;
    if (memory.index == Instruction::no_register) return {base.type, offset, base.in_array};
    // Only an index that counts whole elements is known to leave the offset within one as it is.
    const Type& element = base.type->kind == Type::Kind::array ? *base.type->element : *base.type;
    return within_element(memory.scale, element) == 0 ? Pointer{&element, offset, true} : Pointer{};
  }

  /// Takes the registers past an instruction, and returns the field that it reads or writes.
  std::optional<Field> step(std::size_t index, Registers& registers) {
    using Effect = Instruction::Effect;
    const Instruction& instruction = code_[index];
    apply_declared(index, registers);
    std::optional<Field> field;
    Pointer result{.zero = instruction.effect == Effect::clear};
    if (const auto& memory = instruction.memory) {
      const Pointer base = base_of(*memory, instruction.address, registers);
      if (instruction.effect == Effect::address) {
        result = address_in(base, *memory);
      } else if (instruction.accesses_memory) {
        field = field_through(base, *memory);
      }
    }
    if (instruction.effect == Effect::load && field && field->inside == 0) result = {types_.pointee(field->type)};
    if (instruction.effect == Effect::copy) result = registers[instruction.source];
    if (instruction.effect == Effect::add) result = advanced(index, registers[instruction.destination]);

    const bool calls = instruction.flow == Instruction::Flow::call;
    const std::uint16_t lost = instruction.written | (calls ? lost_in_calls : 0);
    for (int number = 0; number < Instruction::registers; ++number) {
      if ((lost >> number & 1) != 0) registers[number] = {};
    }
    if (instruction.effect != Effect::other && instruction.destination != stack_register)
      registers[instruction.destination] = result;
    if (calls && instruction.target) registers[result_register] = returned_by(*instruction.target);
    return field;
  }

  std::vector<Instruction> code_;
  File& file_;
  Types& types_;
  CallFrames& frames_;
  std::vector<std::vector<std::pair<int, Pointer>>> declared_;  ///< For each instruction, the smaller types first.
  std::vector<PlacedObject> on_stack_;
  std::vector<bool> in_loop_;
  std::map<std::size_t, Block> blocks_;  ///< By their first instruction.
};

}  // namespace
}  // namespace dwarf

Fields::Fields(const ElfFile& file, DebugInfo& debug_info, CallFrames& frames)
    : file_(file),
      debug_info_(debug_info),
      frames_(frames),
      types_(std::make_unique<dwarf::Types>(debug_info.dwarf())) {}

Fields::~Fields() = default;

std::string Fields::of_global(std::uint64_t address) {
  const auto global = types_->global_at(address);
  const auto field = global ? dwarf::field_at(*global->type, address - global->address) : std::nullopt;
  return field ? types_->name_of(*field) : "";
}

std::string Fields::of_instruction(const Symbol& function, std::uint64_t address) {
  if (followed_.insert(&function).second && file_.x86_bits() == 64) {
    dwarf::Unit* unit = debug_info_.dwarf().unit_at(function.address);
    const auto entry = unit != nullptr ? unit->function_at(function.address) : std::nullopt;
    const std::string_view code = file_.bytes_at(function.address, function.size);
    if (entry && !code.empty()) {
      dwarf::TypeFlow(decode_instructions(code, function.address, 64), *entry, debug_info_.dwarf(), *types_, frames_)
          .name_accesses(accessed_);
    }
  }
  const auto found = accessed_.find(address);
  return found != accessed_.end() ? found->second : "";
}

}  // namespace pmukit
