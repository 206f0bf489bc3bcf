#include "pmukit/eventdb/scheduler.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <set>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/generation.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;

namespace {

constexpr Resources small_core{.general = 0xf, .fixed = 0x1};

int pick(int low, int high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

Event random_event(int index) {
  Event event{.name = "e" + std::to_string(index), .counters = static_cast<std::uint32_t>(pick(1, 15))};
  if (pick(0, 4) == 0) event.fixed = 0;
  event.taken_alone = pick(0, 9) == 0;
  if (const auto value = static_cast<std::uint64_t>(pick(0, 8)); value >= 1 && value <= 3) {
    event.encoding.extra = {{"a", 0, value, static_cast<std::uint64_t>(pick(1, 3))}};
    if (pick(0, 1) == 0) event.alternatives = {{1, {{"b", 1, value}}}};
  }
  return event;
}

/// The rules, as they are stated.
bool is_legal(const std::vector<Event>& events, const Pass& pass) {
  for (const Slot& a : pass) {
    const Event& event = events[a.event];
    const bool general = a.kind == CounterKind::general;
    if (general ? (event.counters >> a.counter & 1) == 0 : event.fixed != a.counter) return false;
    if (a.encoding != event.encoding &&
        std::count(event.alternatives.begin(), event.alternatives.end(), a.encoding) == 0)
      return false;
    for (const Slot& b : pass) {
      if (&a == &b) continue;
      if ((a.kind == b.kind && a.counter == b.counter) || (event.taken_alone && b.kind == CounterKind::general))
        return false;
      if (a.encoding.extra.empty() || b.encoding.extra.empty()) continue;
      const Extra& x = a.encoding.extra[0];
      const Extra& y = b.encoding.extra[0];
      if (x.address == y.address && ((x.value ^ y.value) & x.mask & y.mask) != 0) return false;
    }
  }
  return true;
}

/// Tries every counter and encoding for each event of `subset`.
bool fits_by_brute_force(const std::vector<Event>& events, unsigned subset, Pass& pass) {
  if (!is_legal(events, pass)) return false;
  if (subset == 0) return true;
  const auto index = static_cast<std::size_t>(__builtin_ctz(subset));
  std::vector<Encoding> encodings = events[index].alternatives;
  encodings.push_back(events[index].encoding);
  for (const Encoding& encoding : encodings) {
    for (int counter = 0; counter <= 4; ++counter) {
      pass.push_back({index, counter < 4 ? CounterKind::general : CounterKind::fixed, counter % 4, encoding});
      const bool fits = fits_by_brute_force(events, subset & (subset - 1), pass);
      pass.pop_back();
      if (fits) return true;
    }
  }
  return false;
}

std::size_t fewest_passes(const std::vector<Event>& events) {
  const unsigned all = (1U << events.size()) - 1;
  std::vector<bool> fits(all + 1);
  std::vector<std::size_t> fewest(all + 1, events.size());
  fewest[0] = 0;
  for (unsigned set = 1; set <= all; ++set) {
    Pass pass;
    fits[set] = (set & (set - 1)) == 0 || (fits[set & (set - 1)] && fits_by_brute_force(events, set, pass));
    for (unsigned part = set; part != 0; part = (part - 1) & set) {
      if (fits[part]) fewest[set] = std::min(fewest[set], fewest[set & ~part] + 1);
    }
  }
  return fewest[all];
}

struct OnModel {
  CpuModel model;
  CorePmu core;
  Catalogue catalogue;
  Resources resources{core.counters.general, core.counters.fixed, {}, &core};

  explicit OnModel(const char* name, const std::optional<CoreCounters>& counters = {})
      : model(parse_model(name)), core(describe_core(model, {}, counters)), catalogue(model, {}, core, nullptr, {}) {}

  [[nodiscard]] Schedule operator()(const char* list) const {
    std::vector<Event> events;
    for (const std::string& text : split_events(list)) {
      for (const Event& event : catalogue.resolve(text)) events.push_back(event);
    }
    return schedule(events, resources);
  }
};

bool says(const Schedule& result, const char* words) { return result.reasons.at(0).find(words) != std::string::npos; }

}  // namespace

BOOST_AUTO_TEST_SUITE(scheduler)

BOOST_AUTO_TEST_CASE(it_needs_as_few_passes_as_brute_force_in_any_order) {
  BOOST_TEST(rc::check([] {
    std::vector<Event> events;
    for (int left = pick(1, 7); left > 0; --left) events.push_back(random_event(left));
    const std::size_t fewest = fewest_passes(events);
    for (int round = 0; round < 3; ++round) {
      const Schedule result = schedule(events, small_core);
      RC_ASSERT(result.passes.size() == fewest);
      RC_ASSERT(result.reasons.empty() == (fewest == 1));
      std::multiset<std::size_t> placed;
      for (const Pass& pass : result.passes) {
        RC_ASSERT(is_legal(events, pass));
        for (const Slot& slot : pass) placed.insert(slot.event);
      }
      RC_ASSERT(placed.size() == events.size() && std::set(placed.begin(), placed.end()).size() == events.size());
      std::swap(events.front(), events[pick(0, static_cast<int>(events.size()) - 1)]);
      std::reverse(events.begin(), events.end());
    }
  }));
}

BOOST_AUTO_TEST_CASE(a_constrained_event_takes_its_counter_though_it_comes_last) {
  const std::vector<Event> tor{{.name = "inserts", .counters = 0xf},
                               {.name = "ticks", .counters = 0xf},
                               {.name = "occupancy", .counters = 1},
                               {.name = "another", .counters = 1}};
  BOOST_TEST(schedule(std::span(tor).first(3), small_core).passes.size() == 1U);
  BOOST_TEST(schedule(std::span(tor).first(3), small_core).passes.at(0).at(2).counter == 0);
  BOOST_TEST(schedule(tor, small_core).reasons.at(0) ==
             "occupancy and another cannot share a pass: they have only counter 0 between them");
}

BOOST_AUTO_TEST_CASE(shared_registers_decide_what_runs_together) {
  const OnModel haswell("haswell-ep");
  const Schedule thresholds = haswell("mem-loads:ldlat=32,mem-loads:ldlat=128");
  BOOST_TEST(thresholds.passes.size() == 2U);
  BOOST_TEST(says(thresholds, "different values in 0x3f6"));
  const Pass two = haswell("r1b7:offcore_rsp=0x10001,r1b7:offcore_rsp=0x10002").passes.at(0);
  BOOST_TEST(two.at(1).encoding.config == 0x1bbU);
  BOOST_TEST(two.at(1).encoding.extra.at(0).address == 0x1a7U);
  BOOST_TEST(says(haswell("LLC-loads,LLC-load-misses,LLC-store-misses"), "0x1a6 and 0x1a7"));
  BOOST_TEST(haswell("mem-loads,cycles,instructions").passes.size() == 1U);
  BOOST_TEST(says(haswell("mem-loads,branches"), "TakenAlone"));
  BOOST_TEST(OnModel("westmere-ep")("mem-loads,branches").passes.size() == 1U);
}

BOOST_AUTO_TEST_CASE(user_only_events_stay_off_broadwells_upper_counters) {
  const OnModel broadwell("broadwell-ep", CoreCounters{.version = 3, .general = 0xff, .fixed = 7});
  const Schedule user = broadwell("r124:u,r224:u,r324:u,r424:u,r524:u,r624:u,r724:u,r824:u");
  BOOST_TEST(user.passes.size() == 2U);
  BOOST_TEST(says(user, "without the kernel bit"));
  for (const Pass& pass : user.passes) {
    for (const Slot& slot : pass) BOOST_TEST((slot.counter < 4 && !slot.kernel));
  }
  BOOST_TEST(broadwell("r124,r224,r324,r424,r524:u,r624:u,r724:u,r824:u").passes.size() == 1U);
}

BOOST_AUTO_TEST_CASE(counters_in_use_are_worked_around_or_named) {
  OnModel haswell("haswell-ep");
  BOOST_TEST((haswell("cycles:t").passes.at(0).at(0).kind == CounterKind::fixed));
  BOOST_TEST(haswell("cycles:t").passes.at(0).at(0).encoding.config == 0x20003cU);
  haswell.resources = {0x6, 0x1, {0x1a6}, &haswell.core};
  const Slot cycles = haswell("cycles").passes.at(0).at(0);
  BOOST_TEST((cycles.kind == CounterKind::general && cycles.counter == 1 && cycles.encoding.config == 0x3c));
  BOOST_TEST(haswell("LLC-loads").passes.at(0).at(0).encoding.config == 0x1bbU);
  BOOST_TEST(testing::fails(Fault::refused, {"mem-loads", "counter 3"}, [&] { std::ignore = haswell("mem-loads"); }));
  BOOST_TEST(testing::fails(Fault::refused, {"fixed counter 2"}, [&] { std::ignore = haswell("ref-cycles"); }));
  BOOST_TEST(
      testing::fails(Fault::refused, {"together", "counters 1-2"}, [&] { std::ignore = haswell("{r124,r224,r324}"); }));
}

BOOST_AUTO_TEST_CASE(a_virtual_machine_without_fixed_counters_still_counts_cycles) {
  const OnModel guest("icelake-sp", CoreCounters{.version = 2, .general = 0xf});
  const Pass pass = guest("cycles,TOPDOWN.SLOTS").passes.at(0);
  BOOST_TEST((pass.at(0).kind == CounterKind::general && pass.at(0).encoding.config == 0x3c));
  BOOST_TEST((pass.at(1).kind == CounterKind::general && pass.at(1).encoding.config == 0x1a4));
}

BOOST_AUTO_TEST_CASE(the_most_events_allowed_are_scheduled) {
  std::vector<Event> events(4096, Event{.name = "e", .counters = 0xf});
  BOOST_TEST(schedule(events, small_core).passes.size() == 1024U);
  events.push_back(events.back());
  BOOST_TEST(testing::fails(Fault::bad_input, {"4096"}, [&] { std::ignore = schedule(events, small_core); }));
}

BOOST_AUTO_TEST_SUITE_END()
