#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "pmukit/msr/support/affinity.hpp"

namespace pmukit {

/// The part of a machine or of a program that a reading is of.
struct Scope {
  enum class Level : std::uint8_t { none, cpu, core, box, node, socket, thread, process, core_type, total };

  Level level = Level::none;
  int number = 0;    ///< Of the CPU, thread or NUMA node; for a core, box or socket, of the socket.
  std::string name;  ///< Of a core or box within its socket, or the PMU's for a type of core.

  [[nodiscard]] static Scope cpu(CpuId cpu) { return {Level::cpu, cpu}; }
  [[nodiscard]] static Scope core(int socket, int core) { return {Level::core, socket, "core" + std::to_string(core)}; }
  [[nodiscard]] static Scope box(int socket, std::string name) { return {Level::box, socket, std::move(name)}; }
  [[nodiscard]] static Scope die(int socket, int die) { return box(socket, "die" + std::to_string(die)); }
  [[nodiscard]] static Scope node(int node) { return {Level::node, node}; }
  [[nodiscard]] static Scope socket(int socket) { return {Level::socket, socket}; }
  [[nodiscard]] static Scope thread(int number) { return {Level::thread, number}; }
  [[nodiscard]] static Scope process() { return {Level::process}; }
  /// As much of a process as an EventCounter sees.
  [[nodiscard]] static Scope calling_thread() { return {Level::process, 0, "thread"}; }
  [[nodiscard]] static Scope core_type(std::string pmu) { return {Level::core_type, 0, std::move(pmu)}; }
  [[nodiscard]] static Scope total() { return {Level::total}; }

  /// A box of this socket or die.
  [[nodiscard]] Scope with_box(const std::string& box_name) const {
    return box(number, name.empty() ? box_name : name + "/" + box_name);
  }
  /// The socket of a box, or the socket itself.
  [[nodiscard]] std::optional<Scope> whole_socket() const;
  /// Whether it stands for all that was measured, if only on one type of core.
  [[nodiscard]] bool is_total() const { return level == Level::total || level == Level::core_type; }

  friend auto operator<=>(const Scope&, const Scope&) = default;  // NOLINT(modernize-use-nullptr)
};

/// "cpu3", "socket0/ha1", "socket0", "process", "total".
[[nodiscard]] std::string to_string(const Scope& scope);
/// As Scope::is_total, for such a text in a stored result.
[[nodiscard]] bool names_a_total(std::string_view scope);

}  // namespace pmukit
