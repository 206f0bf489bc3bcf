#pragma once

#include "pmukit/tools/profile/label.hpp"
#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

struct SourceLine;

/// A label, and what decides beside its name and binary whether two are one. That is the same in two builds.
struct Naming {
  Label label;
  std::string identity;
};

/// What the keys call things in one binary. Addresses are those that objdump shows.
class CodeLabels {
 public:
  CodeLabels(Binaries& binaries, BinaryId binary) : binaries_(binaries), binary_(binaries[binary]) {}

  /// For a function or variable, or null for one that is not known.
  [[nodiscard]] Naming symbol(const Symbol* symbol) const;
  [[nodiscard]] Naming written_in(std::uint64_t address) const;
  [[nodiscard]] Naming line(std::uint64_t address) const;
  [[nodiscard]] Naming call_line(std::uint64_t address) const;
  [[nodiscard]] Naming loop(std::uint64_t address) const;
  [[nodiscard]] Naming file(std::uint64_t address) const;
  /// With all the functions that lie there.
  [[nodiscard]] Label stretch(std::uint64_t address, std::uint64_t bytes) const;
  /// The line that calls an allocator here. Nothing in the C and C++ libraries, which allocate only for their callers.
  [[nodiscard]] std::optional<Naming> allocation(std::uint64_t address) const;

 private:
  [[nodiscard]] std::string function_name(std::uint64_t address) const;
  [[nodiscard]] SourceLine innermost_line(std::uint64_t address) const;
  [[nodiscard]] SourceLine own_line(std::uint64_t address) const;
  [[nodiscard]] Naming line_naming(const SourceLine& source, std::string function) const;

  Binaries& binaries_;
  Binary& binary_;
};

}  // namespace pmukit
