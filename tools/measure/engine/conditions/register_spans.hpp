#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pmukit/msr/bus.hpp"

namespace pmukit {

/// How far free-running registers moved between each begin() and end(), in all. One that cannot be read is dropped.
class RegisterSpans {
 public:
  explicit RegisterSpans(Bus& bus) : bus_(bus) {}

  void watch(const Register& reg) { spans_.try_emplace(reg); }
  void begin();
  void end();
  [[nodiscard]] std::optional<double> moved(const Register& reg) const;
  [[nodiscard]] std::optional<double> per_second(const Register& reg) const;

 private:
  struct Span {
    Access first;
    std::uint64_t moved = 0;
    Nanoseconds time = 0;
  };

  [[nodiscard]] std::vector<Access> read_all();

  Bus& bus_;
  std::map<Register, Span> spans_;
};

}  // namespace pmukit
