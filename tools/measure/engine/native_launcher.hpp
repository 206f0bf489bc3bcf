#pragma once

#include <memory>
#include <span>

#include "pmukit/tools/measure/engine/subject.hpp"

namespace pmukit {

/// Runs subjects on this computer.
[[nodiscard]] std::unique_ptr<Launcher> native_launcher(Machine& machine);

[[nodiscard]] std::unique_ptr<Subject> launch_command(Machine& machine, const SubjectSpec& spec,
                                                      std::span<const CpuId> cpus);
/// The running processes of the spec, for as long as they and `timer` last.
[[nodiscard]] std::unique_ptr<Subject> attach(Machine& machine, const SubjectSpec& spec,
                                              std::unique_ptr<Subject> timer);

}  // namespace pmukit
