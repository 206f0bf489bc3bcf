#include "pmukit/tools/cli/machine_options.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/cli/catalogue_options.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit::cli {
namespace {

std::optional<AssemblyText> assembly_from(const Arguments& arguments) {
  for (const char* option : {"init", "size", "unroll"}) {
    if (arguments.has(option) && !arguments.has("asm")) bad_input("--{} goes with --asm", option);
  }
  if (!arguments.has("asm")) return std::nullopt;
  const auto source = [&](const char* option) {
    const std::string text = arguments.text(option);
    return text.starts_with('@') ? read_file(text.substr(1)) : text;
  };
  AssemblyText text{source("asm"), source("init")};
  if (arguments.has("size")) text.bytes = parse_workload_size(arguments.text("size"));
  text.unroll = arguments.number("unroll", text.unroll, 1, max_unroll);
  return text;
}

}  // namespace
namespace {

std::vector<int> pids_of(const Arguments& arguments) {
  std::vector<int> pids;
  for (const std::string& list : arguments.all("pid")) {
    for (const std::string_view text : split(list, ','))
      pids.push_back(static_cast<int>(parse_number(text, "--pid", 1, INT32_MAX)));
  }
  std::sort(pids.begin(), pids.end());
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  return pids;
}

}  // namespace

Options machine_options() {
  return {{"machine", "NAME", "host (the default), or a simulated one such as sim:haswell-ep"},
          {"root", "DIR", "take /dev, /sys, /proc/sys and /run below DIR"}};
}

Options trace_options() {
  return {{"dry-run", nullptr, "print the writes and make none"}, {"trace", "FILE", "log every access to FILE"}};
}

Options pid_option() {
  return {{"pid,p", "PIDS", "measure running processes, until they, --duration or the command end", true}};
}

Options measure_options() {
  return Options{
             {"cpus,C", "CPUS",
              "pin to these CPUs and count all that runs on them: 0-3,8  0-7:2  all  S1  S1:0-3  apic:0x20"},
             {"workload", "NAME[:SIZE]",
              "measure a built-in workload, such as mixed, stream:1G or chase:64M,node=remote,pages=2M"},
             {"asm", "TEXT",
              "a workload of your own, in Intel syntax, or @FILE; counts are per copy. r14, rsi, rdi and rbp point "
              "to memory"},
             {"init", "TEXT", "what runs once before it, or @FILE"},
             {"size", "SIZE", "its memory at r14; 1M by default"},
             {"unroll", "N", "its copies in the loop; 32 by default"},
             {"duration", "SECONDS", "measure for this long"},
             {"access", "ROUTE", "auto (the default), msr, msr-safe or perf"},
             {"isolate", "MODES", "single-thread, one-core, no-prefetch; undone at the end"},
             {"hold", "CONDITIONS", "core=2.0GHz, uncore=2.4GHz, no-turbo, no-sleep; checked, and undone at the end"},
             {"msr", "ASSIGNMENT", "hold a register for the run: REG=VALUE, REG.FIELD=VALUE or REG[HIGH:LOW]=VALUE",
              true},
             {"load", "CPUS", "these CPUs read memory meanwhile; 'others' is the other cores of the socket"},
             {"load-rate", "BYTES", "the most that they read in a second, such as 40G"},
             {"thread-filter", nullptr, "count CBo or CHA events for the one CPU of -C"},
             {"keep-watchdog", nullptr, "work around the NMI watchdog instead of pausing it"},
             {"as-root", nullptr, "under sudo, run the command as root"},
             {"seed", "N", "for random orders and the simulator"}} +
         catalogue_options() + machine_options() + trace_options();
}

CommandHost::CommandHost(const Arguments& arguments, bool kernel_by_default)
    : dry_run_(arguments.has("dry-run")), host_(options_from(arguments, kernel_by_default)) {}

CommandHost::~CommandHost() {
  if (std::uncaught_exceptions() > 0) CommandFiles::mark_failed();
  write_trace([&] {
    trace_stream_->flush();
    if (traced_) trace_file_->commit();
  });
  if (!trace_error_.empty()) note(trace_error_ + "; the trace is incomplete");
}

HostOptions CommandHost::options_from(const Arguments& arguments, bool kernel_by_default) {
  HostOptions options{
      .machine = arguments.text("machine", "host"), .root = arguments.text("root"), .dry_run = dry_run_};
  options.seed = arguments.number("seed", 1, 0, UINT64_MAX);
  options.catalogue = catalogue_from(arguments);
  options.catalogue.kernel_by_default = kernel_by_default;
  if (arguments.has("trace")) {
    const std::string path = expand_rank_pattern(arguments.text("trace"));
    trace_stream_.emplace(trace_file_.emplace(path).descriptor(), path);
  }
  if (dry_run_ || trace_file_) options.trace = [this](std::string_view line) { trace(line); };
  return options;
}

// A failure must not stop a restore halfway, so it is only kept.
void CommandHost::write_trace(const std::function<void()>& step) {
  if (!trace_file_ || !trace_error_.empty()) return;
  try {
    step();
  } catch (const Error& error) {
    trace_error_ = error.what();
  }
}

void CommandHost::trace(std::string_view line) {
  const std::string text = std::string(line) + "\n";
  if (dry_run_) print(text);
  traced_ = true;
  write_trace([&] {
    // From the first change on it is there line by line, so that it is whole after a crash. By then all inputs are
    // read.
    if (line.starts_with('W')) trace_file_->replace();
    trace_stream_->write(text);
  });
}

int CommandHost::finish(Output& output, const Result& result) {
  write_trace([&] { trace_file_->replace(); });
  return dry_run_ ? 0 : output.finish(result);
}

MeasureOptions measure_options_from(const Arguments& arguments, const Output& output) {
  MeasureOptions options{.cpus = arguments.text("cpus"),
                         .subject = {.command = arguments.command, .workload = arguments.text("workload")},
                         .access = parse_route(arguments.text("access", "auto")),
                         .keep_watchdog = arguments.has("keep-watchdog"),
                         .isolate = arguments.text("isolate"),
                         .thread_filter = arguments.has("thread-filter"),
                         .command_line = arguments.typed};
  if (arguments.has("duration")) options.subject.duration = parse_duration(arguments.text("duration"), "--duration");
  options.subject.assembly = assembly_from(arguments);
  options.subject.pids = pids_of(arguments);
  options.conditions = {arguments.text("hold"), arguments.all("msr"), arguments.text("load"),
                        arguments.text("load-rate")};
  options.subject.as_root = arguments.has("as-root");
  options.subject.output_to_stderr = output.owns_stdout();
  return options;
}

}  // namespace pmukit::cli
