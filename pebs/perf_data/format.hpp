#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The perf.data format, after Linux's tools/perf/Documentation/perf.data-file-format.txt and uapi/linux/perf_event.h.
namespace pmukit::perf_data {

inline constexpr std::uint64_t magic = 0x32454c4946524550;  // "PERFILE2"
inline constexpr std::size_t pipe_header_bytes = 16;
inline constexpr std::size_t max_record_bytes = UINT16_MAX;
/// perf 6.1 refuses a longer one.
inline constexpr std::size_t written_attr_bytes = 128;
/// In `sig_data` of a simulated event. Attributes lead the file, so even a truncated one stays marked.
inline constexpr std::uint64_t simulated_mark = 0x4445544c554d4953;  // "SIMULTED"
inline constexpr std::string_view kernel_name = "[kernel.kallsyms]";
inline constexpr std::uint32_t no_id = UINT32_MAX;  ///< For a process, thread or CPU.
inline constexpr std::uint16_t build_id_has_size = 1 << 15;
inline constexpr std::size_t max_build_id_bytes = 20;
// Newer than some kernel headers.
inline constexpr std::uint64_t read_format_lost = 1 << 4;
inline constexpr std::uint64_t branch_counters = 1 << 19;

struct Section {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct FileHeader {
  std::uint64_t magic = 0;
  std::uint64_t size = 0;
  std::uint64_t attr_size = 0;
  Section attrs;
  Section data;
  Section event_types;
  std::array<std::uint64_t, 4> features{};
};

/// The types of record that the perf tool adds to the kernel's.
enum ToolRecord : std::uint32_t {
  attr_record = 64,
  tracing_data_record = 66,
  build_id_record = 67,
  finished_round_record = 68,
  auxtrace_record = 71,
  event_update_record = 78,
  feature_record = 80,
  compressed_record = 81,
  compressed2_record = 83,
  last_plausible_record = 255,
};

enum Feature : std::uint32_t {
  build_id_feature = 2,
  hostname_feature = 3,
  os_release_feature = 4,
  arch_feature = 6,
  cpu_count_feature = 7,
  cpu_description_feature = 8,
  cpu_id_feature = 9,
  command_feature = 11,
  events_feature = 12,
  numa_feature = 14,
  memory_feature = 22,
  folder_feature = 24,
  compressed_feature = 27,
  // Ours. perf skips features that it does not know.
  pmukit_feature = 250,
  allocations_feature = 251,
  checksums_feature = 252,
  feature_limit = 256,
};

template <typename T>
[[nodiscard]] T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Thrown without a file's name, which the caller adds.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reads fields in turn, and throws Damage at one that does not fit.
class Cursor {
 public:
  Cursor(std::string_view bytes, const char* what) : bytes_(bytes), what_(what) {}

  std::string_view take(std::uint64_t count, std::uint64_t each = 1) {
    std::uint64_t size = 0;
    if (__builtin_mul_overflow(count, each, &size) || size > bytes_.size()) overrun();
    const std::string_view taken(bytes_.data(), size);
    bytes_.remove_prefix(size);
    return taken;
  }
  template <typename T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }
  std::uint32_t u32() { return get<std::uint32_t>(); }
  std::uint64_t u64() { return get<std::uint64_t>(); }
  std::vector<std::uint64_t> words(std::uint64_t count);
  /// Text with its length before it.
  std::string string() { return until_zero(take(u32())); }
  /// Text that ends the bytes.
  std::string name() { return until_zero(take(bytes_.size())); }
  [[nodiscard]] std::size_t left() const { return bytes_.size(); }

 private:
  [[noreturn]] void overrun() const;
  static std::string until_zero(std::string_view text) { return std::string(text.substr(0, text.find('\0'))); }

  std::string_view bytes_;
  const char* what_;
};

/// Appends fields in turn.
struct Builder {
  std::string bytes;

  template <typename T>
  Builder& put(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Builder& u32(std::uint32_t value) { return put(value); }
  Builder& u64(std::uint64_t value) { return put(value); }
  /// Text, ended and padded with zeros to a multiple of eight bytes.
  Builder& name(std::string_view text);
  Builder& string(std::string_view text);
  /// The bytes so far as the body of a record.
  [[nodiscard]] std::string record(std::uint32_t type, std::uint16_t misc = 0) const;
};

}  // namespace pmukit::perf_data
