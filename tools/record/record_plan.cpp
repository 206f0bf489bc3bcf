#include "pmukit/tools/record/record_plan.hpp"

#include <algorithm>
#include <ctime>
#include <set>

#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/core_usage.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/facts.hpp"
#include "pmukit/tools/measure/engine/kernel_core.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t usual_frequency = 4000;
constexpr std::uint64_t shortest_clock_period = 10'000;
/// 3 would demand counter 0, which load latency may not use from Golden Cove on.
constexpr unsigned exact_precision = 2;
constexpr unsigned highest_kernel_precision = 3;
/// To Linux 0xc0 means any counter.
constexpr std::uint64_t fixed_counter_0_code = 0x100;
constexpr std::uint64_t basic_fields =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
constexpr std::uint64_t address_fields = PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR;

bool kernel_has_pmu(Host& host) {
  const Core& core = host.cores().front();
  return core.has_pmu && find_kernel_core(host, core);
}

/// That of the event's own terms, if it has any.
CallGraph call_graph_of(const Event& event, CallGraph graph) {
  std::string stack_size;
  for (const std::string& term : event.sampling_terms) {
    const std::vector<std::string_view> sides = split(term, '=');
    if (sides.size() == 2 && sides[0] == "call-graph") {
      graph = CallGraph::parse(sides[1]);
    } else if (sides.size() == 2 && sides[0] == "stack-size") {
      stack_size = sides[1];
    } else {
      bad_input("record cannot follow '{}' of {}; of perf's terms it takes period, freq, call-graph and stack-size",
                term, event.name);
    }
  }
  if (!stack_size.empty()) graph.stack_bytes = CallGraph::parse("dwarf," + stack_size).stack_bytes;
  return graph;
}

Event store_event(Host& host, const Core& core) {
  const auto facts = find_pebs_facts({host.model(), core.pmu.generation});
  if (!facts || !facts->store_code)
    refuse("{} cannot sample stores: Intel's cores can from Sandy Bridge on", host.title());
  Event event = core.catalogue.resolve(fmt::format("{}/config={:#x}/", core.pmu.perf_name, *facts->store_code)).at(0);
  event.name = "mem-stores";
  return event;
}

void add_memory_events(Host& host, const RecordRequest& request, const Placement& placement, Selection& selection) {
  const std::vector<const Core*> cores = cores_of(host, placement);
  for (const Core* core : cores) {
    expect_pmu(host, *core);
    if (request.load_latency && !core->pmu.latency) {
      refuse(
          "{} has no load-latency facility that pmukit knows.\nSample with -e cpu-clock,page-faults, or try --machine "
          "sim:haswell-ep.",
          host.title());
    }
    std::vector<Event> events;
    if (request.load_latency) events.push_back(core->catalogue.load_latency(*request.load_latency));
    if (request.stores) events.push_back(store_event(host, *core));
    for (Event& event : events) {
      if (cores.size() > 1) event.name = fmt::format("{}/{}/", core->pmu.perf_name, event.name);
      selection.add(event, core);
    }
  }
}

/// Intel's lists give it the bits of INST_RETIRED.ANY, but only fixed counter 0 spreads its samples evenly.
bool needs_fixed_counter(const Event& event) { return event.fixed == 0 && event.known_as.ends_with("PREC_DIST"); }

class RecordPlanner {
 public:
  RecordPlanner(Host& host, const RecordRequest& request, const Placement& placement, bool at_exec)
      : host_(host), request_(request), per_task_(placement.is_process()), at_exec_(at_exec) {
    cpus_ = !per_task_ ? placement.counted : placement.pinned;
    online_ = listed_cpus(host.machine(), "online");
    const std::vector<CpuId>& isolated = placement.isolation.offline;
    std::erase_if(online_, [&](CpuId cpu) { return std::binary_search(isolated.begin(), isolated.end(), cpu); });
    if (cpus_.empty()) cpus_ = online_;
    // A process that visits a watched CPU may have mapped its code on any other.
    tracked_cpus_ = per_task_ || online_.empty() ? cpus_ : online_;
    if (cpus_.empty()) refuse("cannot tell which CPUs are online: /sys/devices/system/cpu/online cannot be read");
    const auto limit = to_number(host.machine().read_file("/proc/sys/kernel/perf_event_max_sample_rate").value_or(""));
    most_frequency_ = limit.value_or(UINT64_MAX);
    frequency_ = std::min(request.frequency.value_or(usual_frequency), most_frequency_);
    if (request.frequency > frequency_) {
      plan_.notes.push_back(
          fmt::format("sampling at {} Hz, the limit of kernel.perf_event_max_sample_rate", frequency_));
    }
  }

