#include "pmukit/tools/api/stat_regions.hpp"
#include "pmukit/tools/chart/timeline.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/cli/plot_options.hpp"

namespace pmukit::cli {
namespace {

Options stat_options() {
  return Options{
             {"event,e", "EVENTS",
              "names or codes, with commas: L1D.REPLACEMENT:u  08H/04H  r0408  cpu/event=8,umask=4,cmask=1/; by "
              "default cycles,instructions",
              true},
             {"group,g", "GROUPS", "groups of metrics, such as MEM or a .toml file; see 'events list --groups'", true},
             {"set", "NAME=VALUE", "a parameter of a group, such as l3_penalty=45", true},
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

int run_stat(const Arguments& arguments) {
  if (arguments.has("plot") && !arguments.has("interval")) bad_input("--plot draws a timeline, so it needs -I MS");
  Output output(arguments);
  Plot plot(arguments);
  Timeline timeline;
  StatRequest request{.where = measure_options_from(arguments, output),
                      .events = arguments.all("event"),
                      .groups = {arguments.all("group"), arguments.all("set"), arguments.text("penalties")},
                      .method = parse_method(arguments.text("method", "slice")),
                      .repeat = static_cast<int>(arguments.number("repeat", 1, 1, max_repeats))};
  if (arguments.has("interval"))
    request.interval = parse_time(arguments.text("interval"), "--interval", millisecond, 0.1, 86'400'000);
  request.on_interval = [&](const Result& part) {
    output.stream(part);
    if (plot) timeline.add(part);
  };
  CommandHost host(arguments);
  const RankOptions rank{.as_process = arguments.has("as-process"), .output = output.path()};
  const int status =
      host.finish(output, (arguments.has("regions") ? stat_regions : stat_as_rank)(*host, request, rank));
  plot.write([&] { return timeline.chart(); });
  return status;
}

const Registration stat_registration({"stat", "Count core, uncore, energy and software events", nullptr, true,
                                      stat_options,
                                      "sudo pmukit stat -C 2 -e 'cpu/event=0x08,umask=0x04/,cycles' -- ./app\n"
                                      "sudo pmukit stat -g MEM,ENERGY -I 1000 -- ./app\n"
                                      "pmukit stat -e task-clock,page-faults -- ./app\n"
                                      "pmukit stat --machine sim:haswell-ep -e r81d0,cycles --workload chase:64M",
                                      run_stat});

}  // namespace
}  // namespace pmukit::cli
