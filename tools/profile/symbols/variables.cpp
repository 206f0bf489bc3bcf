#include "pmukit/tools/profile/symbols/variables.hpp"

#include <span>

#include "pmukit/tools/profile/symbols/instructions.hpp"

namespace pmukit::dwarf {
namespace {

using Operations = std::span<const Dwarf_Op>;

/// Calls `visit` with each stretch of code and the location there. A location for all of its scope ends at UINT64_MAX.
template <typename Visit>
void for_each_location(const Entry& entry, unsigned name, Visit visit) {
  auto attribute = entry.has_own(name) ? entry.attribute(name) : std::nullopt;
  Dwarf_Addr base = 0, start = 0, end = 0;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  for (std::ptrdiff_t next = 0; attribute && (next = libdw().dwarf_getlocations(&*attribute, next, &base, &start, &end,
                                                                                &operations, &count)) > 0;) {
    visit(start, end, Operations(operations, count));
  }
}

/// The general register that an operation names, if it is one of those that start with `first_code`.
std::optional<int> register_of(const Dwarf_Op& operation, int first_code) {
  const int number = operation.atom - first_code;
  return number >= 0 && number < Instruction::registers ? std::optional(number) : std::nullopt;
}

class ObjectFinder {
 public:
  ObjectFinder(const Entry& function, Types& types) : types_(types) {
    for_each_location(function, DW_AT_frame_base, [&](std::uint64_t /*first*/, std::uint64_t end, Operations base) {
      if (end != UINT64_MAX || base.size() != 1) return;
      frame_base_ = base[0].atom == DW_OP_call_frame_cfa ? PlacedObject::frame : register_of(base[0], DW_OP_reg0);
    });
    read_scope(function, 0);
  }

  std::vector<PlacedObject> objects;

 private:
  void read_scope(const Entry& scope, int depth) {
    if (depth > max_depth) return;
    scope.for_each_child([&](const Entry& child) {
      const int tag = child.tag();
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) read_variable(child, scope);
      if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) read_scope(child, depth + 1);
    });
  }

  void read_variable(const Entry& variable, const Entry& scope) {
    for_each_location(variable, DW_AT_location, [&](std::uint64_t first, std::uint64_t end, Operations location) {
      const Type* type = types_.type_of(variable);
      if (type == nullptr) return;
      const auto read = [&](std::uint64_t low, std::uint64_t high) { read_pieces(location, {low, high}, *type); };
      if (end == UINT64_MAX) return scope.for_each_range(read);
      read(first, end);
    });
  }

  // A structure that lives in several registers is described piece by piece.
  void read_pieces(Operations location, const PlacedObject& when, const Type& type) {
    std::uint64_t offset = 0;
    std::size_t start = 0;
    for (std::size_t at = 0; at < location.size(); ++at) {
      if (location[at].atom == DW_OP_bit_piece) return;
      if (location[at].atom != DW_OP_piece) continue;
      read_pointer(location.subspan(start, at - start), when, type, offset);
      offset += location[at].number;
      start = at + 1;
    }
    if (start != 0) return;
    read_pointer(location, when, type, 0);
    if (location.size() == 1) add_in_memory(location[0], when, &type);
  }

  /// For a part of a variable that is a pointer, and is in a register or is computed from one.
  void read_pointer(Operations location, PlacedObject when, const Type& variable, std::uint64_t offset) {
    const auto holder = location.size() == 1 ? register_of(location[0], DW_OP_reg0) : std::nullopt;
    const bool computed = location.size() == 2 && location[1].atom == DW_OP_stack_value;
    if (!holder && !computed) return;
    const auto part = field_at(variable, offset);
    when.type = part && part->inside == 0 ? types_.pointee(part->type) : nullptr;
    if (when.type == nullptr) return;
    if (!holder) return add_in_memory(location[0], when, when.type);
    when.base = *holder;
    objects.push_back(when);
  }

  void add_in_memory(const Dwarf_Op& address, const PlacedObject& when, const Type* type) {
    if (const auto base = address.atom == DW_OP_fbreg ? frame_base_ : register_of(address, DW_OP_breg0))
      objects.push_back({when.first, when.end, *base, static_cast<std::int64_t>(address.number), type});
  }

  Types& types_;
  std::optional<int> frame_base_;
};

}  // namespace

std::vector<PlacedObject> placed_objects(const Entry& function, Types& types) {
  return ObjectFinder(function, types).objects;
}

}  // namespace pmukit::dwarf
