#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pmukit/tools/profile/keys.hpp"

namespace pmukit {

/// One thread's way from the samples of one file to the values of one key. It asks about each address once.
class KeyReader {
 public:
  KeyReader(const Key& key, Profiles& profiles, const Profile& profile);
  KeyReader(KeyReader&& other) noexcept;
  ~KeyReader();

  /// Valid until the next call.
  std::span<const std::uint64_t> read(std::span<const Sample> samples);
  /// For a named key about code, of any places, such as those of callers.
  std::span<const std::uint64_t> read(std::span<const CodePlace> places);

 private:
  struct Caches;

  void read_code(std::span<const Sample> samples);
  void read_callers(std::span<const Sample> samples);
  void read_stacks(std::span<const Sample> samples);
  void read_tasks(std::span<const Sample> samples);

  Key key_;
  Profiles& profiles_;
  const Profile& profile_;
  std::unique_ptr<Caches> caches_;
  std::vector<std::uint64_t> values_;
};

}  // namespace pmukit
