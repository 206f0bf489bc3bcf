#pragma once

#include "pmukit/pebs/kernel_sampler.hpp"
#include "pmukit/tools/record/record.hpp"

namespace pmukit {

/// All that a recording asks of the machine.
struct RecordPlan {
  std::vector<SampledEvent> events;
  Plan remedies;               ///< For errata that the kernel does not work around.
  std::vector<Control> locks;  ///< No other run may be programming these.
  std::vector<std::string> notes;
};

/// The events of a request, on each type of core that it covers.
[[nodiscard]] Selection select_sampled_events(Host& host, const RecordRequest& request, const Placement& placement);
/// Only reads. With `at_exec`, the kernel starts the events when the subject replaces its program.
[[nodiscard]] RecordPlan plan_recording(Host& host, const RecordRequest& request, const Placement& placement,
                                        const Selection& selection, bool at_exec);

}  // namespace pmukit
