#include <rapidcheck/boost_test.h>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/pebs/pebs_record.hpp"
#include "pmukit/pebs/perf_data/reader.hpp"
#include "pmukit/pebs/perf_data/writer.hpp"
#include "pmukit/pebs/ring_buffer.hpp"
#include "pmukit/tests/support/testing.hpp"

namespace pmukit {
namespace {

using perf_data::Builder;

ProfileEvent sampled(const char* name, std::uint64_t fields, std::uint64_t id) {
  ProfileEvent event{name, {.sample_period = 7, .sample_type = fields | PERF_SAMPLE_IDENTIFIER}, {id}};
  event.attr.sample_id_all = 1;
  return event;
}

std::vector<Sample> all_samples(const PerfFile& file) {
  std::vector<Sample> all;
  file.for_each_chunk(1,
                      [&](std::size_t, std::size_t, auto& some) { all.insert(all.end(), some.begin(), some.end()); });
  return all;
}

/// A small file with every kind of section and record that we write.
std::string example_file(const testing::TemporaryFolder& folder) {
  constexpr std::uint64_t fields = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
  OutputFile output(folder.path() + "/example.data");
  ProfileHeader header{{sampled("first", fields | PERF_SAMPLE_WEIGHT_STRUCT, 5)}, "host"};
  header.memory_block_bytes = 1 << 20;
  header.nodes = {{0, "0", 1, 1, {0b01}}, {3, "1", 1, 1, {0b10}}};
  header.build_ids["/bin/a"] = "12345678";
  PerfWriter writer(output.descriptor(), "example.data", header);
  writer.write(
      TaskChange{.moment = 1, .pid = 9, .start = 0x1000, .length = 0x1000, .name = "/bin/a", .build_id = "123"});
  writer.write(TaskChange{TaskChange::Kind::fork, 2, 10, 10, 9, 9});
  writer.write(
      Sample{.ip = 0x1234, .time = 3, .period = 11, .weight = 40, .pid = 9, .tid = 9, .instruction_latency = 44});
  const std::uint16_t late = writer.add_event("late", sampled("", fields, 0).attr);
  writer.write(Sample{.ip = 0x1238, .time = 4, .period = 900, .pid = 9, .tid = 9, .event = late});
  writer.header().annotations["resolution"] = "1 ms";
  writer.finish();
  output.commit();
  return folder.path() + "/example.data";
}

BOOST_AUTO_TEST_CASE(an_event_can_be_added_until_the_file_is_closed) {
  const testing::TemporaryFolder folder;
  const PerfFile file(example_file(folder));
  const std::vector<Sample> samples = all_samples(file);
  BOOST_TEST_REQUIRE(samples.size() == 2);
  BOOST_TEST((samples[0].weight == 40 && samples[0].instruction_latency == 44));
  BOOST_TEST(file.header().events.at(samples[1].event).name == "late");
  BOOST_TEST(samples[1].period == 900);
  BOOST_TEST(file.header().annotations.at("resolution") == "1 ms");
  BOOST_TEST((file.header().node_of(1 << 20) == 3U && file.header().node_of(2 << 20) == std::nullopt));
  BOOST_TEST(file.changes()[0].build_id == "123");
}

RC_BOOST_PROP(damage_ends_in_samples_or_bad_input,
              (const std::vector<std::pair<std::uint16_t, char>>& patches, bool cut)) {
  const testing::TemporaryFolder folder;
  std::string bytes = read_file(example_file(folder));
  for (const auto& [place, value] : patches) bytes[place * 40503U % bytes.size()] = value;
  if (cut) bytes.resize(*rc::gen::inRange<std::size_t>(0, bytes.size()));
  try {
    RC_ASSERT(all_samples(PerfFile(folder.write("damaged", bytes))).size() <= bytes.size() / 8);
  } catch (const Error& error) {
    RC_ASSERT(error.fault() == Fault::bad_input);
  }
}

RC_BOOST_PROP(any_bytes_are_a_pebs_record_or_damage, (std::vector<std::uint64_t> words, std::uint8_t groups)) {
  const int format = *rc::gen::inRange(1, newest_pebs_format + 1);
  if (!words.empty()) words[0] = words.size() * 8 << 48 | groups;
  const std::string_view bytes(reinterpret_cast<const char*>(words.data()), words.size() * 8);
  try {
    const auto record = decode_pebs_record(bytes, format);
    if (record) RC_ASSERT(record->bytes >= 32U && record->bytes <= bytes.size());
  } catch (const perf_data::Damage&) {
    RC_ASSERT(format >= first_adaptive_pebs_format);
  }
}

BOOST_AUTO_TEST_CASE(adaptive_registers_come_in_the_usual_order) {
  Builder record;
  record.u64(std::uint64_t{200} << 48 | std::uint64_t{17} << 32 | 0b1010)
      .u64(0x400)
      .u64(1)
      .u64(99)
      .u64(0x246)
      .u64(0x403);
  // rax rcx rdx rbx rsp rbp rsi rdi, each holding its place in the older formats; then r8 to r15, and one branch.
  for (const int place : {0, 2, 3, 1, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 100, 200, 0}) record.u64(place);
  const PebsRecord decoded = decode_pebs_record(record.bytes, 5).value();
  for (std::uint64_t place = 0; place < 16; ++place) BOOST_TEST(decoded.registers.value().general[place] == place);
  BOOST_TEST((decoded.retire_latency == 17 && decoded.branches.at(0).to == 200 && !decoded.memory));
}

BOOST_AUTO_TEST_CASE(levels_need_both_of_the_kernels_spellings) {
  const auto level = [](std::uint64_t flags, std::uint64_t number, std::uint64_t remote) {
    return to_string(DataSource{flags << 5 | number << 33 | remote << 37}.level());
  };
  BOOST_TEST(level(0x102, 0x3, 1) == "remote DRAM");  // Before Skylake.
  BOOST_TEST(level(0x002, 0xd, 1) == "remote DRAM");  // From Skylake on.
  BOOST_TEST(level(0x002, 0xb, 1) == "remote cache");
  BOOST_TEST(level(0x002, 0xe, 0) == "local PMEM");
  BOOST_TEST(level(0x044, 0x3, 0) == "L3 miss");
  BOOST_TEST(level(0x1002, 0xf, 0) == "I/O");
  BOOST_TEST(level(0x001, 0xf, 0) == "unknown");
  BOOST_TEST(level(0, 0, 0) == "unknown");
  for (int each = 0; each < memory_levels; ++each) {
    BOOST_TEST((DataSource::of({.level = MemoryLevel(each)}).level() == MemoryLevel(each)));
  }
}

BOOST_AUTO_TEST_CASE(every_core_with_load_latency_has_its_pebs_facts) {
  for (const std::string& name : model_names()) {
    const CpuModel model = parse_model(name);
    for (const CoreType type : core_types(model)) {
      const CorePmu core = describe_core(model, type);
      if (!core.latency) continue;
      const auto facts = find_pebs_facts({model, type});
      BOOST_TEST((facts && facts->is_precise(core.latency->code)), core.generation);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_record_may_wrap_around_the_ring) {
  std::vector<std::uint64_t> memory(RingBuffer::control_bytes / 8 + 4);
  auto* control = reinterpret_cast<perf_event_mmap_page*>(memory.data());
  std::copy_n("its end.unused..unused..a start,", 32,
              reinterpret_cast<char*>(memory.data()) + RingBuffer::control_bytes);
  control->data_tail = 3 * 32 + 24;
  control->data_head = 4 * 32 + 8;
  std::string records;
  RingBuffer(memory.data(), 32).take(records);
  BOOST_TEST(records == "a start,its end.");
  BOOST_TEST(control->data_tail == control->data_head);
}

}  // namespace
}  // namespace pmukit
