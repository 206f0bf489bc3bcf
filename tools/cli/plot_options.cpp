#include "pmukit/tools/cli/plot_options.hpp"

#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit::cli {

Options plot_options() {
  return {{"plot", "FILE", "draw a chart into a .svg, .png or .pdf file, or write its gnuplot script to a .gp file"}};
}

void expect_inputs_are_kept(const Arguments& arguments, const std::vector<std::string>& profiles) {
  for (const char* name : {"output", "plot", "html"}) {
    for (const std::string& profile : profiles) {
      std::error_code missing;
      if (std::filesystem::equivalent(profile, arguments.text(name), missing))
        bad_input("--{} would overwrite the profile {}", name, profile);
    }
  }
}

Plot::Plot(const Arguments& arguments) {
  if (arguments.has("plot") && !arguments.has("dry-run")) file_.emplace(expand_rank_pattern(arguments.text("plot")));
}

void Plot::write(const std::function<Chart()>& make) {
  if (file_) file_->write(make());
}

}  // namespace pmukit::cli
