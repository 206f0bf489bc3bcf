#include "pmukit/msr/scope.hpp"

#include <fmt/core.h>

namespace pmukit {

std::optional<Scope> Scope::whole_socket() const {
  return level == Level::box || level == Level::socket ? std::optional(socket(number)) : std::nullopt;
}

std::string to_string(const Scope& scope) {
  switch (scope.level) {
    case Scope::Level::cpu:
      return fmt::format("cpu{}", scope.number);
    case Scope::Level::core:
    case Scope::Level::box:
      return fmt::format("socket{}/{}", scope.number, scope.name);
    case Scope::Level::node:
      return fmt::format("node{}", scope.number);
    case Scope::Level::socket:
      return fmt::format("socket{}", scope.number);
    case Scope::Level::thread:
      return fmt::format("thread{}", scope.number);
    case Scope::Level::process:
      return scope.name.empty() ? "process" : scope.name;
    case Scope::Level::core_type:
      return scope.name;
    case Scope::Level::total:
      return "total";
    case Scope::Level::none:
      break;
  }
  return "none";
}

bool names_a_total(std::string_view scope) { return scope == "total" || scope.starts_with("cpu_"); }

}  // namespace pmukit