  RecordPlan plan(const Selection& selection) && {
    std::vector<const Core*> cores;
    for (const Selected& one : selection.events) {
      if (one.core == nullptr) {
        add_software(one.event);
      } else if (std::count(cores.begin(), cores.end(), one.core) == 0) {
        add_core(*cores.emplace_back(one.core), selection);
      }
    }
    const auto of_accesses = [](const SampledEvent& event) { return event.profile.samples_accesses(); };
    if (request_.allocations && std::none_of(plan_.events.begin(), plan_.events.end(), of_accesses))
      bad_input("--allocations needs samples with data addresses: add --load-latency N, --stores or -e page-faults");
    add_tracking();
    return std::move(plan_);
  }

 private:
  SampledEvent& add(const PerfEvent& event, const std::vector<CpuId>& cpus) {
    perf_event_attr attr = attr_of(event);
    attr.sample_type = basic_fields;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | perf_data::read_format_lost;
    attr.disabled = attr.sample_id_all = 1;
    attr.inherit = per_task_;
    attr.enable_on_exec = per_task_ && at_exec_;

    attr.exclude_guest = 1;
    // Otherwise the kernel's own clock serves, with which PEBS samples keep the times in their records.
    attr.use_clockid = request_.observer != nullptr || request_.allocations;
    attr.clockid = attr.use_clockid != 0 ? CLOCK_MONOTONIC : 0;
    return plan_.events.emplace_back(SampledEvent{{event.name, attr}, cpus});
  }

  // A fixed period stays out of the samples: with it, the kernel would sample every software event.
  void set_sampling(perf_event_attr& attr, const Event& event, bool every_one_by_default) const {
    // As in perf, an event's own terms come before the options.
    std::optional<std::uint64_t> period = event.frequency != 0 ? std::nullopt : request_.period;
    if (every_one_by_default && !period && !request_.frequency && event.frequency == 0) period = 1;
    if (event.period != 0) period = event.period;
    attr.freq = !period;
    attr.sample_period =
        period.value_or(event.frequency != 0 ? std::min(event.frequency, most_frequency_) : frequency_);
    if (!period) attr.sample_type |= PERF_SAMPLE_PERIOD;
    call_graph_of(event, request_.call_graph).apply(attr);
  }

  void add_software(const Event& event) {
    ProfileEvent& added =
        add({0, event.name, PERF_TYPE_SOFTWARE, event.encoding.config, 0, 0, event.user, event.kernel}, cpus_).profile;
    set_sampling(added.attr, event, /*every_one_by_default=*/!added.is_clock());
    if (added.is_clock() && added.attr.freq == 0 && added.attr.sample_period < shortest_clock_period) {
      bad_input("the period of {} is in nanoseconds, and the kernel's least is {}", event.name, shortest_clock_period);
    }
    if (added.is_fault()) added.attr.sample_type |= request_.data ? address_fields : +PERF_SAMPLE_ADDR;
  }

  void expect_alone(const CorePmu& pmu, std::span<const Event> events) {
    const auto loner = std::find_if(events.begin(), events.end(), [](const Event& event) { return event.taken_alone; });
    if (loner == events.end()) return;
    for (const Event& event : events) {
      if (&event == &*loner || (event.fixed && event.precise == 0)) continue;
      bad_input(
          "{} must run alone on {}, so {} takes a second recording.\nOnly software events and those of the fixed "
          "counters (cycles, instructions, ref-cycles; not precise) may join it.\n'pmukit report FILE FILE' sets two "
          "recordings side by side.",
          loner->name, pmu.generation, event.name);
    }
    const bool with_cycles = std::any_of(events.begin(), events.end(),
                                         [](const Event& event) { return event.fixed == watchdog_fixed_counter; });
    if (with_cycles && find_watchdog(host_.bus(), true) == Watchdog::kept) {
      plan_.notes.push_back(
          "the NMI watchdog holds the fixed counter of cycles, so they may take a general one beside " + loner->name +
          ".\nSample cpu-clock or ref-cycles instead, or set the sysctl kernel.nmi_watchdog to 0.");
    }
  }

