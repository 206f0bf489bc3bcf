#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/profile/sample_choice.hpp"

namespace pmukit {

/// One unsigned integer for each sample.
struct SampleColumn {
  std::string name;
  std::size_t item_bytes = 8;  ///< 1, 2, 4 or 8.
  std::size_t size = 0;
  std::shared_ptr<void> data;
  std::vector<std::string> labels;  ///< If there are any, the values are indexes into them.

  /// T must have `item_bytes` bytes.
  template <typename T>
  [[nodiscard]] std::span<const T> values() const {
    check_width(sizeof(T));
    return {static_cast<const T*>(data.get()), size};
  }

 private:
  void check_width(std::size_t bytes) const;
};

struct SampleColumns {
  std::size_t size = 0;
  /// "event" and "period", and of "time", "pid", "tid", "cpu", "ip", "address", "physical", "node", "weight",
  /// "instruction_latency", "data_source" (the kernel's word) and "source" those that some event samples. In a sample
  /// of another event they are 0; an unknown process, thread, CPU or node is 2^32 - 1.
  std::vector<SampleColumn> columns;
  std::vector<std::string> notes;
  bool simulated = false;

  /// Bad input if there is none of that name.
  [[nodiscard]] const SampleColumn& operator[](std::string_view name) const;
};

/// The chosen samples of a profile, in the order of the file. `by` adds a column for each key of `report --by`, such as
/// "function" or "line".
[[nodiscard]] SampleColumns read_sample_columns(const std::string& path, const std::vector<std::string>& by = {},
                                                const std::vector<std::string>& binary_folders = {},
                                                const SampleChoice& choice = {});

}  // namespace pmukit
