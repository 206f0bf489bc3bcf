#include "pmukit/eventdb/scheduler.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_scheduled_events = 4096;
/// The search for fewer passes than first fit finds is exact until it has tried this many placements.
constexpr int search_budget = 20'000;
constexpr std::size_t max_searched_bundles = 64;
/// Counters are one bitmap here: general counter n is bit n, and fixed counter n is bit 32 + n.
constexpr std::uint64_t general_half = low_bits(first_fixed_bit);

/// An event, or the auxiliary event of one, with the counters that are really open to it.
struct Demand {
  std::size_t event = no_event;
  std::uint64_t counters = 0;
  std::uint64_t preferred = 0;
  std::vector<Encoding> encodings;
  bool alone = false;
  bool user = true;
  bool kernel = true;
  std::optional<int> most_general;  ///< In a pass that holds it.
};

using Members = std::vector<const Demand*>;

bool extras_agree(const Encoding& a, const Encoding& b) {
  for (const Extra& x : a.extra) {
    for (const Extra& y : b.extra) {
      if (x.address == y.address && ((x.value ^ y.value) & x.mask & y.mask) != 0) return false;
    }
  }
  return true;
}

/// Picks an encoding for each member from `chosen.size()` on, so that shared registers get one value.
bool choose_encodings(const Members& members, std::vector<const Encoding*>& chosen) {
  if (chosen.size() == members.size()) return true;
  for (const Encoding& encoding : members[chosen.size()]->encodings) {
    if (!std::all_of(chosen.begin(), chosen.end(), [&](auto* other) { return extras_agree(encoding, *other); }))
      continue;
    chosen.push_back(&encoding);
    if (choose_encodings(members, chosen)) return true;
    chosen.pop_back();
  }
  return false;
}

/// A maximum bipartite matching of members to counters, by augmenting paths.
class CounterMatching {
 public:
  explicit CounterMatching(const Members& members) : members_(members) {
    const auto alone = std::find_if(members.begin(), members.end(), [](const Demand* d) { return d->alone; });
    if (alone != members.end()) alone_ = *alone;
  }

  [[nodiscard]] bool complete() {
    for (const bool choosy : {true, false}) {
      for (const Demand* member : members_) {
        std::uint64_t visited = 0;
        if ((member->preferred != 0) == choosy && member->counters != 0 && !place(member, visited)) return false;
      }
    }
    return true;
  }

  /// A member whose pass may not use as many general counters as this one does.
  [[nodiscard]] const Demand* crowded() const {
    const auto found = std::find_if(members_.begin(), members_.end(), [&](const Demand* member) {
      return member->most_general && std::popcount(used_ & general_half) > *member->most_general;
    });
    return found != members_.end() ? *found : nullptr;
  }

  [[nodiscard]] int counter_of(const Demand* member) const {
    return static_cast<int>(std::find(owners_.begin(), owners_.end(), member) - owners_.begin());
  }

 private:
  bool place(const Demand* member, std::uint64_t& visited) {
    const bool shut_out = alone_ != nullptr && member != alone_ && member->event != no_event;
    const std::uint64_t open = member->counters & (shut_out ? ~general_half : ~std::uint64_t{0});
    if (const std::uint64_t free = open & ~used_; free != 0) {
      const int counter = std::countr_zero((free & member->preferred) != 0 ? free & member->preferred : free);
      used_ |= bit(counter);
      owners_[counter] = member;
      return true;
    }
    while ((open & ~visited) != 0) {
      const int counter = std::countr_zero(open & ~visited);
      visited |= bit(counter);
      if (place(owners_[counter], visited)) {
        owners_[counter] = member;
        return true;
      }
    }
    return false;
  }

  const Members& members_;
  const Demand* alone_ = nullptr;
  std::array<const Demand*, 64> owners_{};
  std::uint64_t used_ = 0;
};

