#pragma once

#include "pmukit/tools/profile/code_locator.hpp"
#include "pmukit/tools/profile/keys.hpp"

namespace pmukit {

/// One thread's way from the data addresses of one file to the values of one of the keys that name data.
class DataKeys {
 public:
  DataKeys(Key::Kind kind, Profiles& profiles, const Profile& profile)
      : kind_(kind), profiles_(profiles), profile_(profile) {}

  [[nodiscard]] std::uint64_t symbol_of(const Sample& sample);
  [[nodiscard]] std::uint64_t field_of(const Sample& sample, CodeLocator& locator);
  /// What lies in no allocated object goes by its symbol.
  [[nodiscard]] std::uint64_t allocation_of(const Sample& sample);

 private:
  /// Data addresses that lie in one binary's image, or in one other mapping.
  struct Range {
    AddressSpaces::Extent extent;
    std::uint32_t pid = 0;
    BinaryId binary = Binaries::unknown;
    std::uint64_t bias = 0;     ///< An address minus this is the binary's own.
    std::uint64_t unnamed = 0;  ///< The value for an address that nothing else names.
  };

  [[nodiscard]] const Range& range_of(const Sample& sample);
  [[nodiscard]] Range find_range(const Sample& sample) const;
  [[nodiscard]] std::uint64_t unnamed_value(const std::string& mapping, const std::string& dso) const;
  [[nodiscard]] std::uint64_t field_value(const std::string& name) const;
  /// `make` is called under the lock, unless the value is known.
  template <typename Make>
  std::uint64_t cached(WordMap<std::uint64_t>& values, std::uint64_t word, Make make);

  Key::Kind kind_;
  Profiles& profiles_;
  const Profile& profile_;
  Range last_range_;
  WordMap<Range> pages_;
  WordMap<std::uint64_t> of_globals_, of_instructions_;  ///< By CodePlace.
  WordMap<std::uint64_t> of_sites_;
};

}  // namespace pmukit
