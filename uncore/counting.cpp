#include "pmukit/uncore/counting.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/session.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/uncore/box_plan.hpp"
#include "pmukit/uncore/finder.hpp"
#include "pmukit/uncore/kernel_pmus.hpp"
#include "pmukit/uncore/memory_channels.hpp"

namespace pmukit {
namespace {

using EventIndices = std::vector<std::size_t>;

/// An event that applies a threshold to counter 0 means something only beside an occupancy event there.
void pair_with_counter0(const BoxType& type, std::vector<Event>& events) {
  const auto watches = [&](const Event& event) {
    return event.counters != 0 && std::binary_search(type.watches_counter0.begin(), type.watches_counter0.end(),
                                                     type.event_code(event.encoding.config));
  };
  int spare_group = 1;
  for (const Event& event : events) spare_group = std::max(spare_group, event.group + 1);
  for (Event& watcher : events) {
    if (!watches(watcher)) continue;
    std::vector<Event*> watched;
    for (Event& event : events) {
      const bool in_reach = watcher.group == 0 || watcher.group == event.group;
      if (event.counters == 1 && !watches(event) && in_reach) watched.push_back(&event);
    }
    if (watched.size() != 1) {
      bad_input("{0} applies its threshold to an occupancy event on counter 0. Name one with it: '{{OCCUPANCY,{0}}}'",
                watcher.name);
    }
    if (watched.front()->group == 0) watched.front()->group = spare_group;
    watcher.group = watched.front()->group;
  }
}

/// Boxes that get the same events on the same counters, and so share their passes.
struct BoxBatch {
  EventIndices events;
  Resources free;
  std::vector<Pass> passes;
  std::vector<std::pair<Box, bool>> boxes;  ///< With whether someone else uses it.
};

class UncorePlanner {
 public:
  UncorePlanner(Bus& bus, const Topology& topology, const UncoreRequest& request)
      : bus_(bus),
        topology_(topology),
        request_(request),
        packages_(request.packages.empty() ? topology.packages() : request.packages),
        uncore_(describe_uncore(topology.model)),
        finder_(bus, topology, uncore_, request.keep_off) {}

  PlannedTracks plan(const std::map<std::string, EventIndices>& by_unit) && {
    for (const auto& [unit, events] : by_unit) {
      const BoxType* type = uncore_.find(unit);
      if (type == nullptr && unit != energy_unit) bad_input("{} has no box '{}'", uncore_.model, unit);
      if (type == nullptr) {
        plan_energy_track(events);
      } else if (request_.through_perf) {
        plan_kernel_boxes(*type, events);
      } else {
        batch_boxes(*type, events);
      }
    }
    // Every refusal has had its turn, so test writes may begin.
    for (BoxBatch& batch : batches_) plan_batch(batch);
    mark_hidden_sockets();
    if (!absent_.known.empty()) result_.tracks.push_back({absent_});
    for (const auto& [unit, events] : by_unit) note_if_all_absent(unit);
    for (const std::string& text : finder_.notes()) note(text);
    return std::move(result_);
  }

 private:
  void note(const std::string& text) { add_once(result_.notes, text); }

  [[nodiscard]] const Event& event(std::size_t index) const { return request_.events[index]; }

  [[nodiscard]] EventIndices events_on_box(const EventIndices& events, int index) const {
    EventIndices own;
    std::copy_if(events.begin(), events.end(), std::back_inserter(own),
                 [&](std::size_t each) { return event(each).box.value_or(index) == index; });
    return own;
  }

  void report_absent(const Box& box, const EventIndices& events) {
    for (const std::size_t index : events) absent_.known.push_back({index, box.scope(), 0, Status::absent});
  }

  /// Events that ask for a box of which the socket knows nothing.
  void report_unlisted(const BoxType& type, int package, const EventIndices& events, const std::set<int>& listed) {
    for (const std::size_t index : events) {
      const std::optional<int> box = event(index).box;
      if (box ? !listed.contains(*box) : listed.empty()) report_absent({&type, package, box.value_or(0)}, {index});
    }
  }

