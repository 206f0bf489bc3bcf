#include "pmukit/tools/api/birth_watch.hpp"

#include <linux/perf_event.h>

namespace pmukit {
namespace {

/// It counts nothing, and gets a record for each fork or clone.
int open_task_records(Machine& machine, int thread) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
  attr.task = attr.exclude_kernel = attr.exclude_hv = 1;
  return machine.perf_open(attr, thread, -1, -1);
}

}  // namespace

BirthWatch::BirthWatch(Machine& machine, int thread) : event_(machine, open_task_records(machine, thread)) {
  constexpr std::size_t control_page_and_one_more = 8192;
  if (event_.get() < 0) return;
  ring_ = static_cast<perf_event_mmap_page*>(machine.perf_map(event_.get(), control_page_and_one_more));
  if (ring_ != nullptr) ring_->data_tail = 0;  // Its page fault must not fall into a measurement.
}

bool BirthWatch::take_births() {
  if (ring_ == nullptr || ring_->data_head == ring_->data_tail) return false;
  ring_->data_tail = ring_->data_head;
  return true;
}

}  // namespace pmukit
