#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// What is kept of one build. The names of the files are those in perf's cache.
enum class KeptPart { program, debug_file, vdso, kernel_symbols };

/// Stands for the build ID of a file that has none.
[[nodiscard]] std::string id_from_checksum(std::uint32_t checksum);
/// Where a copy may lie: in our cache, and in perf's. Whoever opens one checks it against the ID.
[[nodiscard]] std::vector<std::string> kept_copies(std::string_view build_id, KeptPart part);

/// Copies of the binaries that recordings hit, so that a profile keeps its names after the next build. It holds at most
/// $PMUKIT_CACHE_SIZE bytes; the builds that were recorded longest ago go first.
class BinaryCache {
 public:
  /// Bad input if the size is malformed.
  BinaryCache();

  [[nodiscard]] bool enabled() const { return most_bytes_ != 0; }
  /// Whether it has that part already. If so, the build counts as recorded now.
  [[nodiscard]] bool renew(std::string_view build_id, KeptPart part);
  /// `origin` is the file that the bytes come from, whose time the copy gets.
  void keep(std::string_view build_id, KeptPart part, std::string_view bytes, const std::string& origin);
  /// What could not be kept, and why.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  [[nodiscard]] bool make_room(std::uint64_t bytes);

  std::uint64_t most_bytes_;
  std::vector<std::string> in_use_;  ///< The folders of this recording's builds, which make no room for each other.
  std::vector<std::string> notes_;
};

}  // namespace pmukit
