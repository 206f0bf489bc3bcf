#include <algorithm>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/api/stat_regions.hpp"
#include "pmukit/tools/chart/roofline.hpp"
#include "pmukit/tools/chart/timeline.hpp"
#include "pmukit/tools/cli/catalogue_options.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/cli/plot_options.hpp"
#include "pmukit/tools/measure/stored_stat.hpp"

namespace pmukit::cli {
namespace {

Options stat_options() {
  return Options{{"event,e", "EVENTS",
                  "names or codes, with commas: L1D.REPLACEMENT:u  08H/04H  r0408  cpu/event=8,umask=4,cmask=1/; by "
                  "default cycles,instructions",
                  true},
                 {"group,g", "GROUPS",
                  "groups of metrics, such as MEM, a .toml file or likwid's; see 'events list --groups'", true},
                 {"metrics,M", "NAMES", "Intel's metrics or groups of them; see 'events list --metrics'", true},
                 {"topdown", "LEVEL|auto", "Intel's top-down tree to a level from 1 to 6, or down to the bottleneck"},
                 {"from", "FILE", "measure nothing: take the counts from our JSON, or from the CSV of perf stat -x,"},
                 {"model", "MODEL", "the CPU that the counts of --from are of, such as sapphirerapids"},
                 {"set", "NAME=VALUE", "a parameter of a group or metric, such as l3_penalty=45", true},
                 {"penalties", "FILE", "take a group's penalties from the JSON of a load-latency sweep"},
                 {"interval,I", "MS", "also print the counts of every MS milliseconds"},
                 {"repeat,r", "N", "run N times; give the mean and the standard deviation"},
                 {"method", "METHOD",
                  "for events that do not fit together: slice (the default) takes turns in one run and "
                  "estimates; rerun runs once per pass and is exact"},
                 {"regions", nullptr,
                  "count the regions that the command marks with pmukit_region_begin and pmukit_region_end"},
                 {"as-process", nullptr,
                  "under mpirun or srun, count each rank's process, not the CPUs that it is bound to"}} +
         pid_option() + measure_options() + plot_options() + output_options();
}

GroupRequest groups_from(const Arguments& arguments) {
  if (arguments.has("topdown") && arguments.text("topdown").empty()) bad_input("--topdown is empty");
  return {arguments.all("group"), arguments.all("set"), arguments.text("penalties"), arguments.all("metrics"),
          arguments.text("topdown")};
}

bool asks_for_roofline(const Arguments& arguments) {
  const std::string groups = upper(join(arguments.all("group"), ","));
  const std::vector<std::string_view> names = split(groups, ',');
  constexpr std::string_view with_intensity[] = {"ROOFLINE", "MEM_DP", "MEM_SP", "MEM_HP"};
  return std::find_first_of(names.begin(), names.end(), std::begin(with_intensity), std::end(with_intensity)) !=
         names.end();
}

/// Where the intervals and the result of `stat` go: to the output, and into a timeline or a roofline.
class StatOutput {
 public:
  explicit StatOutput(const Arguments& arguments)
      : output(arguments), plot_(arguments), is_roofline_(asks_for_roofline(arguments)) {}

  void add_interval(const Result& part) {
    output.stream(part);
    if (plot_ && is_roofline_) roofline_.add_interval(part);
    if (plot_ && !is_roofline_) timeline_.add(part);
  }

  void write_plot(const Result& result) {
    plot_.write([&] { return is_roofline_ ? roofline_.chart(result) : timeline_.chart(); });
  }

  Output output;

 private:
  Plot plot_;
  bool is_roofline_;
  Timeline timeline_;
  Roofline roofline_;
};

int run_stored_stat(const Arguments& arguments) {
  constexpr std::string_view allowed[] = {"from",      "model",  "group",   "metrics", "topdown", "set",
                                          "penalties", "events", "perfmon", "format",  "output",  "plot"};
  for (const auto& [name, values] : arguments.options) {
    if (std::find(std::begin(allowed), std::end(allowed), name) == std::end(allowed))
      bad_input("--from measures nothing, so it cannot go with --{}", name);
  }
  if (!arguments.command.empty()) bad_input("--from measures nothing, so it takes no command");
  StatOutput out(arguments);
  const Result result = stored_stat({arguments.text("from"), arguments.text("model"), groups_from(arguments),
                                     catalogue_from(arguments), [&](const Result& part) { out.add_interval(part); }});
  const int status = out.output.finish(result);
  out.write_plot(result);
  return status;
}

int run_stat(const Arguments& arguments) {
  if (arguments.has("from")) return run_stored_stat(arguments);
  if (arguments.has("model"))
    bad_input("--model is for --from. For a CPU that you do not have, use --machine sim:MODEL");
  if (arguments.has("plot") && !arguments.has("interval") && !asks_for_roofline(arguments))
    bad_input("--plot draws a timeline, so it needs -I MS; or a roofline, with -g ROOFLINE");
  StatOutput out(arguments);
  StatRequest request{.where = measure_options_from(arguments, out.output),
                      .events = arguments.all("event"),
                      .groups = groups_from(arguments),
                      .method = parse_method(arguments.text("method", "slice")),
                      .repeat = static_cast<int>(arguments.number("repeat", 1, 1, max_repeats))};
  if (arguments.has("interval"))
    request.interval = parse_time(arguments.text("interval"), "--interval", millisecond, 0.1, 86'400'000);
  request.on_interval = [&](const Result& part) { out.add_interval(part); };
  CommandHost host(arguments);
  const RankOptions rank{.as_process = arguments.has("as-process"), .output = out.output.path()};
  const Result result = (arguments.has("regions") ? stat_regions : stat_as_rank)(*host, request, rank);
  const int status = host.finish(out.output, result);
  out.write_plot(result);
  return status;
}

const Registration stat_registration(
    {"stat", "Count core, uncore, energy and software events", nullptr, true, stat_options,
     "sudo pmukit stat -C 2 -e 'cpu/event=0x08,umask=0x04/,cycles' -- ./app\n"
     "sudo pmukit stat -g MEM,ENERGY -I 1000 -- ./app\n"
     "sudo pmukit stat -C 2 --topdown auto -- ./app\n"
     "pmukit stat --from counts.csv --model sapphirerapids -M Memory_Bound\n"
     "pmukit stat -e task-clock,page-faults -- ./app\n"
     "pmukit stat --machine sim:haswell-ep -e r81d0,cycles --workload chase:64M",
     run_stat, "event group metrics topdown cpus workload duration interval repeat dry-run machine format output"});

}  // namespace
}  // namespace pmukit::cli
