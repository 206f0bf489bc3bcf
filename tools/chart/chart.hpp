#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// A chart as gnuplot's commands, with its data. Sizes are in the pixels of its SVG.
struct Chart {
  /// What a page shows when the pointer is near.
  struct Hover {
    double x = 0, y = 0;
    std::string text;
  };

  std::string title;
  int width = 1000;
  int height = 560;
  std::string commands;
  std::vector<Hover> hovers;
  bool hover_by_column = false;  ///< Whether only the pointer's x counts.

  /// Appends a line. Text from users goes in only through gnuplot_string().
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... arguments) {
    commands += fmt::vformat(format, fmt::make_format_args(arguments...)) + '\n';
  }
};

struct ChartAxis {
  double low = 0, high = 1;
  bool logarithmic = false;

  /// From 0 at `low` to 1 at `high`.
  [[nodiscard]] double fraction(double value) const;
};

/// The plot's place in its chart, in pixels from the top left. It is fixed, so that labels and hovers can be placed.
struct ChartFrame {
  double left = 90, right = 970, top = 80, bottom = 490;
  ChartAxis x, y;

  [[nodiscard]] double pixel_x(double value) const { return left + (right - left) * x.fraction(value); }
  [[nodiscard]] double pixel_y(double value) const { return bottom - (bottom - top) * y.fraction(value); }
  /// Sets the margins and ranges.
  void apply(Chart& chart) const;
};

/// About that of the labels' font.
inline constexpr double character_pixels = 7;

/// Starts a chart: its title, a line under it, and the mark of a simulation.
[[nodiscard]] Chart start_chart(std::string title, std::string_view subtitle, bool simulated, int height = 560);
/// Text at a pixel. `options` are gnuplot's, such as "right".
void add_text(Chart& chart, double x, double y, std::string_view text, std::string_view options = "left");
/// Puts the legend in a row above the frame.
void add_legend(Chart& chart, const ChartFrame& frame);

/// A gnuplot string that holds exactly this text: it runs nothing, and ends nowhere else.
[[nodiscard]] std::string gnuplot_string(std::string_view text);
/// "#rrggbb", from a palette that colour-blind readers can tell apart; it repeats.
[[nodiscard]] std::string_view series_colour(std::size_t index);
inline constexpr std::size_t series_colours = 8;
/// 1, 2 or 5 times a power of ten, such that `range` takes about `steps`.
[[nodiscard]] double round_step(double range, int steps);
/// A fraction, as "12.3%".
[[nodiscard]] std::string percent_text(double share);

}  // namespace pmukit
