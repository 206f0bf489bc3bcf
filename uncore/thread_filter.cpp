#include "pmukit/uncore/thread_filter.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {

Event ThreadFilter::applied(Event event, int id) const {
  if ((event.encoding.config & enable) != 0) bad_input("{} names a thread already", event.name);
  event.encoding.config |= enable;
  std::vector<Extra>& extras = event.encoding.extra;
  auto own =
      std::find_if(extras.begin(), extras.end(), [&](const Extra& extra) { return extra.address == filter.address; });
  if (own == extras.end()) own = extras.insert(extras.begin(), filter);
  own->mask |= filter.mask;
  own->value = (own->value & ~filter.mask) | static_cast<std::uint64_t>(id) << low;
  return event;
}

std::optional<ThreadFilter> thread_filter(const CpuModel& model) {
  for (const BoxType& type : describe_uncore(model).types) {
    const BoxField* thread = type.fields.find("tid");
    if (thread == nullptr || type.thread_probe.empty()) continue;
    return ThreadFilter{
        type.name,
        fmt::format("uncore_{}/{}/", type.name, type.thread_probe),
        1 << thread->width,
        type.fields.mask("tid_en"),
        thread->low,
        {type.filters.at(thread->filter).name, static_cast<std::uint32_t>(thread->filter), 0, thread->bits().mask()}};
  }
  return std::nullopt;
}

}  // namespace pmukit
