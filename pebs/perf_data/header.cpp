#include "pmukit/pebs/perf_data/header.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace pmukit {

bool ProfileHeader::simulated() const {
  return std::any_of(events.begin(), events.end(),
                     [](const ProfileEvent& event) { return event.attr.sig_data == perf_data::simulated_mark; });
}

std::optional<std::uint32_t> ProfileHeader::node_of(std::uint64_t physical) const {
  if (physical == 0 || memory_block_bytes == 0) return std::nullopt;  // The kernel gives 0 for "not known".
  const std::uint64_t block = physical / memory_block_bytes;
  // Which node it is cannot be predicted, so nothing branches on it.
  std::uint64_t id_after = 0;
  for (const NumaNode& node : nodes) {
    if (block / 64 < node.blocks.size())
      id_after = std::max(id_after, (node.blocks[block / 64] >> block % 64 & 1) * (node.id + 1));
  }
  if (id_after == 0) return std::nullopt;
  return id_after - 1;
}

namespace perf_data {
namespace {

constexpr std::uint64_t memory_feature_version = 1;
constexpr std::uint64_t name_update = 2;
constexpr std::size_t max_numa_nodes = 1024;

constexpr std::array<std::pair<Feature, std::string ProfileHeader::*>, 5> text_features{{
    {hostname_feature, &ProfileHeader::hostname},
    {os_release_feature, &ProfileHeader::os_release},
    {arch_feature, &ProfileHeader::arch},
    {cpu_description_feature, &ProfileHeader::cpu_description},
    {cpu_id_feature, &ProfileHeader::cpu_id},
}};

void read_build_id(ProfileHeader& header, Cursor& cursor) {
  const auto head = cursor.get<perf_event_header>();
  Cursor body(cursor.take(head.size - sizeof head), "a build ID");
  body.u32();
  const std::string_view id = body.take(max_build_id_bytes);
  const std::size_t size = body.u32() & 0xff;
  const int mode = head.misc & PERF_RECORD_MISC_CPUMODE_MASK;
  if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) return;
  header.build_ids[body.name()] = (head.misc & build_id_has_size) != 0 ? id.substr(0, size) : id;
}

void read_event_names(ProfileHeader& header, Cursor& cursor) {
  const std::uint32_t count = cursor.u32();
  const std::uint32_t attr_size = cursor.u32();
  for (std::size_t index = 0; index < std::min<std::size_t>(count, header.events.size()); ++index) {
    cursor.take(attr_size);
    const std::uint32_t ids = cursor.u32();
    header.events[index].name = cursor.string();
    cursor.take(ids, sizeof(std::uint64_t));
  }
}

void read_memory_blocks(ProfileHeader& header, Cursor& cursor) {
  if (cursor.u64() != memory_feature_version) return;
  header.memory_block_bytes = cursor.u64();
  const std::uint64_t count = cursor.u64();
  if (count > max_numa_nodes) throw Damage{fmt::format("it claims {} NUMA nodes", count)};
  header.nodes.assign(count, {});
  for (NumaNode& node : header.nodes) {
    node.id = cursor.u64() % max_numa_nodes;
    cursor.u64();
    const std::uint64_t bits = cursor.u64();
    node.blocks = cursor.words(bits / 64 + (bits % 64 != 0 ? 1 : 0));
  }
}

void read_event_update(ProfileHeader& header, Cursor& cursor) {
  if (cursor.u64() != name_update) return;
  const std::uint64_t id = cursor.u64();
  const std::string name = cursor.name();
  for (ProfileEvent& event : header.events) {
    if (std::find(event.ids.begin(), event.ids.end(), id) != event.ids.end()) event.name = name;
  }
}

std::string generic_name(const perf_event_attr& attr) {
  constexpr std::array hardware{
      "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
      "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
  constexpr std::array software{"cpu-clock",        "task-clock",   "page-faults",  "context-switches",
                                "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
                                "emulation-faults", "dummy"};
  const auto number = static_cast<std::uint32_t>(attr.config);  // On hybrid parts the upper half names the PMU.
  if (attr.type == PERF_TYPE_HARDWARE && number < hardware.size()) return hardware[number];
  if (attr.type == PERF_TYPE_SOFTWARE && number < software.size()) return software[number];
  if (attr.type == PERF_TYPE_RAW) return fmt::format("r{:x}", attr.config);
  return fmt::format("type={},config={:#x}", attr.type, attr.config);
}

std::string write_build_ids(const ProfileHeader& header) {
  std::string bytes;
  for (const auto& [path, whole] : header.build_ids) {
    std::array<char, max_build_id_bytes> id{};
    const std::size_t size = whole.copy(id.data(), id.size());
    const int mode = path == kernel_name ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    bytes += Builder().u32(no_id).put(id).u32(size).name(path).record(0, mode | build_id_has_size);
  }
  return bytes;
}

std::string write_event_names(const ProfileHeader& header) {
  Builder out;
  out.u32(header.events.size()).u32(written_attr_bytes);
  for (const ProfileEvent& event : header.events) {
    out.bytes += attr_bytes(event.attr);
    out.u32(event.ids.size()).string(event.name);
    for (const std::uint64_t id : event.ids) out.u64(id);
  }
  return out.bytes;
}

void write_nodes(const ProfileHeader& header, std::map<std::uint32_t, std::string>& sections) {
  Builder numa;
  Builder memory;
  numa.u32(header.nodes.size());
  memory.u64(memory_feature_version).u64(header.memory_block_bytes).u64(header.nodes.size());
  for (const NumaNode& node : header.nodes) {
    numa.u32(node.id).u64(node.total_kib).u64(node.free_kib).string(node.cpus);
    memory.u64(node.id).u64(node.blocks.size() * 64).u64(node.blocks.size() * 64);
    for (const std::uint64_t word : node.blocks) memory.u64(word);
  }
  sections[numa_feature] = numa.bytes;
  if (header.memory_block_bytes != 0) sections[memory_feature] = memory.bytes;
}

}  // namespace

perf_event_attr read_attr(std::string_view bytes) {
  if (bytes.size() < PERF_ATTR_SIZE_VER0) throw Damage{fmt::format("an event is described in {} bytes", bytes.size())};
  perf_event_attr attr{};
  bytes.copy(reinterpret_cast<char*>(&attr), sizeof attr);
  return attr;
}

void add_event(ProfileHeader& header, ProfileEvent event) {
  if (header.events.size() == ProfileHeader::max_events) {
    throw Damage{fmt::format("it has more than the limit of {} events", ProfileHeader::max_events)};
  }
  header.events.push_back(std::move(event));
}

bool is_known_feature(std::uint64_t feature) {
  return (feature >= build_id_feature && feature <= events_feature) || feature == memory_feature ||
         (feature >= pmukit_feature && feature <= checksums_feature);
}

void read_feature(ProfileHeader& header, std::uint64_t feature, std::string_view bytes) {
  if (bytes.empty()) return;
  Cursor cursor(bytes, "a section of the header");
  for (const auto& [number, member] : text_features) {
    if (feature == number) header.*member = cursor.string();
  }
  if (feature == build_id_feature) {
    while (cursor.left() > 0) read_build_id(header, cursor);
  } else if (feature == cpu_count_feature) {
    header.cpus_present = cursor.u32();
    header.cpus_online = cursor.u32();
  } else if (feature == command_feature) {
    for (std::uint32_t count = cursor.u32(); count > 0; --count) header.command.push_back(cursor.string());
  } else if (feature == events_feature) {
    read_event_names(header, cursor);
  } else if (feature == memory_feature) {
    read_memory_blocks(header, cursor);
  } else if (feature == pmukit_feature) {
    for (std::uint32_t count = cursor.u32(); count > 0; --count) {
      const std::string name = cursor.string();
      header.annotations[name] = cursor.string();
    }
  } else if (feature == allocations_feature) {
    header.allocations = read_allocations(bytes);
  } else if (feature == checksums_feature) {
    while (cursor.left() > 0) {
      const std::string path = cursor.string();
      header.checksums[path] = cursor.u32();
    }
  }
}

bool read_header_record(ProfileHeader& header, std::string_view record) {
  const auto type = load<perf_event_header>(record.data()).type;
  Cursor cursor(record, "a record of the header");
  if (type != build_id_record) cursor.get<perf_event_header>();
  if (type == attr_record) {
    Cursor peek = cursor;
    peek.u32();
    const perf_event_attr attr = read_attr(cursor.take(peek.u32()));
    add_event(header, {.attr = attr, .ids = cursor.words(cursor.left() / sizeof(std::uint64_t))});
  } else if (type == feature_record) {
    const std::uint64_t feature = cursor.u64();
    read_feature(header, feature, cursor.take(cursor.left()));
  } else if (type == build_id_record) {
    read_build_id(header, cursor);
  } else if (type == event_update_record) {
    read_event_update(header, cursor);
  } else {
    return false;
  }
  return true;
}

void name_events(ProfileHeader& header) {
  for (ProfileEvent& event : header.events) {
    if (event.name.empty()) event.name = generic_name(event.attr);
  }
}

std::string attr_bytes(const perf_event_attr& attr) {
  static_assert(sizeof attr >= written_attr_bytes);
  perf_event_attr sized = attr;
  sized.size = written_attr_bytes;
  return {reinterpret_cast<const char*>(&sized), written_attr_bytes};
}

std::map<std::uint32_t, std::string> write_features(const ProfileHeader& header) {
  std::map<std::uint32_t, std::string> sections;
  for (const auto& [number, member] : text_features) {
    if (!(header.*member).empty()) sections[number] = Builder().string(header.*member).bytes;
  }
  if (!header.build_ids.empty()) sections[build_id_feature] = write_build_ids(header);
  if (header.cpus_present != 0) {
    sections[cpu_count_feature] = Builder().u32(header.cpus_present).u32(header.cpus_online).bytes;
  }
  Builder command;
  command.u32(header.command.size());
  for (const std::string& word : header.command) command.string(word);
  sections[command_feature] = command.bytes;
  sections[events_feature] = write_event_names(header);
  if (!header.nodes.empty()) write_nodes(header, sections);
  Builder annotations;
  annotations.u32(header.annotations.size());
  for (const auto& [name, text] : header.annotations) annotations.string(name).string(text);
  sections[pmukit_feature] = annotations.bytes;
  if (header.allocations) sections[allocations_feature] = write_allocations(*header.allocations);
  for (const auto& [path, sum] : header.checksums) sections[checksums_feature] += Builder().string(path).u32(sum).bytes;
  return sections;
}

}  // namespace perf_data
}  // namespace pmukit
