#include "pmukit/tools/validate/kernel_runs.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/work_clock.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds idle_time = 200 * millisecond;

std::string why_no_count(Status status) {
  if (status == Status::unmodelled) return "the simulator has no model for the event";
  if (status == Status::estimated) return "the kernel shared its counter with other events";
  return fmt::format("the reading is {}", to_string(status));
}

}  // namespace

KernelRuns::KernelRuns(KernelCpu& cpu, KernelRunner& runner, std::vector<Event> events, RunsOptions options)
    : cpu_(cpu), runner_(runner), events_(std::move(events)), options_(std::move(options)), lost_(events_.size()) {
  if (options_.step == 0) options_.step = runner.step();
  plan_what_fits();
  index_counters();
  for (std::size_t pass = 0; options_.less_idle && pass < counters_of_pass_.size(); ++pass) measure_idle(pass);
}

void KernelRuns::plan(const std::vector<std::size_t>& chosen) {
  selection_ = {};
  tracks_.clear();
  counters_of_event_.assign(events_.size(), {});
  if (chosen.empty()) return;
  for (const std::size_t i : chosen) {
    const std::size_t index = selection_.add(events_[i], events_[i].unit == core_unit ? &cpu_.core() : nullptr, i);
    counters_of_event_[i] = selection_.counters_of(index);
  }
  // Boxes count on the kernel's own socket, and the operating system's events are known by process.
  Placement placement = cpu_.engine().placement();
  placement.whole_machine = false;
  if (is_box_event(events_[chosen[0]])) placement.counted = {cpu_.id()};
  if (events_[chosen[0]].unit == software_unit) placement.counted.clear();
  tracks_ = cpu_.engine().plan(selection_, placement);
  for (Track& track : tracks_) {
    if (options_.alter) std::for_each(track.begin(), track.end(), options_.alter);
  }
  cpu_.engine().admit(tracks_);
}

