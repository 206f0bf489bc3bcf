#pragma once

#include <vector>

#include "pmukit/tools/profile/hash_tables.hpp"
#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

/// One thread's way from the instruction addresses of one file to places in binaries. It remembers recent mappings.
class CodeLocator {
 public:
  /// What a place holds: the offset in the file, which is known without opening it, or the address that objdump shows.
  enum class Gives { offsets, addresses };

  CodeLocator(Profiles& profiles, const Profile& profile, Gives gives = Gives::offsets)
      : profiles_(profiles), profile_(profile), gives_(gives) {}

  /// `pid` is perf_data::no_id for code that ran in the kernel.
  [[nodiscard]] CodePlace place_of(std::uint32_t pid, std::uint64_t ip, std::uint64_t moment) {
    const auto serves = [&] { return last_->pid == pid && last_->extent.holds(ip, moment); };
    if (!serves()) {
      last_ = &ranges_[WordHash()(ip >> page_bits ^ std::uint64_t{pid} << 32) % cached_ranges];
      if (!serves()) *last_ = look_up(pid, ip, moment);
    }
    return CodePlace::of(last_->binary, ip - last_->shift);
  }

  [[nodiscard]] CodePlace place_of(const Sample& sample) {
    // The addresses of a guest or a hypervisor are not this machine's.
    if (sample.mode() > PERF_RECORD_MISC_USER) return CodePlace::of(Binaries::unknown, sample.ip);
    return place_of(sample.mode() == PERF_RECORD_MISC_USER ? sample.pid : perf_data::no_id, sample.ip, sample.moment);
  }

 private:
  static constexpr int page_bits = 12;
  static constexpr std::size_t cached_ranges = 512;

  // A mapping lies in one segment, so one shift gives objdump's address for all of it.
  [[nodiscard]] Profile::CodeRange look_up(std::uint32_t pid, std::uint64_t ip, std::uint64_t moment) const {
    Profile::CodeRange range = profile_.code_at(pid, ip, moment);
    if (gives_ == Gives::addresses && range.extent.mapping != nullptr) {
      const auto lock = profiles_.lock();
      range.shift = ip - profiles_.binaries()[range.binary].address_of(ip - range.shift);
    }
    return range;
  }

  Profiles& profiles_;
  const Profile& profile_;
  Gives gives_;
  std::vector<Profile::CodeRange> ranges_{cached_ranges};
  Profile::CodeRange* last_ = ranges_.data();
};

}  // namespace pmukit
