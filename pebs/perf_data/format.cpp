#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit::perf_data {
namespace {

std::size_t padded_size(std::string_view text) { return text.size() / 8 * 8 + 8; }

}  // namespace

void Cursor::overrun() const { throw Damage{std::string(what_) + " is shorter than its contents"}; }

std::vector<std::uint64_t> Cursor::words(std::uint64_t count) {
  const std::string_view raw = take(count, sizeof(std::uint64_t));
  std::vector<std::uint64_t> values(count);
  raw.copy(reinterpret_cast<char*>(values.data()), raw.size());
  return values;
}

Builder& Builder::name(std::string_view text) {
  bytes.append(text).append(padded_size(text) - text.size(), '\0');
  return *this;
}

Builder& Builder::string(std::string_view text) { return u32(padded_size(text)).name(text); }

std::string Builder::record(std::uint32_t type, std::uint16_t misc) const {
  const auto size = static_cast<std::uint16_t>(sizeof(perf_event_header) + bytes.size());
  return Builder().put(perf_event_header{type, misc, size}).bytes + bytes;
}

}  // namespace pmukit::perf_data
