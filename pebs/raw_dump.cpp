#include "pmukit/pebs/raw_dump.hpp"

#include <functional>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/pebs/perf_data/writer.hpp"
#include "pmukit/pebs/running_tasks.hpp"

namespace pmukit {
namespace {

constexpr std::size_t dump_window_bytes = 1 << 20;
constexpr std::uint32_t dump_pid = 0;

ProfileEvent dump_event(const RawDump& dump, const PebsFacts& facts, int format) {
  ProfileEvent event{
      std::array{"mem-loads", "mem-stores", "pebs"}[static_cast<int>(dump.event)], {.type = PERF_TYPE_RAW}, {1}};
  event.attr.sample_period = 1;
  event.attr.sample_id_all = 1;
  event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | (format >= 3 ? PERF_SAMPLE_TIME : 0);
  if (dump.event != PebsEvent::other) event.attr.sample_type |= PERF_SAMPLE_DATA_SRC;
  if (dump.event == PebsEvent::loads || (dump.event == PebsEvent::stores && facts.stores_have_latency())) {
    event.attr.sample_type |= facts.two_latencies ? PERF_SAMPLE_WEIGHT_STRUCT : PERF_SAMPLE_WEIGHT;
  }
  return event;
}

/// Records of fixed size have no mark of their own. But the upper bits of RFLAGS are never set,
/// so a wrong format, which shifts the fields, shows within a few records.
bool has_real_flags(const PebsRecord& record) {
  constexpr int flag_bits = 22;
  return !record.registers || record.registers->flags >> flag_bits == 0;
}

/// Returns the place after the last record.
std::uint64_t convert_records(const perf_data::Input& input, int format,
                              const std::function<void(const PebsRecord&)>& visit) {
  std::vector<char> buffer;
  for (std::uint64_t position = 0;;) {
    const std::string_view window = input.read(position, dump_window_bytes, buffer);
    if (window.find_first_not_of('\0') == std::string_view::npos) return input.size();  // The unused end of a buffer.
    std::string_view rest = window;
    while (rest.find_first_not_of('\0') != std::string_view::npos) {
      const auto record = decode_pebs_record(rest, format);
      if (!record) break;
      visit(*record);
      rest.remove_prefix(record->bytes);
    }
    if (rest.size() == window.size()) return position;
    position += window.size() - rest.size();
  }
}

}  // namespace

perf_data::Input convert_raw_dump(const std::string& path, const RawDump& dump) {
  const std::optional<PebsFacts> facts = find_pebs_facts({dump.model, dump.type});
  if (!facts) bad_input("the PEBS records of {} are not known", generation_name(dump.model, dump.type));
  const int format = dump.format.value_or(facts->format);
  if (dump.format && (format < 1 || format > newest_pebs_format))
    bad_input("a PEBS format is from 1 to {}", newest_pebs_format);
  const perf_data::Input input(path);
  if (input.size() == 0) bad_input("{} is empty", path);
  perf_data::Input converted = perf_data::Input::temporary();
  PerfWriter writer(converted.descriptor(), "a temporary copy of " + path,
                    {.events = {dump_event(dump, *facts, format)}});
  for (const TaskChange& mapping : parse_maps(dump.maps, dump_pid, true)) writer.write(mapping);
  std::string warning = format == 1 ? "format 1 gives the address of the instruction after each sampled one. " : "";
  std::uint64_t records = 0;
  std::uint64_t odd_records = 0;
  try {
    const std::uint64_t end = convert_records(input, format, [&](const PebsRecord& record) {
      Sample sample = to_sample(record, *facts, dump.event);
      sample.pid = sample.tid = dump_pid;
      writer.write(sample);
      ++records;
      odd_records += has_real_flags(record) ? 0 : 1;
    });
    if (end < input.size())
      warning += fmt::format("it is truncated, or not of format {}: it ends inside a record. ", format);
  } catch (const perf_data::Damage& damage) {
    bad_input("{} is damaged, or not of PEBS format {}: after {} records, {}", path, format, records, damage.what());
  }
  if (odd_records > 0) {
    bad_input("{} is not of PEBS format {}: {} of {} records have impossible flags. Check --model and --pebs-format",
              path, format, odd_records, records);
  }
  if (!warning.empty()) writer.header().annotations["warning"] = warning.substr(0, warning.size() - 2);
  writer.finish();
  if (writer.error() != 0) refuse("cannot write a temporary copy of {}: {}", path, error_text(writer.error()));
  converted.grown_to(writer.bytes());
  return converted;
}

}  // namespace pmukit
