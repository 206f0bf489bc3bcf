#include "pmukit/pebs/perf_data/allocations.hpp"

#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit::perf_data {

AllocationLog read_allocations(std::string_view bytes) {
  Cursor cursor(bytes, "the list of allocations");
  AllocationLog log;
  for (std::uint64_t count = cursor.u64(); count > 0; --count) {
    log.sites.push_back(
        {cursor.u32(), cursor.u64(), cursor.words(cursor.u32()), cursor.u64(), cursor.u64(), cursor.u64()});
  }
  for (std::uint64_t count = cursor.u64(); count > 0; --count) {
    const AllocationLog::Object& object = log.objects.emplace_back(cursor.get<AllocationLog::Object>());
    if (object.site >= log.sites.size() || object.first > object.last) throw Damage{"an allocation is malformed"};
  }
  return log;
}

std::string write_allocations(const AllocationLog& log) {
  Builder out;
  out.u64(log.sites.size());
  for (const AllocationLog::Site& site : log.sites) {
    out.u32(site.pid).u64(site.moment).u32(site.returns.size());
    for (const std::uint64_t address : site.returns) out.u64(address);
    out.u64(site.objects).u64(site.bytes).u64(site.largest);
  }
  out.u64(log.objects.size());
  for (const AllocationLog::Object& object : log.objects) out.put(object);
  return out.bytes;
}

}  // namespace pmukit::perf_data