bool share_registers(const Members& members) {
  std::vector<const Encoding*> chosen;
  return choose_encodings(members, chosen);
}

bool fit_together(const Members& members) {
  CounterMatching matching(members);
  return matching.complete() && matching.crowded() == nullptr && share_registers(members);
}

bool add_if_fits(Members& pass, const Members& bundle) {
  pass.insert(pass.end(), bundle.begin(), bundle.end());
  if (fit_together(pass)) return true;
  pass.resize(pass.size() - bundle.size());
  return false;
}

std::string counters_in_words(std::uint64_t counters) {
  std::vector<std::string> parts;
  for (const bool fixed : {false, true}) {
    const auto numbers = set_bits(fixed ? counters >> first_fixed_bit : counters & general_half);
    if (numbers.empty()) continue;
    parts.push_back(
        fmt::format("{}counter{} {}", fixed ? "fixed " : "", numbers.size() > 1 ? "s" : "", format_list(numbers)));
  }
  return join(parts, " and ");
}

class Scheduler {
 public:
  Scheduler(std::span<const Event> events, const Resources& resources) : events_(events), resources_(resources) {
    demands_.reserve(2 * events.size());
    std::map<int, std::size_t> bundle_of_group;
    for (std::size_t index = 0; index < events.size(); ++index) {
      const int group = events[index].group;
      const std::size_t bundle =
          group == 0 ? bundles_.size() : bundle_of_group.try_emplace(group, bundles_.size()).first->second;
      if (bundle == bundles_.size()) bundles_.emplace_back();
      add_demands(index, bundles_[bundle]);
    }
    join_slot_shares();
    for (const Members& bundle : bundles_) {
      if (!fit_together(bundle)) refuse("these events must be counted together, but {}", conflict(bundle));
    }
    sort_bundles();
  }

  Schedule run() {
    std::vector<Members> passes = first_fit();
    const std::size_t fewest = passes.size() > 1 && bundles_.size() <= max_searched_bundles ? bound() : passes.size();
    while (passes.size() > fewest) {
      std::vector<Members> fewer(passes.size() - 1);
      if (!search(0, fewer)) break;
      std::erase(fewer, Members{});
      passes = std::move(fewer);
    }
    // Demands lie in the order of their events.
    for (Members& pass : passes) std::sort(pass.begin(), pass.end());
    std::sort(passes.begin(), passes.end());
    Schedule result{.reasons = reasons(passes)};
    for (const Members& pass : passes) result.passes.push_back(assign(pass));
    return result;
  }

 private:
  [[nodiscard]] std::uint64_t open_general(const Event& event) const {
    const CorePmu* core = resources_.core;
    if (core == nullptr) return resources_.general;
    return resources_.general & ~core->unusable & ~(event.kernel ? 0 : core->needs_kernel_bit);
  }

  [[nodiscard]] std::vector<Encoding> open_encodings(const Event& event) const {
    std::vector<Encoding> encodings{event.encoding};
    encodings.insert(encodings.end(), event.alternatives.begin(), event.alternatives.end());
    const auto& taken = resources_.taken_extras;
    std::erase_if(encodings, [&](const Encoding& encoding) {
      return std::any_of(encoding.extra.begin(), encoding.extra.end(),
                         [&](const Extra& extra) { return std::count(taken.begin(), taken.end(), extra.address) > 0; });
    });
    if (encodings.empty()) {
      refuse("cannot count {}: it needs register {}, which is in use", event.name, event.encoding.extra.front().name);
    }
    return encodings;
  }