  /// A socket may have fewer boxes than another. One with none at all has them hidden, and its traffic is missing.
  void mark_hidden_sockets() {
    std::map<std::size_t, std::set<int>> sockets_counted;
    std::vector<Reading*> absent;
    for (Reading& reading : absent_.known) absent.push_back(&reading);
    for (Track& track : result_.tracks) {
      for (Plan& plan : track) {
        for (const Counter& counter : plan.counters) sockets_counted[counter.event].insert(counter.scope.number);
        for (const PerfGroup& group : plan.perf) {
          for (const PerfEvent& one : group.events) sockets_counted[one.event].insert(group.scope.number);
        }
        for (Reading& reading : plan.known) absent.push_back(&reading);
      }
    }
    for (Reading* reading : absent) {
      const std::set<int>& counted = sockets_counted[reading->event];
      const int socket = reading->scope.number;
      if (event(reading->event).box || counted.empty() || counted.contains(socket)) continue;
      reading->status = worse(reading->status, Status::incomplete);
      note(
          fmt::format("{} cannot be counted on socket {}, where firmware hides it, so there is no total.\nChoose CPUs "
                      "of the other sockets with -C, or show the devices in the firmware's set-up.",
                      event(reading->event).name, socket));
    }
  }

  void note_if_all_absent(const std::string& unit) {
    if (unit == energy_unit || counted_.contains(unit)) return;
    note(fmt::format("there is no box {} to count on: {}", unit,
                     topology_.model.hypervisor ? "virtual machines have no uncore"
                     : bus_.dry_run()           ? "the CPU lacks it, the firmware hides it, or it takes root to find it"
                                                : "the CPU lacks it, or the firmware hides it"));
  }

  std::vector<Pass> schedule_box(const BoxType& type, const EventIndices& indices, const Resources& free) {
    std::vector<Event> events;
    for (const std::size_t index : indices) events.push_back(event(index));
    pair_with_counter0(type, events);
    Schedule scheduled = schedule(events, free);
    for (const std::string& reason : scheduled.reasons)
      add_once(result_.reasons, fmt::format("{}: {}", type.name, reason));
    for (Pass& pass : scheduled.passes) {
      for (Slot& slot : pass) slot.event = indices.at(slot.event);
    }
    return scheduled.passes;
  }

  void batch_boxes(const BoxType& type, const EventIndices& events) {
    for (const int package : packages_) {
      std::set<int> listed;
      int present = 0;
      for (const Box& box : finder_.find(type, package)) {
        present += box.present ? 1 : 0;
        listed.insert(box.index);
        const EventIndices own = events_on_box(events, box.index);
        if (!box.present) report_absent(box, own);
        if (box.present) batch_box(box, reachable(box, own));
      }
      report_unlisted(type, package, events, listed);
      report_hidden_channels(type, package, events, present);
    }
  }

  /// A channel that firmware hides looks like one that is empty, but for what the kernel knows of the modules.
  void report_hidden_channels(const BoxType& type, int package, const EventIndices& events, int present) {
    if (type.name != "imc") return;
    if (!channels_with_memory_) channels_with_memory_ = channels_with_memory(bus_.machine());
    const int channels = (*channels_with_memory_)[package];
    if (present >= channels) return;
    for (const std::size_t index : events) {
      if (event(index).box) continue;
      absent_.known.push_back({index, Scope::socket(package).with_box("hidden"), 0, Status::incomplete});
      note(fmt::format("socket {} has memory on {} channels, and firmware shows the counters of only {}", package,
                       channels, present));
    }
  }

  /// Without the function that holds its filters, a box cannot count the events that need them.
  EventIndices reachable(const Box& box, const EventIndices& events) {
    EventIndices left;
    for (const std::size_t index : events) {
      if (event(index).encoding.extra.empty() || !box.filters.empty()) {
        left.push_back(index);
        continue;
      }
      absent_.known.push_back({index, box.scope(), 0, Status::incomplete});
      note(fmt::format("{} cannot count on {}, whose filters are out of reach", event(index).name, box.full_name()));
    }
    return left;
  }

