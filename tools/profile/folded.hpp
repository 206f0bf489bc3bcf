#pragma once

#include <functional>
#include <string_view>

#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Gives `sink` a line "main;outer;inner COUNT" for each stack, as the tools for flame graphs read them. The count is
/// what shares are of, unless the options sort by samples, period or weight. Other keys stand before the stack. The
/// same event of two profiles gives two counts; any other choice of several events is bad input. The result has notes.
[[nodiscard]] Result write_folded(Profiles& profiles, ReportOptions options,
                                  const std::function<void(std::string_view bytes)>& sink);

}  // namespace pmukit