  void add_core(const Core& core, const Selection& selection) {
    expect_pmu(host_, core);
    const KernelCore kernel = kernel_core(host_, core);
    const std::uint32_t type = kernel.type;
    std::vector<Event> events;
    for (const Selected& one : selection.events) {
      if (one.core == &core) events.push_back(one.event);
    }
    std::vector<CpuId> cpus;
    std::set_intersection(cpus_.begin(), cpus_.end(), core.cpus.begin(), core.cpus.end(), std::back_inserter(cpus));
    for (const CpuId cpu : cpus) plan_.locks.push_back(global_control(cpu));
    const bool has_latency = std::any_of(events.begin(), events.end(),
                                         [&](const Event& e) { return is_load_latency(core.pmu, e.encoding); });
    // perf's users type the auxiliary event, which load latency gets below in any case.
    if (has_latency)
      std::erase_if(events,
                    [&](const Event& e) { return core.pmu.latency->aux_code == evtsel::code.get(e.encoding.config); });
    expect_alone(core.pmu, events);
    for (const Event& event : events) expect_known_to_kernel(host_, core, kernel, event);
    // The kernel lets the groups take turns. This refuses one whose turn would never come.
    std::ignore = schedule(events, kernel_resources(host_, core, kernel));
    const auto facts = find_pebs_facts({host_.model(), core.pmu.generation});
    std::map<int, std::size_t> leaders;
    for (const Event& event : events) {
      const bool latency = is_load_latency(core.pmu, event.encoding);
      std::optional<std::size_t> leader;
      if (leaders.contains(event.group)) leader = leaders[event.group];
      if (latency && core.pmu.latency->aux_code) leader = add_auxiliary(core, type, event, cpus);
      SampledEvent& added = add(kernel_encoding(core.pmu, type, event), cpus);
      join(added, leader);
      if (event.group != 0) leaders.emplace(event.group, leader.value_or(plan_.events.size() - 1));
      set_sampling(added.profile.attr, event, /*every_one_by_default=*/false);
      const bool store = facts && facts->store_code == evtsel::code.get(event.encoding.config);
      if (latency || (store && (request_.stores || event.known_as == "mem-stores" || request_.data))) {
        sample_accesses(added, facts.value_or(PebsFacts{}), latency);
        // `perf script -F addr,weight` refuses a file in which the auxiliary event lacks these fields.
        if (latency && core.pmu.latency->aux_code) {
          // Linux refuses these without the rights or masks that go with them.
          constexpr std::uint64_t fields_with_settings =
              PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_BRANCH_STACK;
          plan_.events[leader.value_or(0)].profile.attr.sample_type =
              added.profile.attr.sample_type & ~fields_with_settings;
        }
      } else {
        // No other PEBS event may run beside load latency.
        choose_precision(added, event, facts && facts->is_precise(added.profile.attr.config) && !has_latency);
      }
      if (needs_fixed_counter(event)) added.profile.attr.config = fixed_counter_0_code;
      add_remedies(core.pmu, event);
    }
  }

  static PerfEvent kernel_encoding(const CorePmu& pmu, std::uint32_t type, const Event& event) {
    const Slot slot{0,
                    event.fixed ? CounterKind::fixed : CounterKind::general,
                    event.fixed.value_or(0),
                    event.encoding,
                    event.user,
                    event.kernel};
    PerfEvent encoded = plan_core_perf(pmu, {slot}, type).events.at(0);
    encoded.name = event.name;
    return encoded;
  }

  static void join(SampledEvent& event, std::optional<std::size_t> leader) {
    event.leader = leader;
    if (leader) event.profile.attr.disabled = event.profile.attr.enable_on_exec = 0;
  }

  /// It only has to be active, so it takes no samples.
  std::size_t add_auxiliary(const Core& core, std::uint32_t type, const Event& latency,
                            const std::vector<CpuId>& cpus) {
    add({0, "mem-loads-aux", type, core.pmu.latency->aux_code.value_or(0), 0, 0, latency.user, latency.kernel}, cpus);
    return plan_.events.size() - 1;
  }

