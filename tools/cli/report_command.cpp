#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/cli/command.hpp"
#include "pmukit/tools/cli/output.hpp"
#include "pmukit/tools/profile/report.hpp"
#include "pmukit/tools/profile/sample_text.hpp"

namespace pmukit::cli {
namespace {

Options report_options() {
  return Options{
             {"by", "KEYS",
              "group by function (the default), inline, line, call-line, loop, pc, bin:BYTES, dso, thread, process, "
              "cpu, source, snoop, tlb, cacheline, page[:BYTES], address, node or symbol; keys combine",
              true},
             {"top", "N", "show the first N rows (30); 0 for all"},
             {"sort", "ORDER", "share (the default), samples, period, weight, mean, hitm or key"},
             {"event,e", "PATTERN", "only these events, in this order", true},
             {"where", "KEY=PATTERN", "only samples whose key matches; KEY!=PATTERN for those that do not", true},
             {"min-latency", "CYCLES", "only samples with at least this latency"},
             {"time", "FROM..TO", "only samples of these seconds since the first"},
             {"samples", nullptr, "write every sample as CSV, with a column for each key of --by"},
             {"binaries", "DIR", "look here first for programs, libraries and debug files", true},
         } +
         output_options();
}

SampleChoice choice_of(const Arguments& arguments) {
  return {arguments.all("event"), arguments.all("where"), arguments.number("min-latency", 0, 0, UINT64_MAX),
          arguments.text("time")};
}

int list_samples(const Arguments& arguments, Output& output) {
  if (arguments.has("top") || arguments.has("sort") || output.format() == Format::json) {
    bad_input("--samples writes every sample as CSV in the order of time, so it takes no --top, --sort or JSON");
  }
  Profiles profiles(arguments.operands, arguments.all("binaries"));
  write_samples(profiles, arguments.has("by") ? arguments.all("by") : std::vector<std::string>{"function,dso"},
                choice_of(arguments), [&](std::string_view bytes) { output.write(bytes); });
  output.commit();
  for (const std::string& text : profiles.notes()) note(text);
  return 0;
}

int run_report(const Arguments& arguments) {
  if (arguments.operands.empty()) bad_input("name the profile to read, as in 'pmukit report perf.data'");
  Output output(arguments);
  if (arguments.has("samples")) return list_samples(arguments, output);
  const bool for_people = output.format() == Format::table;
  ReportOptions options{.choice = choice_of(arguments)};
  if (arguments.has("by")) options.by = arguments.all("by");
  options.top = arguments.number("top", options.top, 0, UINT32_MAX);
  options.sort = arguments.text("sort", options.sort);
  Profiles profiles(arguments.operands, arguments.all("binaries"));
  Reduction reduction(profiles, options);
  if (!for_people && !arguments.has("top") && reduction.rows().size() < reduction.distinct_rows()) {
    note(fmt::format("these are the first {} of {} rows; --top 0 gives all", options.top, reduction.distinct_rows()));
  }
  return output.finish(stream_report(reduction, for_people ? RowLayout::side_by_side : RowLayout::per_event,
                                     [&](const Result& part) { output.stream(part); }));
}

const Registration report_command({"report", "Reduce and chart profiles", "FILE...", false, report_options,
                                   "pmukit report app.data --by line\n"
                                   "pmukit report time.data misses.data --by function\n"
                                   "pmukit report app.data --by cacheline,thread --where source='*DRAM'\n"
                                   "pmukit report app.data --samples -o samples.csv",
                                   run_report});

}  // namespace
}  // namespace pmukit::cli
