#include <algorithm>
#include <array>

#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/chart/latency_charts.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/cli/plot_options.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"
#include "pmukit/tools/profile/recorded_sweep.hpp"

namespace pmukit::cli {
namespace {

Options sweep_options() {
  return Options{
             {"thresholds", "LIST", "load latencies in core cycles: 4,8,30  4..64:4  4..1024:x2 (the default)  auto"},
             {"event,e", "EVENT", "the event of --over, or the one to take from a profile"},
             {"from", "FILE", "measure nothing, and sweep the latencies recorded in this profile"},
             {"over", "FIELD=LIST", "sweep a field of that event instead, such as cmask=1..10"},
             {"method", "METHOD", "slice (the default) rotates all values through one run; rerun runs once per value"},
             {"slice", "MS", "how long each value counts in a round; by default 2, and 1 for auto"},
             {"repeat,r", "N", "do it all N times, and pool the rounds"}} +
         pid_option() + measure_options() + plot_options() + output_options();
}

Result sweep_recorded(const Arguments& arguments) {
  constexpr std::array usable{"from", "thresholds", "event", "plot", "format", "output"};
  for (const auto& option : arguments.options) {
    if (std::count(usable.begin(), usable.end(), option.first) == 0)
      bad_input("--from reads a profile, so it takes no --{}", option.first);
  }
  if (!arguments.command.empty()) bad_input("--from reads a profile, so it runs no command");
  return sweep_profile(arguments.text("from"), arguments.text("thresholds"), {.events = arguments.all("event")});
}

int run_sweep(const Arguments& arguments) {
  for (const std::string& profile : arguments.all("from")) CommandFiles::declare(profile, CommandFiles::Use::input);
  Output output(arguments);
  Plot plot(arguments);
  const auto draw = [&](const Result& result, int status) {
    plot.write([&] { return sweep_chart(result); });
    return status;
  };
  if (arguments.has("from")) {
    const Result result = sweep_recorded(arguments);
    return draw(result, output.finish(result));
  }
  SweepRequest request{.where = measure_options_from(arguments, output),
                       .thresholds = arguments.text("thresholds"),
                       .event = arguments.text("event"),
                       .over = arguments.text("over"),
                       .method = parse_method(arguments.text("method", "slice")),
                       .repeat = static_cast<int>(arguments.number("repeat", 1, 1, max_repeats))};
  if (arguments.has("slice")) request.slice = parse_slice(arguments.text("slice"), "--slice");
  CommandHost host(arguments, false);
  const Result result = sweep(*host, request);
  return draw(result, host.finish(output, result));
}

const Registration sweep_registration(
    {"sweep", "Count at each load-latency threshold, or over any field of an event", nullptr, true, sweep_options,
     "sudo pmukit sweep --thresholds 4..1024:x2 -C 2 -- ./app\n"
     "sudo pmukit sweep -C 2 --workload chase:1G,node=remote,pages=2M --hold core=2.0GHz -o remote.json\n"
     "pmukit sweep --from app.data --plot latency.pdf\n"
     "pmukit sweep --machine sim:haswell-ep --thresholds auto --workload mixed\n"
     "pmukit sweep --machine sim:haswell-ep -e r010e --over cmask=1..4 --workload mixed",
     run_sweep, "thresholds cpus workload duration hold load dry-run machine plot format output"});

}  // namespace
}  // namespace pmukit::cli