/// One event or group that cannot be counted must not take the others with it.
void KernelRuns::plan_what_fits() {
  std::vector<std::size_t> chosen(events_.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  try {
    return plan(chosen);
  } catch (const Error&) {
    if (!cpu_.route_is_settled()) throw;
  }
  std::map<std::int64_t, std::vector<std::size_t>> groups;
  for (const std::size_t i : chosen)
    groups[events_[i].group != 0 ? -events_[i].group : static_cast<std::int64_t>(i)].push_back(i);
  for (const auto& [key, group] : groups) {
    try {
      plan(group);
    } catch (const Error& error) {
      for (const std::size_t i : group) lost_[i] = error.what();
    }
  }
  std::erase_if(chosen, [&](std::size_t i) { return !lost_[i].empty(); });
  plan(chosen);
}

void KernelRuns::index_counters() {
  const Counts none(runner_.workload().parts.size(), Counts::value_type(run_lengths));
  counted_.assign(selection_.events.size(), {.counts = none});
  for (std::size_t event = 0; event < events_.size(); ++event) {
    for (const std::size_t counter : counters_of_event_[event]) counted_[counter].event = event;
  }
  for (const Track& track : tracks_) {
    counters_of_pass_.resize(std::max(counters_of_pass_.size(), track.size()));
    for (std::size_t pass = 0; pass < track.size(); ++pass) {
      for (const std::size_t counter : events_of(track[pass])) {
        counters_of_pass_[pass].push_back(counter);
        counted_[counter].pass = pass;
      }
    }
  }
}

void KernelRuns::lose(std::size_t counter, const std::string& why) {
  std::string& known = lost_[counted_[counter].event];
  if (known.empty()) known = why;
}

bool KernelRuns::is_wanted(std::size_t pass) const {
  const std::vector<std::size_t>& counters = counters_of_pass_[pass];
  return std::any_of(counters.begin(), counters.end(), [&](std::size_t i) { return lost_[counted_[i].event].empty(); });
}

void KernelRuns::measure_idle(std::size_t pass) {
  const auto nothing = launch(cpu_.host(), SubjectSpec{.duration = idle_time}, {});
  const Measurement idle =
      count_run(cpu_.engine(), selection_, tracks_, *nothing, {.only_pass = pass, .purpose = Purpose::trial});
  for (const Reading& total : totals_of(idle.readings)) {
    if (total.status != Status::ok) lose(total.event, why_no_count(total.status));
    counted_[total.event].idle_rate = static_cast<double>(total.value / std::max<Nanoseconds>(idle.elapsed, 1));
  }
}

void KernelRuns::run(std::size_t pass, std::size_t loop, std::size_t length) {
  // The operating system's events count on any route, so they say nothing for the one at hand.
  const Purpose purpose = events_[0].unit == software_unit ? Purpose::trial : Purpose::measurement;
  const auto count = [&] {
    const auto subject = runner_.prepare(loop, (length + 1) * options_.step);
    return count_run(cpu_.engine(), selection_, tracks_, *subject, {.only_pass = pass, .purpose = purpose});
  };
  const auto measurement = interruption().signal == 0 ? cpu_.run_between_smis(count) : std::nullopt;
  if (!measurement || interruption().signal != 0) {
    for (const std::size_t counter : counters_of_pass_[pass])
      lose(counter, interruption().signal != 0 ? "the run was interrupted" : "every run met an SMI");
    return;
  }
  for (const Reading& total : totals_of(measurement->readings)) {
    if (total.status != Status::ok) lose(total.event, why_no_count(total.status));
    Counted& counted = counted_[total.event];
    const double idle = counted.idle_rate * static_cast<double>(measurement->elapsed);
    counted.counts[loop][length].push_back(static_cast<double>(total.value) - idle);
  }
}

void KernelRuns::glance() {
  for (std::size_t pass = 0; pass < counters_of_pass_.size(); ++pass) run(pass, 0, 0);
  if (cpu_.host().bus().dry_run()) std::fill(lost_.begin(), lost_.end(), "a dry run");
}

void KernelRuns::add_rounds(int rounds, std::span<const Weighted> only) {
  if (cpu_.host().bus().dry_run()) return glance();
  std::vector<bool> chosen(counters_of_pass_.size(), only.empty());
  for (const Weighted& one : only) {
    for (const std::size_t counter : counters_of_event_[one.event]) chosen[counted_[counter].pass] = true;
  }
  std::vector<std::size_t> order(run_lengths * runner_.workload().parts.size());
  std::iota(order.begin(), order.end(), 0);
  for (int round = 0; round < rounds; ++round) {
    // A drift, of the temperature or of other work, must not look like a slope.
    for (std::size_t i = order.size() - 1; i > 0; --i) std::swap(order[i], order[cpu_.random().below(i + 1)]);
    for (const std::size_t which : order) {
      for (std::size_t pass = 0; pass < chosen.size(); ++pass) {
        if (chosen[pass] && is_wanted(pass)) run(pass, which / run_lengths, which % run_lengths);
      }
    }
  }
}

double KernelRuns::first_count(std::size_t event) const {
  double most = 0;
  for (const std::size_t counter : counters_of_event_[event])
    most = std::max(most, counted_[counter].counts[0][0].at(0));
  return most;
}

Slope KernelRuns::fit(const Counts& counts) const {
  const auto step = static_cast<double>(options_.step);
  const Slope shorter = fit_slope(counts[0], step);
  if (!runner_.workload().assembly) return shorter;
  const auto copies = static_cast<double>(runner_.workload().assembly->copies());
  Slope body;
  body.add(fit_slope(counts[1], step), 1 / copies);
  body.add(shorter, -1 / copies);
  return {body.value, body.error, shorter.overhead};
}

Slope KernelRuns::slope(std::span<const Weighted> sum) const {
  std::map<std::size_t, Counts> sums_of_pass;
  for (const auto& [event, weight] : sum) {
    for (const std::size_t counter : counters_of_event_[event]) {
      const Counted& counted = counted_[counter];
      Counts& sums =
          sums_of_pass.try_emplace(counted.pass, counted.counts.size(), Counts::value_type(run_lengths)).first->second;
      for (std::size_t which = 0; which < sums.size() * run_lengths; ++which) {
        const std::vector<double>& runs = counted.counts[which / run_lengths][which % run_lengths];
        std::vector<double>& summed = sums[which / run_lengths][which % run_lengths];
        summed.resize(runs.size());
        for (std::size_t run = 0; run < runs.size(); ++run)
          summed[run] += weight * selection_.events[counter].event.sign * runs[run];
      }
    }
  }
  Slope total;
  for (const auto& [pass, sums] : sums_of_pass) total.add(fit(sums));
  return total;
}

Slope KernelRuns::slope(std::size_t event) const {
  const Weighted alone{event};
  return slope({&alone, 1});
}

}  // namespace pmukit
