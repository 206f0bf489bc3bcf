#pragma once

#include <functional>
#include <optional>

#include "pmukit/tools/chart/gnuplot.hpp"
#include "pmukit/tools/cli/command.hpp"

namespace pmukit::cli {

/// --plot.
[[nodiscard]] Options plot_options();

/// The chart that a command line asks for, if any. Make it before the work, so that a bad path or a missing gnuplot
/// stops a run that has not begun.
class Plot {
 public:
  explicit Plot(const Arguments& arguments);

  explicit operator bool() const { return file_.has_value(); }
  /// `make` is called only if a chart is wanted.
  void write(const std::function<Chart()>& make);

 private:
  std::optional<PlotFile> file_;
};

}  // namespace pmukit::cli
