#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "pmukit/tools/profile/symbols/call_frames.hpp"

namespace pmukit {

namespace dwarf {
class Types;
}

/// Names the members that a binary's accesses go to, as "TYPE::member". The name is empty where it cannot be told.
class Fields {
 public:
  Fields(const ElfFile& file, DebugInfo& debug_info, CallFrames& frames);
  ~Fields();

  /// By the address of a byte in a global variable.
  [[nodiscard]] std::string of_global(std::uint64_t address);
  /// By the instruction that makes the access, which lies in `function`.
  [[nodiscard]] std::string of_instruction(const Symbol& function, std::uint64_t address);

 private:
  const ElfFile& file_;
  DebugInfo& debug_info_;
  CallFrames& frames_;
  std::unique_ptr<dwarf::Types> types_;
  std::unordered_set<const Symbol*> followed_;
  std::unordered_map<std::uint64_t, std::string> accessed_;  ///< By instruction.
};

}  // namespace pmukit
