#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace pmukit {

struct SourceLine {
  std::string_view file;  ///< Empty if it is not known.
  int line = 0;

  /// "main.cpp:12".
  [[nodiscard]] std::string text() const {
    return std::string(file.substr(file.rfind('/') + 1)) + ":" + std::to_string(line);
  }
};

struct Inlining {
  std::string_view function;  ///< The raw name of the function that the code was written in; empty if not inlined.
  SourceLine call;            ///< The line of the outermost function that led to it.
};

/// The DWARF of one file. A compilation unit is read when an address first falls into it.
class DebugInfo {
 public:
  explicit DebugInfo(const std::string& path);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;
  ~DebugInfo();

  [[nodiscard]] SourceLine line(std::uint64_t address);
  [[nodiscard]] Inlining inlining(std::uint64_t address);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pmukit