  void add_demands(std::size_t index, Members& bundle) {
    const Event& event = events_[index];
    Demand demand{index, 0, 0, open_encodings(event), event.taken_alone, event.user, event.kernel};
    if (!event.free_running && !slot_share_in(event)) {
      const std::uint64_t fixed = event.fixed ? bit(first_fixed_bit + *event.fixed) : 0;
      demand.preferred = fixed & (std::uint64_t{resources_.fixed} << first_fixed_bit);
      demand.counters = (event.counters & open_general(event)) | demand.preferred;
      if (demand.counters == 0) no_counter(event.name, event.counters | fixed);
    }
    const CorePmu* core = resources_.core;
    const bool latency =
        core != nullptr && core->latency && evtsel::code.get(event.encoding.config) == core->latency->code;
    if (latency) demand.preferred = bit(core->latency->preferred_counter);
    if (core != nullptr && contains_code(core->corrupts_sibling, event.encoding.config)) {
      demand.most_general = resources_.general_beside_leak;
    }
    bundle.push_back(&demands_.emplace_back(std::move(demand)));
    if (latency && core->latency->aux_code) {
      const std::uint64_t counters = core->latency->aux_counters & open_general(event);
      if (counters == 0) no_counter("the auxiliary event of " + event.name, core->latency->aux_counters);
      bundle.push_back(&demands_.emplace_back(
          Demand{no_event, counters, 0, {Encoding{*core->latency->aux_code}}, false, event.user, event.kernel}));
    }
  }

  [[nodiscard]] std::optional<int> slot_share_in(const Event& event) const {
    const bool has_register = resources_.core != nullptr && resources_.core->slot_shares > 0;
    return has_register ? slot_share_of(event.encoding.config) : std::nullopt;
  }

  /// The bytes of PERF_METRICS take no counter, but they are shares of the fixed counter of slots, in its modes. So all
  /// of the same modes form one bundle with that counter, which counts for no event if none asks for it.
  void join_slot_shares() {
    constexpr std::uint64_t slots_code = 0x0400;
    const std::uint64_t counter = bit(first_fixed_bit + slots_counter);
    std::set<std::pair<bool, bool>> modes_done;
    for (const Event& first : events_) {
      if (!slot_share_in(first) || !modes_done.emplace(first.user, first.kernel).second) continue;
      if ((resources_.fixed & bit(slots_counter)) == 0) no_counter(first.name, counter);
      const auto has_modes = [&](const Demand& one) { return one.user == first.user && one.kernel == first.kernel; };
      auto slots = std::find_if(demands_.begin(), demands_.end(),
                                [&](const Demand& one) { return one.preferred == counter && has_modes(one); });
      if (slots == demands_.end()) {
        slots = demands_.insert(slots,
                                {no_event, counter, counter, {Encoding{slots_code}}, false, first.user, first.kernel});
        bundles_.push_back({&*slots});
      }
      slots->counters = counter;
      const auto belongs = [&](const Demand* one) {
        return one == &*slots || (one->event != no_event && has_modes(*one) && slot_share_in(events_[one->event]));
      };
      const auto others_end = std::stable_partition(bundles_.begin(), bundles_.end(), [&](const Members& bundle) {
        return std::none_of(bundle.begin(), bundle.end(), belongs);
      });
      Members joined;
      for (auto bundle = others_end; bundle != bundles_.end(); ++bundle)
        joined.insert(joined.end(), bundle->begin(), bundle->end());
      bundles_.erase(others_end, bundles_.end());
      bundles_.push_back(joined);
    }
  }

  [[noreturn]] void no_counter(const std::string& name, std::uint64_t wanted) const {
    if (wanted == 0) refuse("cannot count {}: this CPU has no counter for it", name);
    const bool erratum = (wanted & resources_.general) != 0;
    refuse("cannot count {}: it needs {}, which {}", name, counters_in_words(wanted),
           erratum ? "an erratum of this CPU rules out for it" : "this CPU lacks or someone else is using");
  }

