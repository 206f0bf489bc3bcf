#pragma once

#include <span>

#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/kernel_cpu.hpp"

namespace pmukit {

/// The tables "results", "summary", "events" and "open_questions", with the exit status that the verdicts call for.
[[nodiscard]] Result report_checks(const KernelCpu& cpu, std::span<const Check> checks);
/// What one access to an MSR costs, on our own CPU and on another, as rows of "open_questions".
void add_access_costs(KernelCpu& cpu, Result& result);
/// Says that its matches were put there.
void label_as_simulated(Result& result);

/// The table "claims", and how much of the core's list they are about.
void report_claims(const EventNames& names, std::span<const Check> checks, Result& result);

}  // namespace pmukit