  void batch_box(const Box& box, const EventIndices& events) {
    if (events.empty()) return;
    const BoxUse use = inspect_box(bus_, box);
    if (request_.session != nullptr && use.shared()) request_.session->expect_free(use.taken);
    auto batch = std::find_if(batches_.begin(), batches_.end(), [&](const BoxBatch& other) {
      return other.events == events && other.free.general == use.free.general && other.free.fixed == use.free.fixed &&
             other.free.taken_extras == use.free.taken_extras;
    });
    if (batch == batches_.end()) batch = batches_.insert(batch, {events, use.free, schedule_beside(box, events, use)});
    batch->boxes.emplace_back(box, use.shared());
    if (use.shared() && shared_types_.insert(box.type).second) {
      note(fmt::format("someone else counts on {}, which is left alone: {}", box.type->name,
                       join(use.descriptions, "; ")));
    }
  }

  std::vector<Pass> schedule_beside(const Box& box, const EventIndices& events, const BoxUse& use) {
    try {
      return schedule_box(*box.type, events, use.free);
    } catch (const Error& error) {
      if (!use.shared() || error.fault() != Fault::refused) throw;
      throw Busy(fmt::format(
          "someone else counts on {}: {}.\n{}\nStop that program, or share the box with --access perf. If the "
          "program is gone, write 0 to that control.",
          box.full_name(), join(use.descriptions, "; "), error.what()));
    }
  }

  /// Firmware may leave the function of a link in place with nothing behind it.
  bool is_dead(const Box& box) {
    if (!box.type->echoes || !box.control || request_.session == nullptr) return false;
    const Plan probe{.set_up = {run_box_write(box)}};
    request_.session->admit(probe);
    request_.session->write_or_refuse(probe.set_up);
    const std::uint64_t echo = box.type->style.fields.mask("freeze_enable");
    const bool dead = (bus_.read(*box.control, probe.set_up.front().control.name) & echo) != echo;
    if (dead) note(fmt::format("{} does not keep what is written to it: the link is off", box.full_name()));
    return dead;
  }

  void plan_batch(BoxBatch& batch) {
    std::erase_if(batch.boxes, [&](const std::pair<Box, bool>& entry) {
      const bool dead = !entry.second && is_dead(entry.first);
      if (dead) report_absent(entry.first, batch.events);
      return dead;
    });
    if (batch.boxes.empty()) return;
    counted_.insert(batch.boxes.front().first.type->name);
    Track& track = result_.tracks.emplace_back();
    for (const Pass& pass : batch.passes) {
      BoxPlanner planner(uncore_, pass);
      for (const auto& [box, shared] : batch.boxes) planner.add(box, shared);
      track.push_back(std::move(planner).finish());
    }
  }

  /// Up to Broadwell-EP, Linux takes the number of cores for that of the slices, of which some parts have more.
  void report_slices_that_linux_omits(const BoxType& type, int package, const EventIndices& events,
                                      std::set<int>& listed) {
    const std::size_t shown = listed.size();
    const int slices = finder_.boxes_by_cache_size(type, package);
    for (int index = 0; index < slices; ++index) {
      if (!listed.insert(index).second) continue;
      for (const std::size_t each : events_on_box(events, index)) {
        absent_.known.push_back({each, Box{&type, package, index}.scope(), 0, Status::incomplete});
        note(fmt::format("Linux shows only {} of a socket's {} {} boxes. Count them all as root, with --access msr",
                         shown, slices, type.name));
      }
    }
  }

