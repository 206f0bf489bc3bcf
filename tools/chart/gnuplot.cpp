#include "pmukit/tools/chart/gnuplot.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Its standard output. Files in memory stand for the pipes, so that neither side can wait for the other.
std::string run_gnuplot(std::string_view script) {
  std::array<Descriptor, 3> streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < std::ssize(streams); ++number) {
    streams[number] = Descriptor(memfd_create("gnuplot", MFD_CLOEXEC));
    posix_spawn_file_actions_adddup2(&actions, streams[number].get(), number);
  }
  int error = write_all(streams[STDIN_FILENO].get(), script);
  lseek(streams[STDIN_FILENO].get(), 0, SEEK_SET);
  std::array<const char*, 3> arguments{"gnuplot", "--default-settings", nullptr};
  pid_t pid = 0;
  if (error == 0)
    error = posix_spawnp(&pid, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    refuse(
        "cannot run gnuplot, which draws the charts: {}.\nInstall it, or write a script with --plot FILE.gp and run "
        "that elsewhere.",
        error_text(error));
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  const auto text_of = [&](int number) {
    lseek(streams[number].get(), 0, SEEK_SET);
    return read_to_end(streams[number].get()).value_or("");
  };
  if (status != 0) refuse("gnuplot failed: {}", trim(text_of(STDERR_FILENO)));
  return text_of(STDOUT_FILENO);
}

std::string terminal_command(const Chart& chart, ImageFormat format) {
  constexpr double points_per_inch = 72;
  const std::string size =
      format == ImageFormat::png
          ? fmt::format("pngcairo size {},{} fontscale 1.5 linewidth 2 pointscale 2", 2 * chart.width, 2 * chart.height)
      : format == ImageFormat::pdf ? fmt::format("pdfcairo size {:.3f}in,{:.3f}in fontscale 0.75",
                                                 chart.width / points_per_inch, chart.height / points_per_inch)
                                   : fmt::format("svg size {},{}", chart.width, chart.height);
  return fmt::format("set terminal {} font 'sans-serif,12' noenhanced butt background '#ffffff'\n", size);
}

ImageFormat format_of(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  const auto format =
      ImageFormat(parse_choice(extension, "the ending of --plot's file", {".svg", ".png", ".pdf", ".gp"}));
  if (format != ImageFormat::script) expect_gnuplot();
  return format;
}

}  // namespace

void expect_gnuplot() { run_gnuplot(""); }

std::string draw(const Chart& chart, ImageFormat format, const std::string& script_output) {
  if (format != ImageFormat::script) return run_gnuplot(terminal_command(chart, format) + chart.commands);
  // After "./", a name that starts with "|" is no command.
  return "# A chart by pmukit, with its data. Run it with gnuplot 5.4 or later.\n" + terminal_command(chart, format) +
         "set output " + gnuplot_string("./" + script_output) + "\n" + chart.commands;
}

PlotFile::PlotFile(const std::string& path)
    : format_(format_of(path)), stem_(std::filesystem::path(path).stem()), file_(path) {}

void PlotFile::write(const Chart& chart) {
  file_.write(draw(chart, format_, stem_ + ".svg"));
  file_.commit();
}

}  // namespace pmukit
