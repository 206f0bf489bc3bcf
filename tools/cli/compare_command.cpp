#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/chart/line_chart.hpp"
#include "pmukit/tools/cli/output.hpp"
#include "pmukit/tools/cli/plot_options.hpp"
#include "pmukit/tools/results/comparison.hpp"

namespace pmukit::cli {
namespace {

Options compare_options() { return plot_options() + output_options(); }

int run_compare(const Arguments& arguments) {
  for (const std::string& path : arguments.operands) CommandFiles::declare(path, CommandFiles::Use::input);
  Output output(arguments);
  Plot plot(arguments);
  if (arguments.operands.size() > max_compared) bad_input("compare takes at most {} files", max_compared);
  std::vector<StoredResult> results;
  results.reserve(arguments.operands.size());
  for (const std::string& path : arguments.operands) results.push_back(load_result(path));
  const int status = output.finish(compare(results));
  plot.write([&] { return line_chart(comparison_lines(results)); });
  return status;
}

const Registration compare_registration({"compare", "Set sweeps or counts side by side, against the first",
                                         "A.json B.json...", false, compare_options,
                                         "pmukit compare idle.json loaded.json remote.json --plot latency.pdf",
                                         run_compare});

}  // namespace
}  // namespace pmukit::cli
