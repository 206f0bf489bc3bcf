#include "pmukit/eventdb/catalogue.hpp"

#include <rapidcheck.h>

#include <map>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/groups.hpp"
#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/eventdb/scheduler.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/uncore/description.hpp"
#include "pmukit/uncore/encoder.hpp"

using namespace pmukit;

namespace {

struct WithBoxes {
  CpuModel model;
  CorePmu core;
  std::unique_ptr<BoxEncoder> boxes = box_encoder(model);
  Catalogue catalogue;

  explicit WithBoxes(const std::string& name, CoreType type = {}, const std::optional<CoreCounters>& counters = {})
      : model(parse_model(name)),
        core(describe_core(model, type, counters)),
        catalogue(model, type, core, boxes.get(), {}) {}
};

std::optional<double> metric_of(const char* model, const char* group_name, const std::string& name,
                                const std::map<std::string, double>& counts) {
  const Group group = load_group(group_name, parse_model(model), {}).value();
  const auto metric =
      std::find_if(group.metrics.begin(), group.metrics.end(), [&](const Metric& one) { return one.name == name; });
  BOOST_REQUIRE(metric != group.metrics.end());
  return group.evaluate(*metric, [&](const Variable& variable) {
    return counts.contains(variable.name) ? std::optional(counts.at(variable.name)) : std::nullopt;
  });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(catalogue)

BOOST_AUTO_TEST_CASE(any_fields_read_back_in_every_raw_spelling) {
  const WithBoxes haswell("haswell-ep");
  BOOST_TEST(rc::check([&](std::uint8_t umask, std::uint8_t cmask, bool invert, bool edge) {
    const int event = *rc::gen::inRange(1, 0xb0);
    const std::uint64_t config = event | umask << 8 | edge << 18 | invert << 23 | std::uint64_t{cmask} << 24;
    const std::string list = fmt::format(
        "r{0:x},cpu/event={1},umask={2:#x},cmask={3},inv={4:d},edge={5:d}/,{1:02X}H/{2:02X}H:c{3}:i{4:d}:e{5:d},"
        "{1:02X}.{2:02X}.CMSK={3}{6}{7}, CPU/CONFIG={0:#X}/",
        config, event, umask, cmask, invert, edge, invert ? ".INV" : "", edge ? ".EDG" : "");
    const auto texts = split_events(list);
    RC_ASSERT(texts.size() == 5U);
    for (const std::string& text : texts) RC_ASSERT(haswell.catalogue.resolve(text).at(0).encoding.config == config);
  }));
}

BOOST_AUTO_TEST_CASE(any_text_resolves_or_is_bad_input) {
  const WithBoxes haswell("haswell-ep");
  const std::vector<std::string> pieces{"cpu/", "/",  ":", "::",  ",",    "{",       "}", "=",     "r1cd",  "event=1",
                                        "u",    "0x", ".", "08H", "PMC1", "ldlat=9", " ", "name=", "3C.00", "ha/"};
  BOOST_TEST(rc::check([&] {
    std::string text;
    for (const auto& piece :
         *rc::gen::container<std::vector<std::string>>(*rc::gen::inRange(0, 7), rc::gen::elementOf(pieces)))
      text += piece;
    try {
      for (const std::string& one : split_events(text)) {
        // An unknown name is looked for on every model, which is too slow to do a hundred times.
        std::ignore = software_event(one);
        if (one.starts_with("cpu/event") || one.starts_with("r1cd:") || one.starts_with("3C.00"))
          RC_ASSERT(!haswell.catalogue.resolve(one).empty());
      }
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
    }
  }));
}

BOOST_AUTO_TEST_CASE(with_field_replaces_even_what_the_name_says) {
  const WithBoxes haswell("haswell-ep");
  const Catalogue& events = haswell.catalogue;
  BOOST_TEST(events.with_field("MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32", "ldlat", 50).encoding.extra.at(0).value == 50U);
  BOOST_TEST(events.with_field("UOPS_ISSUED.STALL_CYCLES:u", "cmask", 3).encoding.config == 0x380010eU);
  BOOST_TEST(events.with_field("cpu/event=0xa3/", "umask", 8).counters == 0x4U);
  BOOST_TEST(events.with_field("UNC_H_RING_AD_USED.CW", "umask", 4).encoding.config == 0x43eU);
  BOOST_TEST(events.with_field("UNC_H_RING_AD_USED.CW_ODD:c1", "thresh", 2).encoding.config == 0x200023eU);
  BOOST_TEST(testing::fails(Fault::bad_input, {"cmask", "0xff"},
                            [&] { std::ignore = events.with_field("r10e", "cmask", 256); }));
  BOOST_TEST(testing::fails(Fault::bad_input, {"ldlat"}, [&] { std::ignore = events.with_field("r10e", "ldlat", 8); }));
}

BOOST_AUTO_TEST_CASE(an_event_that_would_count_nothing_is_shown_but_not_counted) {
  const WithBoxes haswell("haswell-ep");
  BOOST_TEST(!haswell.catalogue.inspect("r1b7").at(0).incomplete.empty());
  BOOST_TEST(
      testing::fails(Fault::bad_input, {"offcore_rsp"}, [&] { std::ignore = haswell.catalogue.resolve("r1b7"); }));
  BOOST_TEST(testing::fails(Fault::bad_input, {"opc"},
                            [&] { std::ignore = haswell.catalogue.resolve("UNC_C_TOR_INSERTS.OPCODE"); }));
}

BOOST_AUTO_TEST_CASE(nehalems_unreliable_mispredicts_are_replaced_where_cpuid_says_so) {
  const WithBoxes x5550("nehalem-ep", {},
                        CoreCounters{.version = 3, .general = 0xf, .fixed = 7, .absent_events = 0x44});
  BOOST_TEST(x5550.catalogue.resolve("branch-misses").at(0).encoding.config == 0x7f89U);
  BOOST_TEST(x5550.catalogue.resolve("rc5").at(0).errata.starts_with("AAJ80"));
}

BOOST_AUTO_TEST_CASE(no_spelling_of_intels_names_finds_other_bits_without_the_lists, *testing::needs_data()) {
  for (const char* name : {"nehalem-ep", "westmere-ep", "sandybridge", "sandybridge-ep", "haswell", "haswell-ep",
                           "broadwell-ep", "skylake", "skylake-sp", "icelake", "icelake-sp", "sapphirerapids"}) {
    const WithBoxes cpu(name);
    const Catalogue listed(cpu.model, {}, cpu.core, cpu.boxes.get(), {.perfmon_folder = testing::data_path("perfmon")});
    Resolver bare(cpu.model, {}, cpu.core, cpu.boxes.get(), {});
    const auto known = [&](const std::string& text) {
      return bare.find(text) || bare.find(name_key(text)) || !bare.sub_events(text).empty();
    };
    for (const Event& intel : listed.list(known)) {
      if (intel.source != intel_source || intel.unit.empty()) continue;
      BOOST_TEST((bare.find(intel.name) || bare.sub_events(intel.name).empty()),
                 intel.name << " on " << name << " has become several events");
      for (const std::string& text : {intel.name, name_key(intel.name)}) {
        const auto found = bare.find(text);
        const Event event = found ? bare.try_build(*found) : Event{.unit = ""};
        BOOST_TEST((event.unit.empty() || same_bits(event, intel)),
                   text << " on " << name << std::hex << " " << event.encoding.config << " " << intel.encoding.config);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(every_group_resolves_and_schedules_on_every_model_that_lists_it) {
  for (const std::string& name : model_names()) {
    for (const CoreType type : core_types(parse_model(name))) {
      const WithBoxes cpu(name, type);
      const Uncore uncore = describe_uncore(cpu.model);
      std::set<std::string> groups;
      for (const std::string& group_name : group_names()) {
        const auto group = load_group(group_name, cpu.model, type);
        if (!group) continue;
        BOOST_TEST_CONTEXT(group_name << " on " << name << ", " << cpu.core.perf_name) {
          std::map<std::string, std::vector<Event>> by_unit;
          std::set<std::string> used;
          for (const Metric& metric : group->metrics) used.insert(metric.events.begin(), metric.events.end());
          for (const auto& [variable, text] : group->events) {
            const auto events = cpu.catalogue.resolve(text);
            BOOST_TEST((events.size() == 1 && events[0].source != "libpfm4" && used.contains(variable)), text);
            by_unit[events[0].unit].push_back(events[0]);
          }
          by_unit.erase(std::string(energy_unit));
          for (const auto& [unit, events] : by_unit) {
            const Resources resources =
                unit == core_unit ? Resources{cpu.core.counters.general, cpu.core.counters.fixed, {}, &cpu.core}
                                  : Resources{uncore.find(unit)->usable, 1};
            BOOST_TEST(schedule(events, resources).passes.size() <= 3U);
          }
        }
        groups.insert(group_name);
      }
      if (!cpu.core.latency) continue;
      for (const char* usual : {"BRANCH", "CLOCK", "L2", "L3", "TLB_DATA"})
        BOOST_TEST(groups.contains(usual), usual << " on " << name);
      BOOST_TEST(groups.contains("ENERGY") == uncore.has_energy, "ENERGY on " << name);
      BOOST_TEST(groups.contains("TMA") == uncore.has_energy, "TMA on " << name);
      BOOST_TEST(groups.contains("MEM") == !uncore.types.empty(), "MEM on " << name);
    }
  }
}

BOOST_AUTO_TEST_CASE(formulas_give_what_is_worked_out_by_hand) {
  const std::map<std::string, double> tma{
      {"core_cycles", 1000}, {"frontend", 400}, {"issued", 2200}, {"retired", 2000}, {"recovery", 50}};
  BOOST_TEST(metric_of("haswell-ep", "TMA", "bad_speculation", tma).value() == 10.0);
  BOOST_TEST(metric_of("haswell-ep", "TMA", "backend_bound", tma).value() == 30.0);
  BOOST_TEST(metric_of("graniterapids", "MEM", "memory_read_bandwidth", {{"reads0", 1e6}, {"reads1", 2e6}, {"time", 2}})
                 .value() == 96.0);
  const std::map<std::string, double> walks{{"load_walks", 10}, {"all_walks", 14}};
  auto timed = walks;
  timed.insert({{"load_walk_cycles", 250}, {"all_walk_cycles", 290}});
  BOOST_TEST(metric_of("westmere-ep", "TLB_DATA", "cycles_per_load_walk", timed).value() == 25.0);
  BOOST_TEST(metric_of("westmere-ep", "TLB_DATA", "cycles_per_store_walk", timed).value() == 10.0);
  BOOST_TEST(!metric_of("nehalem-ep", "TLB_DATA", "cycles_per_load_walk", walks).has_value());
  BOOST_TEST(!metric_of("skylake", "BRANCH", "mispredict_share", {{"mispredicts", 0}, {"branches", 0}}).has_value());
  // max() must not turn a missing input into 0.
  BOOST_TEST(
      !metric_of("lunarlake", "TMA", "bad_speculation", {{"slots", 8}, {"frontend", 1}, {"backend", 1}}).has_value());
}

BOOST_AUTO_TEST_SUITE_END()
