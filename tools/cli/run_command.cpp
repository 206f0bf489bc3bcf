#include "pmukit/tools/chart/line_chart.hpp"
#include "pmukit/tools/cli/catalogue_options.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/cli/plot_options.hpp"
#include "pmukit/tools/cli/progress_bar.hpp"
#include "pmukit/tools/measure/experiment/run.hpp"
#include "pmukit/tools/measure/experiment/run_lines.hpp"

namespace pmukit::cli {
namespace {

Options run_options() {
  return Options{{"output,o", "FILE",
                  "the CSV file that the results are added to; by default the experiment's name with .csv"},
                 {"format", "FORMAT", "what to print at the end: table (a summary), csv or json"},
                 {"dry-run", nullptr, "check the file, list the runs that are left, and run none"},
                 {"seed", "N", "instead of the file's seed"},
                 {"as-root", nullptr, "under sudo, run the commands as root"},
                 {"plot-x", "NAME", "for --plot, the parameter or measured value along the x axis"},
                 {"plot-y", "NAME", "for --plot, what to draw: an event, a metric, p99_ns, ns_per_access; may repeat",
                  true}} +
         plot_options() + catalogue_options() + machine_options();
}

int run_experiment_file(const Arguments& arguments) {
  if (arguments.operands.size() != 1) bad_input("name one experiment file, as in 'pmukit run sweep.toml'");
  Output output(Arguments{.options = {{"format", {arguments.text("format", "table")}}}});
  if (!arguments.has("plot") && (arguments.has("plot-x") || arguments.has("plot-y")))
    bad_input("--plot-x and --plot-y need --plot FILE");
  Plot plot(arguments);
  ProgressBar checks("cells checked"), progress("runs");
  ExperimentRequest request{.path = arguments.operands[0],
                            .output = arguments.text("output"),
                            .host = {.machine = arguments.text("machine"),
                                     .root = arguments.text("root"),
                                     .dry_run = arguments.has("dry-run"),
                                     .catalogue = catalogue_from(arguments)},
                            .as_root = arguments.has("as-root"),
                            .output_to_stderr = output.owns_stdout(),
                            .on_progress = [&](std::size_t done, std::size_t total) {
                              checks.end_line();
                              progress.show(done, total);
                            }};
  // The check is mostly over before anyone could read of it.
  request.on_check = [&, from = std::chrono::steady_clock::now() + std::chrono::seconds(1)](std::size_t done,
                                                                                            std::size_t total) {
    if (done % 64 == 0 && std::chrono::steady_clock::now() > from) checks.show(done, total);
  };
  if (arguments.has("seed")) request.seed = arguments.number("seed", 1, 0, UINT64_MAX);
  const Result result = run_experiment(request);
  checks.end_line();
  progress.end_line();
  const int status = output.finish(result);
  if (!result.tables.empty())
    plot.write([&] {
      return line_chart(experiment_lines(result, {arguments.text("plot-x"), arguments.all("plot-y")}));
    });
  return status;
}

const Registration run_registration({"run", "Run, or resume, the matrix of measurements in an experiment file", "FILE",
                                     false, run_options,
                                     "sudo pmukit run sweep.toml --plot sweep.pdf\n"
                                     "pmukit run sweep.toml --machine sim:haswell-ep -o trial.csv\n"
                                     "mpirun pmukit run sweep.toml",
                                     run_experiment_file});

}  // namespace
}  // namespace pmukit::cli
