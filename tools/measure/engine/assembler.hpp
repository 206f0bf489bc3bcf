#pragma once

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/workloads/assembly.hpp"

namespace pmukit {

/// Runs the system's assembler, under sudo as the invoking user unless `as_root`. Bad input, with its messages, if the
/// text does not assemble; refuses if the machine cannot run it.
[[nodiscard]] Workload assemble_workload(Host& host, const AssemblyText& text, bool as_root);

}  // namespace pmukit