  void plan_kernel_boxes(const BoxType& type, const EventIndices& events) {
    std::map<std::size_t, PerfEvent> perf_events;
    for (const std::size_t index : events) perf_events[index] = perf_box_event(type, event(index), index);
    const std::map<int, KernelPmu> pmus = kernel_boxes(bus_.machine(), type);
    std::map<EventIndices, std::vector<std::pair<PerfGroup, std::uint32_t>>> groups;
    for (const int package : packages_) {
      std::set<int> listed;
      for (const auto& [index, pmu] : pmus) {
        for (const auto& [cpu, site] : pmu.sites(topology_, package)) {
          listed.insert(index);
          const PerfGroup group{site.with_box(Box{&type, package, index}.name()), cpu};
          groups[events_on_box(events, index)].emplace_back(group, pmu.type);
        }
      }
      report_hidden_channels(type, package, events, static_cast<int>(listed.size()));
      report_slices_that_linux_omits(type, package, events, listed);
      for (int index = 0; index < static_cast<int>(type.functions.size()); ++index) {
        if (listed.insert(index).second) report_absent({&type, package, index}, events_on_box(events, index));
      }
      report_unlisted(type, package, events, listed);
    }
    groups.erase(EventIndices());
    for (const auto& [own, boxes] : groups) {
      counted_.insert(type.name);
      Track& track = result_.tracks.emplace_back();
      for (Pass& pass :
           schedule_box(type, own, {.general = type.general & type.usable, .fixed = type.fixed ? 1U : 0U})) {
        track.push_back(plan_kernel_pass(pass, boxes, perf_events));
      }
    }
  }

  static Plan plan_kernel_pass(const Pass& pass, const std::vector<std::pair<PerfGroup, std::uint32_t>>& boxes,
                               const std::map<std::size_t, PerfEvent>& perf_events) {
    Plan plan;
    for (const auto& [empty_group, pmu_type] : boxes) {
      PerfGroup& group = plan.perf.emplace_back(empty_group);
      for (const Slot& slot : pass) group.events.emplace_back(perf_events.at(slot.event)).type = pmu_type;
    }
    return plan;
  }

  Plan plan_socket_energy(const EnergyDomain& domain, std::size_t index, int package) {
    std::map<int, std::vector<CpuId>> dies;
    for (const CpuId cpu : topology_.cpus_of_package(package)) {
      dies[uncore_.dies_are_separate && !domain.whole_platform ? topology_.cpu(cpu).die : 0].push_back(cpu);
    }
    const auto fixed = uncore_.fixed_energy_exponents.find(domain.name);
    Plan plan;
    for (const auto& [die, cpus] : dies) {
      plan.append(
          plan_energy(bus_, domain,
                      {index, dies.size() > 1 ? Scope::die(package, die) : Scope::socket(package),
                       quiet_cpu(topology_, cpus, request_.keep_off),
                       fixed != uncore_.fixed_energy_exponents.end() ? std::optional(fixed->second) : std::nullopt}));
    }
    return plan;
  }

  void plan_energy_track(const EventIndices& events) {
    Plan plan;
    for (const std::size_t index : events) {
      const EnergyDomain& domain = energy_domains.at(event(index).encoding.config - 1);
      const std::vector<int> packages = domain.whole_platform ? std::vector{topology_.packages().front()} : packages_;
      if (request_.through_perf) {
        plan.append(plan_perf_energy(bus_.machine(), topology_, packages, domain, index));
      } else {
        for (const int package : packages) plan.append(plan_socket_energy(domain, index, package));
      }
    }
    result_.tracks.push_back({std::move(plan)});
  }

  Bus& bus_;
  const Topology& topology_;
  const UncoreRequest& request_;
  std::vector<int> packages_;
  Uncore uncore_;
  BoxFinder finder_;
  std::optional<std::map<int, int>> channels_with_memory_;
  std::vector<BoxBatch> batches_;
  Plan absent_;
  std::set<std::string> counted_;
  std::set<const BoxType*> shared_types_;
  PlannedTracks result_;
};

}  // namespace

PlannedTracks plan_uncore(Bus& bus, const Topology& topology, const UncoreRequest& request) {
  std::map<std::string, EventIndices> by_unit;
  for (std::size_t index = 0; index < request.events.size(); ++index) {
    const Event& event = request.events[index];
    if (event.unit == core_unit || event.unit == software_unit || !event.terms.empty()) continue;
    if (!event.incomplete.empty()) bad_input("event '{}': {}", event.name, event.incomplete);
    by_unit[event.unit].push_back(index);
  }
  return by_unit.empty() ? PlannedTracks() : UncorePlanner(bus, topology, request).plan(by_unit);
}

}  // namespace pmukit
