#include "pmukit/tools/profile/symbols/data_types.hpp"

#include <algorithm>

#include "pmukit/msr/support/text.hpp"

namespace pmukit::dwarf {
namespace {

constexpr std::uint64_t without_end = std::uint64_t{1} << 48;
constexpr int deepest_type = 64;

bool is_record(int tag) { return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type; }

bool is_alias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

bool is_pointer(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

/// The names with which the standard library builds its classes would only hide those of the program.
bool is_reserved(std::string_view name) { return name.starts_with("__") || name.starts_with("_M_"); }

/// "space::Outer::" for what is declared there. Entries have no link upward, but lie in the order of the tree.
std::string scope_prefix(const Entry& entry) {
  std::string prefix;
  Entry scope = entry.unit();
  for (int depth = 0; depth < max_depth; ++depth) {
    std::optional<Entry> holder;
    scope.for_each_child([&](const Entry& child) {
      if (child.die.addr <= entry.die.addr) holder = child;
    });
    if (!holder || holder->die.addr == entry.die.addr) break;
    scope = *holder;
    const std::string_view name = scope.text(DW_AT_name);
    if (!name.empty() && (scope.tag() == DW_TAG_namespace || is_record(scope.tag()))) prefix.append(name).append("::");
  }
  return prefix;
}

std::string scoped_name(const Entry& entry) {
  const std::string_view name = entry.text(DW_AT_name);
  if (name.empty()) return "(unnamed)";
  return scope_prefix(entry.referred(DW_AT_specification).value_or(entry)).append(name);
}

/// Sets the bytes that a member touches. False if its place is only known at run time, as a virtual base's is.
bool place_member(const Entry& entry, Type::Member& member) {
  const auto offset = entry.number(DW_AT_data_member_location);
  if (!offset && entry.has_own(DW_AT_data_member_location)) return false;
  member.offset = offset.value_or(0);
  member.size = member.type->size;
  const auto bits = entry.number(DW_AT_bit_size);
  if (!bits) return true;
  std::uint64_t first_bit = entry.number(DW_AT_data_bit_offset).value_or(8 * member.offset);
  // Before DWARF 5, bits are counted from the top of a word.
  if (const auto from_top = entry.number(DW_AT_bit_offset))
    first_bit += 8 * entry.number(DW_AT_byte_size).value_or(member.size) - *from_top - *bits;
  member.offset = first_bit / 8;
  member.size = (first_bit + *bits + 7) / 8 - member.offset;
  return true;
}

std::optional<Field> member_field(const Type& record, const Type::Member& member, std::uint64_t offset) {
  if (offset - member.offset >= member.size) return std::nullopt;
  std::optional<Field> field = field_at(*member.type, offset - member.offset);
  if (!field || member.inherited) return field;
  field->owner = &record;
  if (member.name.empty()) return field;
  const bool tells_more = !field->path.empty() && !is_reserved(field->path);
  field->path = std::string(member.name) + (tells_more ? "." + field->path : "");
  return field;
}

}  // namespace

bool Type::contains(const Type& inner, std::uint64_t offset) const {
  if (this == &inner) return offset == 0;
  if (kind == Kind::array) return element->contains(inner, offset % element->size);
  return std::any_of(members.begin(), members.end(), [&](const Member& member) {
    return offset - member.offset < member.size && member.type->contains(inner, offset - member.offset);
  });
}

std::optional<Field> field_at(const Type& type, std::uint64_t offset) {
  if (type.kind == Type::Kind::array) {
    std::optional<Field> field = field_at(*type.element, offset % type.element->size);
    if (field) field->in_array = true;
    return field;
  }
  if (type.kind != Type::Kind::record)
    return offset < type.size ? std::optional(Field{&type, "", &type, offset}) : std::nullopt;
  std::optional<Field> first;
  std::vector<std::string> paths;
  for (const Type::Member& member : type.members) {
    const std::optional<Field> field = member_field(type, member, offset);
    if (field && add_once(paths, field->path) && !first) first = field;
  }
  if (paths.size() <= 1) return first;
  // The members of a union, and bit fields in one byte, cannot be told apart.
  constexpr std::size_t most_named = 3;
  if (paths.size() > most_named) paths = {paths[0], paths[1], "..."};
  return Field{&type, join(paths, "|")};
}

const Type* Types::type_of(const Entry& entry, int depth) {
  std::optional<Entry> type = entry.referred(DW_AT_type);
  std::optional<Entry> alias;
  for (; type && is_alias(type->tag()) && depth < deepest_type; ++depth) {
    if (type->tag() == DW_TAG_typedef) alias = type;
    type = type->referred(DW_AT_type);
  }
  if (!type || depth >= deepest_type) return nullptr;
  const Entry whole = type->referred(DW_AT_signature).value_or(*type);
  const bool named_by_alias = !is_pointer(whole.tag()) && whole.text(DW_AT_name).empty();
  const Entry naming = named_by_alias ? alias.value_or(whole) : whole;
  if (const auto known = by_entry_.find(naming.die.addr); known != by_entry_.end()) return known->second;
  by_entry_[naming.die.addr] = nullptr;  // Only in a damaged file does a record hold itself.
  const Type* layout = layout_of(whole, naming, depth + 1);
  return by_entry_[naming.die.addr] = layout;
}

const Type* Types::layout_of(const Entry& entry, const Entry& naming, int depth) {
  const int tag = entry.tag();
  if (is_record(tag) && entry.has_own(DW_AT_declaration)) {
    const auto definition = definition_of(entry);
    return definition ? layout_of(*definition, *definition, depth) : nullptr;
  }
  Type type{.entry = naming};
  Dwarf_Word size = 0;
  if (libdw().dwarf_aggregate_size(&entry.die, &size) == 0) type.size = std::min(size, without_end);
  if (is_pointer(tag)) type.kind = Type::Kind::pointer;
  if (is_record(tag)) read_members(entry, type, depth);
  if (tag == DW_TAG_array_type) {
    type.kind = Type::Kind::array;
    type.holds_array = true;
    type.element = type_of(entry, depth);
    if (type.element == nullptr || type.element->size == 0) return nullptr;
  } else if (type.size == 0) {
    return nullptr;
  }
  return &types_.emplace_back(std::move(type));
}

void Types::read_members(const Entry& entry, Type& type, int depth) {
  type.kind = Type::Kind::record;
  entry.for_each_child([&](const Entry& child) {
    const bool inherited = child.tag() == DW_TAG_inheritance;
    if ((!inherited && child.tag() != DW_TAG_member) || child.has_own(DW_AT_declaration)) return;
    Type::Member member{.name = child.text(DW_AT_name), .type = type_of(child, depth), .inherited = inherited};
    if (member.type == nullptr || !place_member(child, member)) return;
    type.holds_array = type.holds_array || member.type->holds_array;
    type.members.push_back(member);
  });
  if (type.members.empty()) return;
  Type::Member& last = type.members.back();
  if (last.type->kind == Type::Kind::array && last.size <= last.type->element->size) last.size = without_end;
}

const Type* Types::pointee(const Type* type) {
  return type != nullptr && type->kind == Type::Kind::pointer ? type_of(type->entry) : nullptr;
}

std::optional<Entry> Types::definition_of(const Entry& declaration) {
  index_units();
  const auto found = definitions_.find(scoped_name(declaration));
  return found != definitions_.end() ? found->second : std::nullopt;
}

std::optional<Types::Global> Types::global_at(std::uint64_t address) {
  index_units();
  const auto after = globals_.upper_bound(address);
  if (after == globals_.begin()) return std::nullopt;
  const Global global{std::prev(after)->first, type_of(std::prev(after)->second)};
  return global.type != nullptr && address - global.address < global.type->size ? std::optional(global) : std::nullopt;
}

std::string Types::type_name(const Type& type, int depth) {
  if (const auto known = names_.find(&type); known != names_.end()) return known->second;
  const bool derived = type.kind == Type::Kind::pointer || type.kind == Type::Kind::array;
  const Type* base = type.kind == Type::Kind::array ? type.element : pointee(&type);
  std::string name = !derived                                  ? scoped_name(type.entry)
                     : base != nullptr && depth < deepest_type ? type_name(*base, depth + 1)
                                                               : "void";
  if (derived) name += type.kind == Type::Kind::array ? "[]" : "*";
  return names_[&type] = name;
}

std::string Types::name_of(const Field& field) {
  return type_name(*field.owner) + (field.path.empty() ? "" : "::" + field.path);
}

void Types::index_units() {
  if (std::exchange(indexed_, true)) return;
  for (const Unit& unit : file_.units()) {
    if (const auto contents = unit.contents()) index_scope(*contents, "", 0);
  }
}

void Types::index_scope(const Entry& scope, const std::string& prefix, int depth) {
  if (depth > max_depth) return;
  scope.for_each_child([&](const Entry& child) {
    const int tag = child.tag();
    if (tag == DW_TAG_variable) index_variable(child);
    if (tag == DW_TAG_subprogram && !child.has_own(DW_AT_declaration)) {
      child.for_each_child([&](const Entry& local) {
        if (local.tag() == DW_TAG_variable) index_variable(local);
      });
    }
    if (tag != DW_TAG_namespace && tag != DW_TAG_module && !is_record(tag)) return;
    const std::string name = prefix + std::string(child.text(DW_AT_name));
    if (!is_record(tag)) return index_scope(child, name == prefix ? prefix : name + "::", depth + 1);
    if (child.has_own(DW_AT_declaration) || name == prefix) return;
    std::optional<Entry>& known = definitions_.try_emplace(name, child).first->second;
    if (known && known->number(DW_AT_byte_size) != child.number(DW_AT_byte_size)) known.reset();
  });
}

void Types::index_variable(const Entry& variable) {
  auto location = variable.has_own(DW_AT_location) ? variable.attribute(DW_AT_location) : std::nullopt;
  if (!location || location->form == DW_FORM_sec_offset || location->form == DW_FORM_loclistx) return;
  Dwarf_Addr base = 0, start = 0, end = 0;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (libdw().dwarf_getlocations(&*location, 0, &base, &start, &end, &operations, &count) <= 0 || count != 1) return;
  Dwarf_Addr address = operations->atom == DW_OP_addr ? operations->number : 0;
  Dwarf_Attribute indexed;
  if ((operations->atom == DW_OP_addrx || operations->atom == DW_OP_GNU_addr_index) &&
      libdw().dwarf_getlocation_attr(&*location, operations, &indexed) == 0) {
    libdw().dwarf_formaddr(&indexed, &address);
  }
  if (address > 1) globals_.emplace(address, variable);
}

}  // namespace pmukit::dwarf