  /// The hardest first, and in an order that owes nothing to that of the input.
  void sort_bundles() {
    using Key = std::tuple<bool, int, bool, std::uint64_t, std::vector<std::uint64_t>>;
    std::vector<std::pair<std::pair<std::ptrdiff_t, std::vector<Key>>, Members>> keyed;
    for (Members& bundle : bundles_) {
      std::vector<Key> keys;
      for (const Demand* demand : bundle) {
        std::vector<std::uint64_t> bits(demand->most_general ? 1 : 0);
        for (const Encoding& encoding : demand->encodings) {
          for (const Extra& extra : encoding.extra) bits.insert(bits.end(), {extra.address, extra.value, extra.mask});
        }
        keys.emplace_back(!demand->alone, std::popcount(demand->counters), bits.empty(), demand->counters, bits);
      }
      std::sort(keys.begin(), keys.end());
      const std::ptrdiff_t size = std::ssize(bundle);
      keyed.emplace_back(std::pair(-size, std::move(keys)), std::move(bundle));
    }
    std::sort(keyed.begin(), keyed.end());
    for (std::size_t i = 0; i < keyed.size(); ++i) bundles_[i] = std::move(keyed[i].second);
  }

  [[nodiscard]] std::vector<Members> first_fit() const {
    std::vector<Members> passes;
    // A pass that refused a bundle refuses its like, and like bundles are neighbours.
    std::size_t first = 0;
    for (std::size_t i = 0; i < bundles_.size(); ++i) {
      if (i > 0 && !alike(bundles_[i - 1], bundles_[i])) first = 0;
      while (first < passes.size() && !add_if_fits(passes[first], bundles_[i])) ++first;
      if (first == passes.size()) passes.push_back(bundles_[i]);
    }
    return passes;
  }

