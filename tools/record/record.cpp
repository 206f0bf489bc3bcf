#include "pmukit/tools/record/record.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/pebs/build_id.hpp"
#include "pmukit/pebs/perf_data/reader.hpp"
#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/tools/record/allocation_tracker.hpp"
#include "pmukit/tools/record/kept_binaries.hpp"
#include "pmukit/tools/record/record_plan.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds shortest_pause = millisecond / 2;
constexpr Nanoseconds longest_pause = 16 * millisecond;
/// Copies of stacks, and allocations, can fill their rings within the longest.
constexpr Nanoseconds longest_busy_pause = 4 * millisecond;
constexpr std::size_t largest_buffer = std::size_t{1} << 30;

ProfileHeader describe_recording(Host& host, const RecordRequest& request, std::span<const SampledEvent> events) {
  const RunningKernel kernel = running_kernel();
  const CpuModel& model = host.model();
  const bool simulated = host.machine().simulated();
  const Value machine = host.describe();
  ProfileHeader header{
      .hostname = machine["host"].text(), .os_release = simulated ? "simulated" : kernel.release, .arch = kernel.arch};
  header.cpu_description = model.brand + (simulated ? ", not hardware (SIMULATED)" : "");
  header.cpu_id = fmt::format("{},{},{},{}", model.vendor, model.family, model.model, model.stepping);
  const std::vector<CpuId> present = listed_cpus(host.machine(), "present");
  header.cpus_online = listed_cpus(host.machine(), "online").size();
  header.cpus_present = present.empty() ? header.cpus_online : present.back() + 1;
  header.command = request.where.command_line;
  header.annotations["machine"] = to_json(machine);
  if (!simulated && !kernel.build_id.empty()) header.build_ids[std::string(perf_data::kernel_name)] = kernel.build_id;
  describe_nodes(host.machine(), header);
  for (const SampledEvent& event : events) {
    perf_event_attr& attr = header.events.emplace_back(event.profile).attr;
    attr.read_format = PERF_FORMAT_ID;  // No sample holds a reading, and perf wants IDs of a file with several events.
    if (simulated) attr.sig_data = perf_data::simulated_mark;
  }
  return header;
}

/// Moves records from the kernel's rings into the file.
class Recording final : public Instrument {
 public:
  Recording(Engine& engine, const RecordRequest& request, KernelSampler& sampler, OutputFile& file,
            std::vector<int> running, AllocationTracker* allocations)
      : host_(engine.host()),
        file_(file),
        running_(std::move(running)),
        request_(request),
        sampler_(sampler),
        allocations_(allocations),
        writer_(file.descriptor(), request.output, describe_recording(host_, request, sampler.events())),
        events_(writer_.header().events),
        decoder_(events_),
        samples_of_(events_.size()) {}

  [[nodiscard]] PerfWriter& writer() { return writer_; }

  void start() override {
    sampler_.start();
    if (!host_.machine().local_path("/proc")) return;  // Our kernel and its processes are not this machine's.
    const auto any_event = [&](auto test) { return std::any_of(events_.begin(), events_.end(), test); };
    if (any_event([](const ProfileEvent& event) { return event.attr.exclude_kernel == 0; })) write(describe_kernel());
    const bool data = any_event([](const ProfileEvent& event) { return event.attr.mmap_data != 0; });
    for (const int pid : running_) {
      write(describe_process(pid, data));
      drain_rings();  // A busy machine has thousands, and they must all come before the first round ends.
    }
  }

  /// Nothing wakes us when a ring fills, which spares the program the kernel's interrupts. Instead the pause adapts.
  void follow(Subject& subject) override {
    file_.show_early();  // So that even kill -9 leaves a file under its name.
    const auto copies_stacks = [](const ProfileEvent& event) { return event.has(PERF_SAMPLE_STACK_USER); };
    const bool busy = allocations_ != nullptr || std::any_of(events_.begin(), events_.end(), copies_stacks);
    const Nanoseconds longest = busy ? longest_busy_pause : longest_pause;
    Nanoseconds pause = 2 * shortest_pause;
    Nanoseconds next_drain = host_.machine().now() + pause;
    Nanoseconds next_poll = request_.observer != nullptr ? request_.observer->poll() : never;
    while (!subject.wait_until(std::min(next_drain, next_poll))) {
      const Nanoseconds now = host_.machine().now();
      if (now >= next_poll) next_poll = request_.observer->poll();
      if (now < next_drain) continue;
      const double fill = drain();
      pause = std::clamp(fill > 0.125 ? pause / 4 : fill < 0.03 ? pause * 2 : pause, shortest_pause, longest);
      next_drain = now + pause;
      if (writer_.error() != 0 && !std::exchange(stopped_, true)) sampler_.stop();
    }
  }

