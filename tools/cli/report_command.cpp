#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/chart/profile_charts.hpp"
#include "pmukit/tools/cli/output.hpp"
#include "pmukit/tools/cli/plot_options.hpp"
#include "pmukit/tools/profile/annotate.hpp"
#include "pmukit/tools/profile/folded.hpp"
#include "pmukit/tools/profile/sample_text.hpp"

namespace pmukit::cli {
namespace {

Options report_output_options() {
  Options options = output_options();
  for (Option& option : options) {
    if (std::string_view(option.name) == "format")
      option.help = "table, csv, json or folded (stacks); by default table, or what the name of FILE says";
  }
  return options;
}

Options report_options() {
  return Options{
             {"by", "KEYS",
              "group by function (the default), inline, line, call-line, loop, file, pc, bin:BYTES, dso, caller, "
              "stack, command, thread, process, cpu, source, snoop, tlb, cacheline, page[:BYTES], address, node, "
              "symbol, field or allocation; keys combine",
              true},
             {"inclusive", nullptr, "count a sample for its callers too"},
             {"annotate", "FUNCTION",
              "list the source and instructions of the functions that match, with their shares"},
             {"top", "N", "show the first N rows (30); 0 for all"},
             {"sort", "ORDER", "share (the default), samples, period, weight, mean, hitm, key or difference"},
             {"event,e", "PATTERN", "only these events, in this order", true},
             {"where", "KEY=PATTERN", "only samples whose key matches; KEY!=PATTERN for those that do not", true},
             {"min-latency", "CYCLES", "only samples with at least this latency"},
             {"time", "FROM..TO", "only samples of these seconds since the first"},
             {"samples", nullptr, "write every sample as CSV, with a column for each key of --by"},
             {"binaries", "DIR", "look here first for programs, libraries and debug files", true},
             {"chart", "KIND", "for --plot: iceberg, interleaved, xy or latency; by default the one that suits --by"},
             {"normalize", "SCALE", "scale each event in a chart to its total (the default) or its max"},
             {"html", "FILE", "write one page with the charts and tables"},
             {"raw-pebs", nullptr, "the files are dumps of PEBS records, from the CPU that --model names"},
             {"model", "MODEL", "for --raw-pebs: haswell-ep, GenuineIntel-6-3F"},
             {"core-type", "TYPE", "for --raw-pebs on a hybrid part: p or e"},
             {"pebs-format", "N", "for --raw-pebs: 1 to 6, if it is not the model's usual one"},
             {"pebs-event", "KIND", "for --raw-pebs: loads (the default), stores or other"},
             {"maps", "FILE", "for --raw-pebs: a copy of the program's /proc/PID/maps, for symbols"},
         } +
         plot_options() + report_output_options();
}

SampleChoice choice_of(const Arguments& arguments) {
  return {arguments.all("event"), arguments.all("where"), arguments.number("min-latency", 0, 0, UINT64_MAX),
          arguments.text("time")};
}

std::optional<RawDump> raw_dump_of(const Arguments& arguments) {
  if (!arguments.has("raw-pebs")) {
    for (const char* name : {"model", "core-type", "pebs-format", "pebs-event", "maps"}) {
      if (arguments.has(name)) bad_input("--{} goes with --raw-pebs; a perf.data file describes itself", name);
    }
    return std::nullopt;
  }
  if (!arguments.has("model"))
    bad_input("--raw-pebs needs --model, since records mean different things on each generation");
  const CpuModel model = parse_model(arguments.text("model"));
  if (model.hybrid && !arguments.has("core-type"))
    bad_input("{} has several types of core; give --core-type", arguments.text("model"));
  RawDump dump{model, parse_core_type(arguments.text("core-type"), model)};
  if (arguments.has("pebs-format")) dump.format = arguments.number("pebs-format", 0, 1, newest_pebs_format);
  dump.event =
      PebsEvent(parse_choice(arguments.text("pebs-event", "loads"), "--pebs-event", {"loads", "stores", "other"}));
  if (arguments.has("maps")) dump.maps = read_file(arguments.text("maps"));
  return dump;
}

int finish_written(Output& output, const Result& result) {
  output.commit();
  for (const std::string& text : result.notes) note(text);
  return result.invalid ? static_cast<int>(Fault::invalid) : 0;
}

void expect_none_of(const Arguments& arguments, std::initializer_list<const char*> names, const char* reason) {
  for (const char* name : names) {
    if (arguments.has(name)) bad_input("{}, so it takes no --{}", reason, name);
  }
}

int list_samples(const Arguments& arguments, Output& output) {
  expect_none_of(arguments, {"top", "sort", "plot", "html", "inclusive", "annotate"},
                 "--samples writes every sample in the order of time");
  if (output.format() == Format::json) bad_input("--samples writes CSV, not JSON");
  Profiles profiles(arguments.operands, arguments.all("binaries"), raw_dump_of(arguments));
  write_samples(profiles, arguments.has("by") ? arguments.all("by") : std::vector<std::string>{"function,dso"},
                choice_of(arguments), [&](std::string_view bytes) { output.write(bytes); });
  return finish_written(output, {.notes = profiles.notes(), .invalid = profiles.invalid()});
}

/// --plot and --html.
class Drawings {
 public:
  explicit Drawings(const Arguments& arguments)
      : arguments_(arguments), normalize_(parse_normalize(arguments.text("normalize", "total"))), plot_(arguments) {
    if (arguments.has("chart") && !plot_) bad_input("--chart needs --plot FILE to draw into");
    if (!arguments.has("html")) return;
    expect_gnuplot();
    page_.emplace(arguments.text("html"));
  }

