#include "pmukit/tools/cli/plot_options.hpp"

#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit::cli {

Options plot_options() {
  return {{"plot", "FILE", "draw a chart into a .svg, .png or .pdf file, or write its gnuplot script to a .gp file"}};
}

Plot::Plot(const Arguments& arguments) {
  if (arguments.has("plot") && !arguments.has("dry-run")) file_.emplace(expand_rank_pattern(arguments.text("plot")));
}

void Plot::write(const std::function<Chart()>& make) {
  if (file_) file_->write(make());
}

}  // namespace pmukit::cli