  std::vector<Reading> stop() override {
    sampler_.stop();
    drain();
    conclude(result_);
    if (request_.observer != nullptr) request_.observer->finish(writer_, result_);
    writer_.finish();
    return {};
  }

  /// But for what the file's end may change.
  [[nodiscard]] Result take_result() { return std::move(result_); }

  void conclude(Result& result) {
    std::uint64_t counted_lost = 0;
    for (std::size_t index = 0; index < events_.size(); ++index) {
      const SamplingTotals totals = sampler_.totals(index);
      counted_lost += totals.lost;
      note_shortfall(index, totals, result.notes);
    }
    // The kernel tells of a loss only with the next record that fits, so the last loss may be untold.
    if (counted_lost > losses_.overrun) write_loss(counted_lost - losses_.overrun);
    identify_binaries(writer_.header());
    if (allocations_ != nullptr) writer_.header().allocations = allocations_->finish(result.notes);
    if (!result.notes.empty()) writer_.header().annotations["warning"] = join(result.notes, "; ");
  }

  void summarize(Result& result) {
    if (writer_.error() != 0) recount();
    Table table{"events", {{"name"}, {"samples", Show::count}, {"rate"}, {"precise"}, {"attributes", Show::hidden}}};
    for (std::size_t index = 0; index < events_.size(); ++index) {
      const perf_event_attr& attr = events_[index].attr;
      if (attr.sample_period == 0) continue;
      const std::string rate =
          attr.freq != 0 ? fmt::format("{} Hz", attr.sample_freq) : fmt::format("1 in {}", attr.sample_period);
      table.rows.push_back({events_[index].name, samples_of_[index], rate, +attr.precise_ip, describe_attr(attr)});
    }
    result.tables.insert(result.tables.begin(), table);
    const std::uint64_t lost = losses_.overrun + losses_.dropped;
    result.facts.insert(
        result.facts.end(),
        {{"file", request_.output}, {"bytes", writer_.bytes()}, {"lost", lost}, {"throttled", losses_.throttles}});
    result.heading.push_back(fmt::format("{}: {} bytes; {} samples lost, throttled {} times", request_.output,
                                         writer_.bytes(), lost, losses_.throttles));
    if (losses_.overrun != 0)
      result.notes.emplace_back("samples came faster than they were written. Lower the rate, or raise --buffer");
    if (losses_.throttles != 0)
      result.notes.emplace_back(
          "the kernel throttled sampling, so some stretches have too few samples. Lower the rate");
  }

 private:
  void write(const std::vector<TaskChange>& changes) {
    for (const TaskChange& change : changes) {
      note_binary(change);
      writer_.write(change);
    }
  }

  // Kernels before 5.12 put no build IDs into their records; conclude() reads those from the files.
  void note_binary(const TaskChange& change) {
    const bool file = change.name.starts_with('/') && !change.name.starts_with("//");
    if (change.kind == TaskChange::Kind::map && change.executable && file)
      writer_.header().build_ids[change.name] = change.build_id;
  }

  void take(std::string_view records) {
    writer_.write_records(records);
    for (std::string_view rest = records; !rest.empty();) {
      const std::string_view record = rest.substr(0, perf_data::load<perf_event_header>(rest.data()).size);
      rest.remove_prefix(record.size());
      losses_.count(record);
      const auto change = decoder_.task_change(record, 0);
      if (change) note_binary(*change);
      if (change && allocations_ != nullptr) allocations_->take(*change);
    }
    decoder_.decode(records, 0, counters_, samples_);
    for (const Sample& sample : samples_) ++samples_of_[sample.event];
    if (allocations_ != nullptr) allocations_->take(samples_);
    if (request_.observer != nullptr) request_.observer->take(samples_, writer_);
  }

