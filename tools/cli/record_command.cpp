#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"
#include "pmukit/tools/record/uncore_sampling.hpp"

namespace pmukit::cli {
namespace {

Options record_options() {
  return Options{
             {"event,e", "EVENTS", "events, separated by commas; by default cycles, or cpu-clock without a PMU", true},
             {"load-latency", "CYCLES", "sample loads slower than this, with their address, source and latency"},
             {"stores", nullptr, "sample stores, with their address"},
             {"data,d", nullptr, "give other precise events and page faults their virtual and physical addresses"},
             {"call-graph", "METHOD", "record each sample's callers: by fp (frame pointers), dwarf[,BYTES] or lbr"},
             {"allocations", nullptr, "follow the command's malloc, new and mmap, for report --by allocation"},
             {"uncore", "EVENTS", "also poll these events of boxes, and share their counts among the samples", true},
             {"user-only", nullptr, "leave out kernel mode, unless an event says :k"},
             {"frequency,F", "HZ", "samples a second for each event; by default 4000, but every page fault"},
             {"period,c", "N", "sample every Nth event instead"},
             {"buffer", "SIZE", "the kernel's buffer for each CPU, such as 4M"},
             {"output,o", "FILE", "write the profile to FILE; by default perf.data"},
             {"format", "FORMAT", "the summary as csv or json on standard output, not as a table on standard error"}} +
         pid_option() + measure_options();
}

int run_record(const Arguments& arguments) {
  Arguments of_summary = arguments;
  of_summary.options.erase("output");
  Output output(of_summary);
  const auto number = [&](const char* name, std::uint64_t min, std::uint64_t max) {
    return arguments.has(name) ? std::optional(arguments.number(name, 0, min, max)) : std::nullopt;
  };
  const RecordRequest request{
      .where = measure_options_from(arguments, output),
      .output = expand_rank_pattern(arguments.text("output", "perf.data")),
      .events = arguments.all("event"),
      .load_latency = number("load-latency", min_latency_threshold, latency_threshold.max()),
      .stores = arguments.has("stores"),
      .data = arguments.has("data"),
      .frequency = number("frequency", 1, INT32_MAX),
      .period = number("period", 1, INT64_MAX),
      .buffer_bytes = arguments.has("buffer") ? parse_size(arguments.text("buffer"), "--buffer", 1, UINT64_MAX) : 0,
      .call_graph = CallGraph::parse(arguments.text("call-graph")),
      .allocations = arguments.has("allocations")};
  CommandHost host(arguments, !arguments.has("user-only"));
  Result result =
      arguments.has("uncore") ? record_with_uncore(*host, request, arguments.all("uncore")) : record(*host, request);
  if (output.format() == Format::table && !arguments.has("dry-run")) {
    // The result is the file. Standard output stays the command's.
    std::ignore = write_all(STDERR_FILENO, render(result, Format::table));
    result = {.notes = result.notes, .invalid = result.invalid, .command_status = result.command_status};
  }
  return host.finish(output, result);
}

const Registration record_registration({"record", "Sample into a perf.data file", nullptr, true, record_options,
                                        "sudo pmukit record --load-latency 30 -o app.data -- ./app\n"
                                        "pmukit record -e cpu-clock,page-faults -o app.data -- ./app\n"
                                        "pmukit record --call-graph dwarf --allocations -- ./app\n"
                                        "pmukit record --machine sim:haswell-ep --load-latency 3 --workload mixed",
                                        run_record,
                                        "event load-latency call-graph allocations period cpus pid output"});

}  // namespace
}  // namespace pmukit::cli
