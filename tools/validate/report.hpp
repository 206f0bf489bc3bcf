#pragma once

#include <span>

#include "pmukit/tools/validate/checks.hpp"

namespace pmukit {

/// The tables "results", "events" and "open_questions", with the exit status that the verdicts call for.
[[nodiscard]] Result report_checks(std::span<const Check> checks);
/// What one access to an MSR costs, on our own CPU and on another, as rows of "open_questions".
void add_access_costs(Bench& bench, Result& result);

}  // namespace pmukit
