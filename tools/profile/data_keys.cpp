#include "pmukit/tools/profile/data_keys.hpp"

#include <algorithm>

#include "pmukit/tools/profile/symbols/fields.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

constexpr int data_page_bits = 12;
constexpr std::uint64_t data_page_bytes = 1 << data_page_bits;
/// Of pages, and of the addresses in binaries: a large array would fill memory with its elements.
constexpr std::size_t most_cached_data = 1 << 17;
constexpr std::uint64_t longest_instruction = 15;

std::string mapping_label(const TaskChange* mapping, std::uint64_t address) {
  if (in_kernel_half(address)) return "[kernel]";
  if (mapping == nullptr) return "[unknown]";
  if (mapping->name.starts_with("//anon")) return "[anon]";
  return mapping->name.starts_with('[') ? mapping->name
                                        : "[" + mapping->name.substr(mapping->name.rfind('/') + 1) + "]";
}

}  // namespace

template <typename Make>
std::uint64_t DataKeys::cached(WordMap<std::uint64_t>& values, std::uint64_t word, Make make) {
  if (values.size() > most_cached_data) values.clear();
  auto [entry, added] = values.try_emplace(word);
  if (added) {
    const auto lock = profiles_.lock();
    entry.value() = make();
  }
  return entry->second;
}

std::uint64_t DataKeys::unnamed_value(const std::string& mapping, const std::string& dso) const {
  return kind_ == Key::Kind::field ? field_value("") : profiles_.vocabulary().intern(kind_, {{mapping, dso}});
}

std::uint64_t DataKeys::field_value(const std::string& name) const {
  return name.empty() ? profiles_.vocabulary().unknown(kind_) : profiles_.vocabulary().intern(kind_, {{name}});
}

// Not every recording has mappings of data, and .bss is anonymous anyway. So we go by where a binary's code lies.
DataKeys::Range DataKeys::find_range(const Sample& sample) const {
  Range range{profile_.spaces().find(sample.pid, sample.address, sample.moment), sample.pid};
  const std::uint64_t page = sample.address & -data_page_bytes;
  const std::uint64_t first = std::min(range.extent.first, page);
  const std::uint64_t last = std::max(range.extent.last, page + data_page_bytes - 1);
  std::tie(range.extent.first, range.extent.last) = std::tie(first, last);
  for (const auto& extent : profile_.spaces().code_around(sample.pid, sample.address, sample.moment)) {
    const Profile::CodeRange code = profile_.code_of(extent);
    Binary& binary = profiles_.binaries()[code.binary];
    const std::uint64_t bias = extent.first - binary.address_of(extent.first - code.shift);
    if (!binary.overlaps(first - bias, last - first)) continue;
    range.extent.first = page;  // The heap may share a mapping with .bss.
    range.extent.last = page + data_page_bytes - 1;
    if (!binary.overlaps(page - bias, data_page_bytes)) continue;
    range.binary = code.binary;
    range.bias = bias;
    range.unnamed = unnamed_value("[" + binary.name() + "]", binary.name());
    return range;
  }
  range.unnamed = unnamed_value(mapping_label(range.extent.mapping, sample.address), "");
  return range;
}

const DataKeys::Range& DataKeys::range_of(const Sample& sample) {
  const auto serves = [&](const Range& range) {
    return range.pid == sample.pid && range.extent.holds(sample.address, sample.moment);
  };
  if (serves(last_range_)) return last_range_;
  if (pages_.size() > most_cached_data) pages_.clear();
  Range& known = pages_[sample.address >> data_page_bits ^ std::uint64_t{sample.pid} << 40];
  if (!serves(known)) {
    const auto lock = profiles_.lock();
    known = find_range(sample);
  }
  return last_range_ = known;
}

std::uint64_t DataKeys::symbol_of(const Sample& sample) {
  const Range& range = range_of(sample);
  if (range.binary == Binaries::unknown) return range.unnamed;
  const std::uint64_t address = sample.address - range.bias;
  return cached(of_globals_, CodePlace::of(range.binary, address).word, [&] {
    const Symbol* object = profiles_.binaries()[range.binary].object(address);
    if (object == nullptr) return range.unnamed;
    return profiles_.vocabulary().intern(kind_, CodeLabels(profiles_.binaries(), range.binary).symbol(object));
  });
}

std::uint64_t DataKeys::field_of(const Sample& sample, CodeLocator& locator) {
  const ProfileEvent& event = profile_.file().header().events[sample.event];
  const Range& range = range_of(sample);
  const bool fetches_code = sample.address - sample.ip < longest_instruction;
  if (!event.samples_accesses() || sample.address == 0 || fetches_code) return range.unnamed;
  if (range.binary != Binaries::unknown) {
    const std::uint64_t address = sample.address - range.bias;
    const std::uint64_t global = cached(of_globals_, CodePlace::of(range.binary, address).word, [&] {
      Binary& binary = profiles_.binaries()[range.binary];
      const bool described = binary.object(address) != nullptr && binary.fields() != nullptr;
      return field_value(described ? binary.fields()->of_global(address) : "");
    });
    if (global != range.unnamed) return global;
  }
  // Without this flag, a precise sample has the address of the next instruction.
  if (!event.is_fault() && (sample.misc & PERF_RECORD_MISC_EXACT_IP) == 0) return range.unnamed;
  const CodePlace place = locator.place_of(sample);
  return cached(of_instructions_, place.word, [&] {
    Binary& binary = profiles_.binaries()[place.binary()];
    const std::uint64_t address = binary.address_of(place.address());
    const Symbol* function = binary.whole_debug_info(address) != nullptr ? binary.function(address) : nullptr;
    return field_value(function != nullptr ? binary.fields()->of_instruction(*function, address) : "");
  });
}

std::uint64_t DataKeys::allocation_of(const Sample& sample) {
  const std::optional<AllocationLog>& log = profile_.file().header().allocations;
  const auto site = profile_.site_at(sample.pid, sample.address, sample.moment);
  if (!log || !site) return symbol_of(sample);
  const AllocationLog::Site& maker = log->sites[*site];
  return cached(of_sites_, *site, [&] { return profiles_.vocabulary().allocation_value(profile_, maker); });
}

}  // namespace pmukit
