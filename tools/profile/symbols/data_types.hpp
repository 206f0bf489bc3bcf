#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/tools/profile/symbols/dwarf_file.hpp"

namespace pmukit::dwarf {

/// The layout of a type, without its qualifiers and aliases.
struct Type {
  enum class Kind { scalar, pointer, array, record };
  struct Member {
    std::string_view name;  ///< Empty for a base class, and for an anonymous union or structure.
    std::uint64_t offset = 0;
    std::uint64_t size = 0;  ///< The bytes that it touches. An array that ends a record may go on without end.
    const Type* type = nullptr;
    bool inherited = false;
  };

  Kind kind = Kind::scalar;
  std::uint64_t size = 0;
  Entry entry;  ///< That which names it.
  const Type* element = nullptr;
  std::vector<Member> members;
  bool holds_array = false;

  /// Whether an object of the type `inner` starts at this offset.
  [[nodiscard]] bool contains(const Type& inner, std::uint64_t offset) const;
};

/// What lies at some offset of an object.
struct Field {
  const Type* owner = nullptr;
  std::string path;            ///< From the owner: "position.x". Empty if the owner is no record.
  const Type* type = nullptr;  ///< Null where several members overlap.
  std::uint64_t inside = 0;    ///< The offset within it.
  bool in_array = false;
};

/// Nothing for padding, and past the end.
[[nodiscard]] std::optional<Field> field_at(const Type& type, std::uint64_t offset);

/// The types and global variables of one file.
class Types {
 public:
  struct Global {
    std::uint64_t address;
    const Type* type;
  };

  explicit Types(File& file) : file_(file) {}

  /// That of a variable, member or function, or what a pointer points to. Null for void, and if it is not described.
  [[nodiscard]] const Type* type_of(const Entry& entry, int depth = 0);
  /// Null unless `type` is a pointer or reference to something that is described.
  [[nodiscard]] const Type* pointee(const Type* type);
  [[nodiscard]] std::optional<Global> global_at(std::uint64_t address);
  /// "Particle::position.x"; for what is no member, its type.
  [[nodiscard]] std::string name_of(const Field& field);

 private:
  [[nodiscard]] const Type* layout_of(const Entry& entry, const Entry& naming, int depth);
  void read_members(const Entry& entry, Type& type, int depth);
  [[nodiscard]] std::optional<Entry> definition_of(const Entry& declaration);
  [[nodiscard]] std::string type_name(const Type& type, int depth = 0);
  void index_units();
  void index_scope(const Entry& scope, const std::string& prefix, int depth);
  void index_variable(const Entry& variable);

  File& file_;
  std::deque<Type> types_;
  std::unordered_map<const void*, const Type*> by_entry_;
  std::unordered_map<const Type*, std::string> names_;
  bool indexed_ = false;
  std::map<std::uint64_t, Entry> globals_;
  std::unordered_map<std::string, std::optional<Entry>> definitions_;  ///< Nothing where unlike records share a name.
};

}  // namespace pmukit::dwarf
