#include "pmukit/tools/validate/bench.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/count.hpp"

namespace pmukit {
namespace {

constexpr std::size_t run_lengths = 5;
constexpr int tries_between_smis = 5;
constexpr Nanoseconds idle_time = 200 * millisecond;

std::string why_no_count(Status status) {
  if (status == Status::unmodelled) return "the simulator has no model for the event";
  if (status == Status::estimated) return "the kernel shared its counter with other events";
  return fmt::format("the reading is {}", to_string(status));
}

std::vector<std::size_t> terms_in(const Plan& plan) {
  std::vector<std::size_t> terms;
  for (const Counter& counter : plan.counters) terms.push_back(counter.event);
  for (const Reading& known : plan.known) terms.push_back(known.event);
  for (const PerfGroup& group : plan.perf) {
    for (const PerfEvent& event : group.events) terms.push_back(event.event);
  }
  std::erase(terms, no_event);
  return terms;
}

}  // namespace

Bench::Bench(Engine& engine, const RunnerOptions& options, bool counts_cores)
    : engine_(engine), options_(options), counts_cores_(counts_cores), random_(engine.host().options().seed) {
  if (counts_cores) {
    Selection any_event;
    any_event.add(core().catalogue.resolve("instructions").at(0), &core());
    std::ignore = engine.plan(any_event);
  }
  engine.admit({});  // A failure to isolate must end the run, not one claim.
}

std::uint32_t Bench::sound_counters() const {
  const CorePmu& pmu = core().pmu;
  return pmu.counters.general & ~pmu.unusable & ~pmu.needs_kernel_bit;
}

KernelRunner& Bench::load(const Specimen& specimen) {
  if (runner_ && runner_->specimen().name == specimen.name && !runner_->failed()) return *runner_;
  host().bus().comment("kernel " + specimen.name);
  return runner_.emplace(host(), specimen, options_);
}

void Bench::turn_prefetchers_off() {
  if (prefetchers_off_ || engine_.placement().isolation.modes.no_prefetch) return;
  const Plan plan = plan_no_prefetch(host(), {&options_.cpu, 1});
  Session& session = engine_.session();
  session.admit(plan);
  session.write_or_refuse(plan.set_up);
  for (const auto& mismatch : session.verify({&plan.set_up[0].control.reg, 1})) refuse("{}", mismatch.message);
  prefetchers_off_ = true;
}

std::optional<std::uint64_t> Bench::smi_count() {
  if (!sees_smis_ || host().bus().dry_run()) return std::nullopt;
  const auto count = host().bus().try_read(msr(cpu(), ia32::smi_count), "MSR_SMI_COUNT");
  sees_smis_ = count.has_value();
  return count;
}

void Bench::describe(Result& result) const {
  result.facts.emplace_back("method", Value::Map{{"cpu", cpu()},
                                                 {"lengths", run_lengths},
                                                 {"runs", runs_},
                                                 {"smi_repeats", sees_smis_ ? Value(runs_repeated_) : Value()}});

  if (runs_repeated_ > 0) result.notes.push_back(fmt::format("{} runs met an SMI and were repeated", runs_repeated_));
  if (!sees_smis_ && counts_cores_) result.notes.emplace_back("MSR_SMI_COUNT cannot be read, so SMIs go unnoticed");

  if (host().machine().simulated())
    result.notes.emplace_back("this run is simulated: it tests the method, not the silicon");
  if (interruption().signal != 0) result.command_status = 128 + interruption().signal;
}

Event on_counter(Event event, int counter) {
  event.counters = bit(counter);
  event.fixed.reset();
  return event;
}

Trial::Trial(Bench& bench, KernelRunner& runner, std::vector<Event> events, TrialOptions options)
    : bench_(bench), runner_(runner), events_(std::move(events)), options_(std::move(options)), lost_(events_.size()) {
  plan_what_fits();
  event_of_term_.resize(selection_.events.size());
  terms_of_event_.resize(events_.size());
  for (const std::size_t term : selection_.counters()) {
    event_of_term_[term] = selection_.events[term].request;
    terms_of_event_[event_of_term_[term]].push_back(term);
  }
  for (const Track& track : tracks_) {
    terms_of_pass_.resize(std::max(terms_of_pass_.size(), track.size()));
    for (std::size_t pass = 0; pass < track.size(); ++pass) {
      for (const std::size_t term : terms_in(track[pass])) terms_of_pass_[pass].push_back(term);
    }
  }
  runs_.assign(event_of_term_.size(), Runs(runner.specimen().workload.parts.size(), Runs::value_type(run_lengths)));
  idle_rates_.resize(event_of_term_.size());
  for (std::size_t pass = 0; options_.less_idle && pass < terms_of_pass_.size(); ++pass) measure_idle(pass);
}

void Trial::plan(const std::vector<std::size_t>& chosen) {
  selection_ = {};
  tracks_.clear();
  if (chosen.empty()) return;
  for (const std::size_t i : chosen)
    selection_.add(events_[i], events_[i].unit == core_unit ? &bench_.core() : nullptr, i);
  // The kernel's memory is on its own socket, and the operating system's events are known by process.
  Placement placement = bench_.engine().placement();
  placement.whole_machine = placement.is_process();
  if (events_[chosen[0]].unit == software_unit) placement.counted.clear();
  tracks_ = bench_.engine().plan(selection_, placement);
  for (Track& track : tracks_) {
    if (options_.alter) std::for_each(track.begin(), track.end(), options_.alter);
  }
  bench_.engine().admit(tracks_);
}

/// One event or group that cannot be counted must not take the others with it.
void Trial::plan_what_fits() {
  std::vector<std::size_t> chosen(events_.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  try {
    return plan(chosen);
  } catch (const Error&) {
    if (!bench_.counts_cores_ && !bench_.engine().committed()) throw;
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

void Trial::lose(std::size_t term, const std::string& why) {
  std::string& known = lost_[event_of_term_[term]];
  if (known.empty()) known = why;
}

bool Trial::is_wanted(std::size_t pass) const {
  const std::vector<std::size_t>& terms = terms_of_pass_[pass];
  return std::any_of(terms.begin(), terms.end(), [&](std::size_t term) { return lost_[event_of_term_[term]].empty(); });
}

void Trial::measure_idle(std::size_t pass) {
  const auto nothing = launch(bench_.host(), SubjectSpec{.duration = idle_time}, {});
  const Measurement counts =
      count_run(bench_.engine(), selection_, tracks_, *nothing, {.only_pass = pass, .purpose = Purpose::trial});
  for (const Reading& total : totals_of(counts.readings)) {
    if (total.status != Status::ok) lose(total.event, why_no_count(total.status));
    idle_rates_[total.event] = static_cast<double>(total.value / std::max<Nanoseconds>(counts.elapsed, 1));
  }
}

void Trial::run(std::size_t pass, std::size_t part, std::size_t length) {
  const bool of_hardware = events_[0].unit != software_unit;
  std::string why = "every run met an SMI";
  for (int tries = 0; tries < tries_between_smis && interruption().signal == 0; ++tries) {
    const auto subject = runner_.prepare(part, (length + 1) * runner_.step());
    const auto smis = of_hardware ? bench_.smi_count() : std::nullopt;
    const Measurement counts =
        count_run(bench_.engine(), selection_, tracks_, *subject,
                  {.only_pass = pass, .purpose = of_hardware ? Purpose::measurement : Purpose::trial});
    if (interruption().signal != 0) break;
    ++bench_.runs_;
    if (smis && smis != bench_.smi_count()) {
      ++bench_.runs_repeated_;
      continue;
    }
    for (const Reading& total : totals_of(counts.readings)) {
      if (total.status != Status::ok) lose(total.event, why_no_count(total.status));
      const double idle = idle_rates_[total.event] * static_cast<double>(counts.elapsed);
      runs_[total.event][part][length].push_back(static_cast<double>(total.value) - idle);
    }
    return;
  }
  if (interruption().signal != 0) why = "the run was interrupted";
  for (const std::size_t term : terms_of_pass_[pass]) lose(term, why);
}

void Trial::glance() {
  for (std::size_t pass = 0; pass < terms_of_pass_.size(); ++pass) run(pass, 0, 0);
  for (std::size_t term = 0; bench_.host().bus().dry_run() && term < runs_.size(); ++term) lose(term, "a dry run");
}

void Trial::add_rounds(int rounds) {
  if (bench_.host().bus().dry_run()) return glance();
  std::vector<std::size_t> order(run_lengths * runner_.specimen().workload.parts.size());
  std::iota(order.begin(), order.end(), 0);
  for (int round = 0; round < rounds; ++round) {
    // A drift, of the temperature or of other work, must not look like a slope.
    for (std::size_t i = order.size() - 1; i > 0; --i) std::swap(order[i], order[bench_.random_.below(i + 1)]);
    for (const std::size_t which : order) {
      for (std::size_t pass = 0; pass < terms_of_pass_.size(); ++pass) {
        if (is_wanted(pass)) run(pass, which / run_lengths, which % run_lengths);
      }
    }
  }
}

bool Trial::counted_any(std::size_t event) const {
  const std::vector<std::size_t>& terms = terms_of_event_[event];
  return std::any_of(terms.begin(), terms.end(), [&](std::size_t term) { return runs_[term][0][0].at(0) != 0; });
}

Slope Trial::slope(std::size_t event) const {
  const auto step = static_cast<double>(runner_.step());
  const auto copies = static_cast<double>(runner_.specimen().unroll);
  Slope sum;
  for (const std::size_t term : terms_of_event_[event]) {
    Slope own = fit_slope(runs_[term][0], step);
    if (runs_[term].size() == 2) {
      Slope body;
      body.add(fit_slope(runs_[term][1], step), 1 / copies);
      body.add(own, -1 / copies);
      own = {body.value, body.error, own.overhead};
    }
    sum.add(own, selection_.events[term].event.sign);
  }
  return sum;
}

}  // namespace pmukit
