#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"

namespace pmukit::cli {
namespace {

Options sweep_options() {
  return Options{
             {"thresholds", "LIST", "load latencies in core cycles: 4,8,30  4..64:4  4..1024:x2 (the default)  auto"},
             {"event,e", "EVENT", "the event of --over"},
             {"over", "FIELD=LIST", "sweep a field of that event instead, such as cmask=1..10"},
             {"method", "METHOD", "slice (the default) rotates all values through one run; rerun runs once per value"},
             {"slice", "MS", "how long each value counts in a round; by default 2, and 1 for auto"},
             {"repeat,r", "N", "do it all N times, and pool the rounds"}} +
         measure_options() + output_options();
}

int run_sweep(const Arguments& arguments) {
  Output output(arguments);
  SweepRequest request{.where = measure_options_from(arguments, output),
                       .thresholds = arguments.text("thresholds"),
                       .event = arguments.text("event"),
                       .over = arguments.text("over"),
                       .method = parse_method(arguments.text("method", "slice")),
                       .repeat = static_cast<int>(arguments.number("repeat", 1, 1, max_repeats))};
  if (const auto slice = arguments.real("slice", 0.01, 60'000))
    request.slice = static_cast<Nanoseconds>(*slice * millisecond);
  CommandHost host(arguments, false);
  return host.finish(output, sweep(*host, request));
}

const Registration sweep_registration(
    {"sweep", "Count at each load-latency threshold, or over any field of an event", nullptr, true, sweep_options,
     "sudo pmukit sweep --thresholds 4..1024:x2 -C 2 -- ./app\n"
     "pmukit sweep --machine sim:haswell-ep --thresholds auto --workload mixed\n"
     "pmukit sweep --machine sim:haswell-ep -e r010e --over cmask=1..4 --workload mixed",
     run_sweep});

}  // namespace
}  // namespace pmukit::cli