  static bool alike(const Members& a, const Members& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Demand* x, const Demand* y) {
      const auto same_extras = [](const Encoding& p, const Encoding& q) { return p.extra == q.extra; };
      return x->counters == y->counters && x->alone == y->alone && x->most_general == y->most_general &&
             std::equal(x->encodings.begin(), x->encodings.end(), y->encodings.begin(), y->encodings.end(),
                        same_extras);
    });
  }

  /// No schedule has fewer passes than the most crowded set of counters needs.
  [[nodiscard]] std::size_t bound() const {
    std::size_t passes = 1;
    for (const Demand& set : demands_) {
      const auto within = std::count_if(demands_.begin(), demands_.end(), [&](const Demand& demand) {
        return demand.counters != 0 && (demand.counters & ~set.counters) == 0;
      });
      const int room = std::max(1, std::popcount(set.counters));
      passes = std::max<std::size_t>(passes, (within + room - 1) / room);
    }
    return passes;
  }

  bool search(std::size_t next, std::vector<Members>& passes) {
    if (next == bundles_.size()) return true;
    for (Members& pass : passes) {
      if (--budget_ < 0) return false;
      const std::size_t before = pass.size();
      if (add_if_fits(pass, bundles_[next]) && search(next + 1, passes)) return true;
      pass.resize(before);
      if (before == 0) break;
    }
    return false;
  }

  [[nodiscard]] Pass assign(const Members& members) const {
    CounterMatching matching(members);
    std::vector<const Encoding*> chosen;
    std::ignore = matching.complete() && choose_encodings(members, chosen);
    Pass pass;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Demand& demand = *members[i];
      Slot slot{demand.event, CounterKind::general, matching.counter_of(&demand),
                *chosen[i],   demand.user,          demand.kernel};
      if (const auto byte = demand.counters == 0 ? slot_share_in(events_[demand.event]) : std::nullopt) {
        slot.kind = CounterKind::slot_share;
        slot.counter = *byte;
      } else if (demand.counters == 0) {
        slot.kind = CounterKind::free_running;
        slot.counter = events_[demand.event].free_running.value_or(0);
      } else if (slot.counter >= first_fixed_bit) {
        slot.kind = CounterKind::fixed;
        slot.counter -= first_fixed_bit;
      }
      pass.push_back(std::move(slot));
    }
    return pass;
  }

  [[nodiscard]] std::string name_of(const Demand* demand) const {
    return demand->event == no_event ? "the auxiliary event of load latency" : events_[demand->event].name;
  }

  /// Why members that do not fit together do not, told of a smallest part that does not.
  [[nodiscard]] std::string conflict(Members members) const {
    members.resize(std::min<std::size_t>(members.size(), 128));
    for (std::size_t i = members.size(); i-- > 0;) {
      Members rest = members;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
      if (!fit_together(rest)) members = std::move(rest);
    }
    std::vector<std::string> names;
    std::set<std::string> registers;
    std::uint64_t counters = 0;
    const Demand* alone = nullptr;
    for (const Demand* member : members) {
      names.push_back(name_of(member));
      counters |= member->counters;
      if (member->alone && alone == nullptr) alone = member;
      for (const Encoding& encoding : member->encodings) {
        for (const Extra& extra : encoding.extra) registers.insert(extra.name);
      }
    }
    const std::string last = names.back();
    names.pop_back();
    const std::string start = fmt::format("{} and {} cannot share a pass", join(names, ", "), last);
    if (!share_registers(members)) {
      return fmt::format("{}: they need different values in {}", start,
                         join(std::vector(registers.begin(), registers.end()), " and "));
    }
    if (alone != nullptr) {
      return fmt::format("{}: {} must be the only event on the general counters (TakenAlone)", start, name_of(alone));
    }
    if (CounterMatching matching(members); matching.complete() && matching.crowded() != nullptr) {
      return fmt::format("{}: with SMT, Linux leaves each sibling only {} general counters while {} counts", start,
                         matching.crowded()->most_general.value_or(0), name_of(matching.crowded()));
    }
    const CorePmu* core = resources_.core;
    const bool user_only = core != nullptr && (core->needs_kernel_bit & resources_.general & ~counters) != 0 &&
                           std::none_of(members.begin(), members.end(), [](const Demand* d) { return d->kernel; });
    return fmt::format("{}: they have only {} between them{}", start, counters_in_words(counters),
                       user_only ? fmt::format(", since {} are reported to count 0 without the kernel bit",
                                               counters_in_words(core->needs_kernel_bit))
                                 : "");
  }

  [[nodiscard]] std::vector<std::string> reasons(const std::vector<Members>& passes) const {
    constexpr std::size_t most = 4;
    std::vector<std::string> sentences;
    for (std::size_t i = 1; i < passes.size() && sentences.size() < most; ++i) {
      Members both = passes[i - 1];
      both.insert(both.end(), passes[i].begin(), passes[i].end());
      if (!fit_together(both)) sentences.push_back(conflict(std::move(both)));
    }
    return sentences;
  }

  std::span<const Event> events_;
  const Resources& resources_;
  std::vector<Demand> demands_;
  std::vector<Members> bundles_;  ///< Demands that must share a pass.
  int budget_ = search_budget;
};

std::vector<Event> without_weak_groups_too_large(std::span<const Event> events, const Resources& resources) {
  std::map<int, std::vector<Event>> weak;
  for (const Event& event : events) {
    if (event.weak_group && event.group != 0) weak[event.group].emplace_back(event).group = 0;
  }
  std::erase_if(weak, [&](const auto& entry) { return Scheduler(entry.second, resources).run().passes.size() == 1; });
  std::vector<Event> loosened(events.begin(), events.end());
  for (Event& event : loosened) {
    if (weak.contains(event.group)) event.group = 0;
  }
  return loosened;
}

}  // namespace

Schedule schedule(std::span<const Event> events, const Resources& resources) {
  if (events.size() > max_scheduled_events) {
    bad_input("{} events are too many for one run; the limit is {}", events.size(), max_scheduled_events);
  }
  if (std::none_of(events.begin(), events.end(), [](const Event& event) { return event.weak_group; }))
    return Scheduler(events, resources).run();
  return Scheduler(without_weak_groups_too_large(events, resources), resources).run();
}

}  // namespace pmukit