  void sample_accesses(SampledEvent& event, const PebsFacts& facts, bool loads) const {
    if (event.profile.attr.freq == 0 && event.profile.attr.sample_period < facts.least_period) {
      bad_input("the period of {} must be at least {} on this CPU", event.profile.name, facts.least_period);
    }
    perf_event_attr& attr = event.profile.attr;
    attr.precise_ip = exact_precision;
    event.least_precision = 1;
    attr.sample_type |= address_fields | PERF_SAMPLE_DATA_SRC;
    if (loads || facts.stores_have_latency())
      attr.sample_type |= facts.two_latencies ? PERF_SAMPLE_WEIGHT_STRUCT : PERF_SAMPLE_WEIGHT;
  }

  void choose_precision(SampledEvent& added, const Event& event, bool possible) const {
    const auto typed = static_cast<unsigned>(event.precise);
    const bool insists = typed != 0 && typed <= highest_kernel_precision;
    added.least_precision = insists ? typed : 0;
    added.profile.attr.precise_ip = insists      ? typed
                                    : !possible  ? 0
                                    : typed != 0 ? highest_kernel_precision
                                                 : exact_precision;
    if (request_.data && added.profile.attr.precise_ip != 0) added.profile.attr.sample_type |= address_fields;
  }

  void add_remedies(const CorePmu& pmu, const Event& event) {
    for (const Remedy& remedy : pmu.remedies) {
      if (!contains_code(remedy.codes, event.encoding.config) || !remedied_.insert(&remedy).second) continue;
      plan_.remedies.append(plan_remedy(remedy, online_, intel_pci_functions(host_.machine())));
    }
  }

  // One event on every CPU tells of mappings, threads and names.
  void add_tracking() {
    const auto is_everywhere = [&](const SampledEvent& event) { return event.cpus == tracked_cpus_ && !event.leader; };
    const bool data = std::any_of(plan_.events.begin(), plan_.events.end(),
                                  [](const auto& e) { return e.profile.has(PERF_SAMPLE_ADDR); });
    const auto found = std::find_if(plan_.events.begin(), plan_.events.end(), is_everywhere);
    SampledEvent& tracker = found != plan_.events.end() ? *found : add(dummy_event(), tracked_cpus_);
    perf_event_attr& attr = tracker.profile.attr;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.build_id = 1;
    attr.mmap_data = data;
  }

  Host& host_;
  const RecordRequest& request_;
  bool per_task_;
  bool at_exec_;
  std::vector<CpuId> online_;  ///< During the recording.
  std::vector<CpuId> cpus_;
  std::vector<CpuId> tracked_cpus_;
  std::uint64_t frequency_ = 0;
  std::uint64_t most_frequency_ = 0;
  std::set<const Remedy*> remedied_;
  RecordPlan plan_;
};

}  // namespace

Selection select_sampled_events(Host& host, const RecordRequest& request, const Placement& placement) {
  std::vector<std::string> texts = split_all_events(request.events);
  const bool memory = request.load_latency || request.stores;
  if (texts.empty() && !memory && request.allocations) texts = {"page-faults"};
  const bool by_default = texts.empty() && !memory;
  if (by_default) texts = {kernel_has_pmu(host) ? "cycles" : "cpu-clock"};
  Selection selection;
  if (memory) add_memory_events(host, request, placement, selection);
  const Selection typed = select_events(host, texts, placement);
  selection.notes = typed.notes;
  if (by_default && texts[0] != "cycles") selection.notes.emplace_back("there is no PMU here, so cpu-clock is sampled");
  for (const Selected& row : typed.events) {
    if (is_box_event(row.event))
      bad_input("{} cannot be sampled with -e: its counter cannot tell which code caused an event", row.event.name);
    if (row.core != nullptr && slot_share_of(row.event.encoding.config))
      bad_input("{} is a share of the slots in PERF_METRICS, which cannot be sampled; count it with stat",
                row.event.name);
    if (!row.event.terms.empty()) bad_input("{} is made of several events; sample those instead", row.event.name);
    selection.add(row.event, row.core);
  }
  restrict_to_allowed_modes(host, selection);
  return selection;
}

RecordPlan plan_recording(Host& host, const RecordRequest& request, const Placement& placement,
                          const Selection& selection, bool at_exec) {
  return RecordPlanner(host, request, placement, at_exec).plan(selection);
}

}  // namespace pmukit