  double drain_rings() {
    return sampler_.drain([&](std::string_view records) { take(records); });
  }

  double drain() {
    const double fill = drain_rings();
    if (fill > 0) writer_.end_round();
    return allocations_ != nullptr ? std::max(fill, allocations_->advance()) : fill;
  }

  void write_loss(std::uint64_t records) {
    perf_data::Builder loss;
    loss.u64(events_[0].ids[0]).u64(records);
    perf_data::append_sample_id(loss, events_[0].attr, events_[0].ids[0], {.pid = 0, .tid = 0, .cpu = 0});
    take(loss.record(PERF_RECORD_LOST));
  }

  void note_shortfall(std::size_t index, const SamplingTotals& totals, std::vector<std::string>& notes) {
    constexpr double nearly_always = 0.98;
    const ProfileEvent& event = events_[index];
    if (event.attr.sample_period == 0) return;
    if (totals.unmodelled) return notes.push_back(event.name + " is unmodelled: the simulator gives it no samples");
    // On a hybrid part a process also spends time on cores that lack the event.
    const bool comparable = event.attr.type != PERF_TYPE_SOFTWARE && (event.attr.inherit == 0 || !host_.model().hybrid);
    if (comparable && totals.running_share < nearly_always) {
      notes.push_back(fmt::format("{} had a counter for {:.0f}% of the time, and its sums are not scaled", event.name,
                                  100 * totals.running_share));
    }
  }

  /// After a full disk, the file holds fewer samples than the kernel gave.
  void recount() {
    const PerfFile file(request_.output);
    samples_of_.assign(file.header().events.size(), 0);
    file.for_each_chunk(1, [&](std::size_t /*worker*/, std::size_t /*chunk*/, const auto& samples) {
      for (const Sample& sample : samples) ++samples_of_[sample.event];
    });
  }

  Host& host_;
  OutputFile& file_;
  std::vector<int> running_;  ///< The processes that were there before the events.
  const RecordRequest& request_;
  KernelSampler& sampler_;
  AllocationTracker* allocations_;  ///< Null unless they are followed.
  PerfWriter writer_;
  std::vector<ProfileEvent> events_;  ///< The kernel's; an observer may add others to the writer.
  perf_data::RecordDecoder decoder_;
  perf_data::RecordDecoder::Counters counters_;
  std::vector<Sample> samples_;
  std::vector<std::uint64_t> samples_of_;
  Losses losses_;
  bool stopped_ = false;
  Result result_;
};

/// The tasks to open events for, and the processes that were running before them.
std::pair<std::vector<int>, std::vector<int>> sampled_tasks(const SubjectSpec& subject, const Placement& placement,
                                                            const PerfTarget& target) {
  if (!placement.is_process()) return {{-1}, running_processes()};
  if (!target.running_threads.empty()) return {target.running_threads, subject.pids};
  return {{target.pid}, target.starts_at_exec ? std::vector<int>() : std::vector{target.pid}};
}

