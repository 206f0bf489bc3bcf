#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <string>

namespace pmukit {

/// The reader's end of a ring that the kernel fills with records: a control page, and the data behind it.
class RingBuffer {
 public:
  static constexpr std::size_t control_bytes = 4096;

  RingBuffer(void* mapping, std::size_t data_bytes)
      : control_(static_cast<perf_event_mmap_page*>(mapping)),
        data_(static_cast<const char*>(mapping) + control_bytes),
        size_(data_bytes) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Replaces `records` with all that the ring holds, which is whole records, and gives their room back.
  void take(std::string& records) {
    const std::uint64_t head = __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE);
    const std::size_t start = control_->data_tail % size_;
    const std::size_t bytes = head - control_->data_tail;
    records.assign(data_ + start, std::min(bytes, size_ - start));
    records.append(data_, bytes - records.size());
    __atomic_store_n(&control_->data_tail, head, __ATOMIC_RELEASE);
  }

 private:
  perf_event_mmap_page* control_;
  const char* data_;
  std::size_t size_;
};

}  // namespace pmukit
