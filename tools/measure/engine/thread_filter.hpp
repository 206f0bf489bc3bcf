#pragma once

#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

/// Makes the selection's CBo or CHA events count for the engine's one CPU only. How a filter's IDs relate to APIC IDs
/// is undocumented, so unless `id` is known it is found by running loads on that CPU. Refuses unless exactly one ID
/// answers to them.
void filter_by_thread(Engine& engine, Selection& selection, std::optional<int>& id);

}  // namespace pmukit