Result run_recording(Engine& engine, const RecordRequest& request, const Selection& selection, OutputFile* file,
                     AllocationTracker* allocations) {
  Host& host = engine.host();
  const SubjectSpec& spec = request.where.subject;
  const std::unique_ptr<Subject> subject = engine.launch();
  const PerfTarget target = subject->target();
  const bool at_exec = target.starts_at_exec || (!spec.command.empty() && spec.pids.empty());
  RecordPlan plan = plan_recording(host, request, engine.placement(), selection, at_exec);
  engine.session().expect_free(plan.locks);
  engine.sample_through_perf();
  const Track remedies{plan.remedies};
  engine.admit({&remedies, 1});
  engine.session().write_or_refuse(plan.remedies.set_up);
  const auto [tasks, processes] = sampled_tasks(spec, engine.placement(), target);
  KernelSampler sampler(host.bus(), std::move(plan.events), tasks, request.buffer_bytes);
  for (const auto& notes : {selection.notes, plan.notes, sampler.notes()}) {
    for (const std::string& text : notes) engine.note(text);
  }
  if (request.observer != nullptr)
    request.observer->start(engine, host.machine().time_of(CLOCK_MONOTONIC) - host.machine().now());
  if (file == nullptr) return {};

  Recording recording(engine, request, sampler, *file, processes, allocations);
  const Measurement run = engine.run({}, *subject, recording);
  Result result = recording.take_result();
  result.command_status = run.outcome.status;
  result.facts.insert(result.facts.end(), {{"seconds", in_seconds(run.elapsed)}, {"exit_status", run.outcome.status}});
  if (const int error = recording.writer().error()) {
    result.notes.push_back(
        fmt::format("cannot write {}: {}. It holds the samples up to then", request.output, error_text(error)));
    result.command_status = static_cast<int>(Fault::refused);
  }
  if (!run.outcome.flaw.empty()) result.notes.push_back(run.outcome.flaw);
  // The profile of a run that went wrong is worth keeping, but so is the one before it.
  if (file->has_predecessor() && (result.command_status != 0 || result.invalid || !run.outcome.flaw.empty())) {
    result.notes.push_back(
        fmt::format("the run failed, so the earlier {} is kept as {}", request.output, file->set_predecessor_aside()));
  }
  file->commit();
  recording.summarize(result);
  if (allocations != nullptr) allocations->describe(run.elapsed, result);
  return result;
}

void check_request(const RecordRequest& request) {
  if (request.where.thread_filter) bad_input("--thread-filter is for stat and sweep");
  if (request.frequency && request.period) bad_input("give --frequency or --period, not both");
  if (request.frequency == 0U || request.period == 0U) bad_input("a frequency or period must be at least 1");
  if (request.load_latency &&
      (*request.load_latency < min_latency_threshold || *request.load_latency > latency_threshold.max()))
    bad_input("a load-latency threshold must be from {} to {}", min_latency_threshold, latency_threshold.max());
  if (request.allocations && (request.where.subject.command.empty() || !request.where.subject.pids.empty()))
    bad_input("--allocations loads a library into a program as it starts, so it needs a command after --, and no -p");
  if (request.output == "-") bad_input("a profile is written to a file, not to standard output");
  const std::size_t buffer = request.buffer_bytes;
  if (buffer != 0 && (!std::has_single_bit(buffer) || buffer < RingBuffer::control_bytes || buffer > largest_buffer)) {
    bad_input("--buffer must be a power of two from 4K to 1G");
  }
  if (request.observer == nullptr && request.where.access != Route::automatic && request.where.access != Route::perf) {
    bad_input("samples come only through perf, since only the kernel can give PEBS a buffer. Leave out --access");
  }
}

}  // namespace

Result record(Host& host, const RecordRequest& asked) {
  const CommandFiles files;
  check_request(asked);
  BinaryCache cache;
  RecordRequest request = asked;
  request.data = request.data || request.allocations;
  std::optional<AllocationTracker> allocations;
  if (request.allocations && !host.bus().dry_run()) allocations.emplace(request.where.subject);
  const Placement placement = place(host, request.where);
  const Selection selection = select_sampled_events(host, request, placement);
  std::optional<OutputFile> file;
  if (!host.bus().dry_run()) file.emplace(request.output);
  const Selection beside = request.observer != nullptr ? request.observer->counted() : Selection();
  const std::vector<Route> routes = routes_for(host, request.where, placement, beside);
  Result recorded = on_first_route(host, request.where, placement, routes, [&](Engine& engine) {
    Result result =
        run_recording(engine, request, selection, file ? &*file : nullptr, allocations ? &*allocations : nullptr);
    engine.describe(result);
    return result;
  });
  allocations.reset();
  // Only now, since the machine has been restored. Another machine's samples hit none of our files.
  if (file && host.machine().local_path("/proc")) keep_binaries(request.output, cache);
  recorded.notes.insert(recorded.notes.end(), cache.notes().begin(), cache.notes().end());
  return recorded;
}

}  // namespace pmukit