  void write(Profiles& profiles, const ReportOptions& options) {
    const std::string key(arguments_.has("by") ? split(options.by[0], ',')[0] : "");
    plot_.write([&] { return profile_chart(profiles, {arguments_.text("chart"), key, normalize_, options.choice}); });
    if (!page_) return;
    page_->write(html_report(profiles, options, normalize_));
    page_->commit();
  }

 private:
  const Arguments& arguments_;
  Normalize normalize_;
  Plot plot_;
  std::optional<OutputFile> page_;
};

int list_function(const Arguments& arguments, Output& output) {
  expect_none_of(arguments, {"by", "top", "sort", "plot", "html", "inclusive"},
                 "--annotate lists every instruction of a function");
  Profiles profiles(arguments.operands, arguments.all("binaries"), raw_dump_of(arguments));
  const RowLayout layout = output.format() == Format::table ? RowLayout::side_by_side : RowLayout::per_event;
  return output.finish(annotate(profiles, arguments.text("annotate"), choice_of(arguments), layout));
}

int run_report(const Arguments& typed) {
  Arguments arguments = typed;
  if (arguments.operands.empty()) arguments.operands = {"perf.data"};
  for (const std::string& profile : arguments.operands) CommandFiles::declare(profile, CommandFiles::Use::input);
  const bool named_folded = lower(arguments.text("output")).ends_with(".folded");
  const bool folded = equal_ignoring_case(arguments.text("format", named_folded ? "folded" : ""), "folded");
  if (folded) {
    expect_none_of(arguments, {"samples", "annotate"}, "--format folded writes stacks");
    arguments.options.erase("format");
  }
  Output output(arguments);
  if (arguments.has("samples")) return list_samples(arguments, output);
  if (arguments.has("annotate")) return list_function(arguments, output);
  Drawings drawings(arguments);
  const bool for_people = output.format() == Format::table;
  ReportOptions options{.choice = choice_of(arguments), .inclusive = arguments.has("inclusive")};
  if (arguments.has("by")) options.by = arguments.all("by");
  options.top = arguments.number("top", folded ? 0 : options.top, 0, UINT32_MAX);
  options.sort = arguments.text("sort", options.sort);
  Profiles profiles(arguments.operands, arguments.all("binaries"), raw_dump_of(arguments));
  drawings.write(profiles, options);
  if (folded)
    return finish_written(output,
                          write_folded(profiles, options, [&](std::string_view bytes) { output.write(bytes); }));
  Reduction reduction(profiles, options);
  if (!for_people && !arguments.has("top") && reduction.rows().size() < reduction.distinct_rows()) {
    note(fmt::format("these are the first {} of {} rows; --top 0 gives all", options.top, reduction.distinct_rows()));
  }
  if (output.format() == Format::csv) {
    return finish_written(output, write_report_csv(reduction, [&](std::string_view bytes) { output.write(bytes); }));
  }
  return output.finish(stream_report(reduction, for_people ? RowLayout::side_by_side : RowLayout::per_event,
                                     [&](const Result& part) { output.stream(part); }));
}

const Registration report_command({"report", "Reduce and chart profiles", "[FILE]...", false, report_options,
                                   "pmukit report app.data --by line\n"
                                   "pmukit report app.data --annotate main\n"
                                   "pmukit report before.data after.data --sort difference\n"
                                   "pmukit report time.data misses.data --html report.html\n"
                                   "pmukit report app.data --by bin:64 --chart iceberg --plot iceberg.svg\n"
                                   "pmukit report app.data --by cacheline,thread --where source='*DRAM'\n"
                                   "pmukit report app.data --samples -o samples.csv",
                                   run_report, "by where top inclusive annotate plot html format output"});

}  // namespace
}  // namespace pmukit::cli
