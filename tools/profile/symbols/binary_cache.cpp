#include "pmukit/tools/profile/symbols/binary_cache.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/build_id.hpp"

namespace pmukit {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t usual_cache_bytes = std::uint64_t{1} << 30;

const char* part_name(KeptPart part) { return std::array{"elf", "debug", "vdso", "kallsyms"}[static_cast<int>(part)]; }

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string users_home() {
  const auto user = invoking_user();
  return user ? user->home : variable_or("HOME", "");
}

std::string cache_folder() { return variable_or("XDG_CACHE_HOME", users_home() + "/.cache") + "/pmukit/binaries"; }

std::string build_folder(std::string_view build_id) { return cache_folder() + "/" + build_id_text(build_id); }

struct KeptBuild {
  fs::file_time_type recorded;
  std::string folder;
  std::uint64_t bytes = 0;
};

/// The oldest first. Other recordings may be changing the cache, so whatever vanishes meanwhile counts as empty.
std::vector<KeptBuild> kept_builds() {
  std::vector<KeptBuild> builds;
  std::error_code error;
  for (const std::string& name : list_folder(cache_folder())) {
    const std::string folder = cache_folder() + "/" + name;
    KeptBuild& build = builds.emplace_back(KeptBuild{fs::last_write_time(folder, error), folder});
    for (const std::string& part : list_folder(folder)) {
      const std::uintmax_t bytes = fs::file_size(fs::path(folder) / part, error);
      if (!error) build.bytes += bytes;
    }
  }
  std::sort(builds.begin(), builds.end(), [](const auto& a, const auto& b) { return a.recorded < b.recorded; });
  return builds;
}

}  // namespace

std::string id_from_checksum(std::uint32_t checksum) { return fmt::format("crc{:08x}", checksum); }

std::vector<std::string> kept_copies(std::string_view build_id, KeptPart part) {
  const std::string id = build_id_text(build_id);
  if (id.empty()) return {};
  const std::string perfs = fmt::format("{}/.build-id/{}/{}", variable_or("PERF_BUILDID_DIR", users_home() + "/.debug"),
                                        id.substr(0, 2), id.substr(2));
  return {build_folder(build_id) + "/" + part_name(part), perfs + "/" + part_name(part)};
}

BinaryCache::BinaryCache()
    : most_bytes_(parse_size(variable_or("PMUKIT_CACHE_SIZE", std::to_string(usual_cache_bytes)), "PMUKIT_CACHE_SIZE",
                             0, UINT64_MAX)) {}

bool BinaryCache::renew(std::string_view build_id, KeptPart part) {
  const fs::path folder = build_folder(build_id);
  std::error_code error;
  if (!fs::exists(folder / part_name(part), error)) return false;
  fs::last_write_time(folder, fs::file_time_type::clock::now(), error);
  in_use_.push_back(folder);
  return true;
}

bool BinaryCache::make_room(std::uint64_t bytes) {
  std::vector<KeptBuild> builds = kept_builds();
  const auto is_in_use = [&](const KeptBuild& build) {
    return std::count(in_use_.begin(), in_use_.end(), build.folder) != 0;
  };
  std::uint64_t needed = bytes, total = bytes;
  for (const KeptBuild& build : builds) {
    total += build.bytes;
    if (is_in_use(build)) needed += build.bytes;
  }
  if (needed > most_bytes_) return false;
  std::erase_if(builds, is_in_use);
  for (auto oldest = builds.begin(); total > most_bytes_; total -= oldest++->bytes) fs::remove_all(oldest->folder);
  return true;
}

void BinaryCache::keep(std::string_view build_id, KeptPart part, std::string_view bytes, const std::string& origin) {
  const fs::path folder = in_use_.emplace_back(build_folder(build_id));
  try {
    if (!make_room(bytes.size())) {
      notes_.push_back(
          origin +
          " is too large for the cache of binaries, so its names last only until it changes. Raise PMUKIT_CACHE_SIZE");
      return;
    }
    // Not every program, and no kernel's addresses, may be read by all users.
    if (fs::create_directories(cache_folder())) fs::permissions(cache_folder(), fs::perms::owner_all);
    fs::create_directory(folder);
    OutputFile copy(folder / part_name(part));
    copy.write(bytes);
    copy.commit();
    std::error_code no_file;
    const fs::file_time_type built = fs::last_write_time(origin, no_file);
    if (!no_file) fs::last_write_time(folder / part_name(part), built);
  } catch (const std::runtime_error& error) {
    most_bytes_ = 0;
    notes_.push_back(
        fmt::format("the binaries are not kept ({}). Set XDG_CACHE_HOME, or PMUKIT_CACHE_SIZE=0", error.what()));
  }
}

}  // namespace pmukit
