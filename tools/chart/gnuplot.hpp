#pragma once

#include <string>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/chart/chart.hpp"

namespace pmukit {

enum class ImageFormat { svg, png, pdf, script };

/// Refuses, with what to do instead, unless gnuplot can be run.
void expect_gnuplot();
/// The image's bytes. A script, which needs no gnuplot here, draws `script_output` when it is run.
[[nodiscard]] std::string draw(const Chart& chart, ImageFormat format, const std::string& script_output = "chart.svg");

/// A .svg, .png, .pdf or .gp file. Make it before the work, so that a bad path stops a run that has not begun.
class PlotFile {
 public:
  explicit PlotFile(const std::string& path);
  void write(const Chart& chart);

 private:
  ImageFormat format_;
  std::string stem_;
  OutputFile file_;
};

}  // namespace pmukit
