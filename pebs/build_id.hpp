#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "pmukit/msr/support/file.hpp"

namespace pmukit {

/// A regular file, open for reading. Paths come from profiles, so a device or a pipe is never opened.
[[nodiscard]] Descriptor open_regular_file(const std::string& path);

/// In nanoseconds since 1970; 0 if there is no such file.
[[nodiscard]] std::int64_t modification_time(const std::string& path);

/// The raw bytes of the GNU build ID among ELF notes; empty if there is none.
[[nodiscard]] std::string build_id_in_notes(std::string_view notes);
/// That of a 64-bit program or library, read as the kernel does: from its program headers.
[[nodiscard]] std::string build_id_of_file(const std::string& path);
[[nodiscard]] std::string build_id_text(std::string_view id);

/// The kernel that this process runs on.
struct RunningKernel {
  std::string hostname;
  std::string release;
  std::string arch;
  std::string build_id;
};

[[nodiscard]] RunningKernel running_kernel();
/// The address of one of its symbols; 0 if it is hidden. It reads no further than it must: all of them take 50 ms.
[[nodiscard]] std::uint64_t kernel_symbol_address(std::string_view name);

}  // namespace pmukit
