#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/code_charts.hpp"
#include "pmukit/tools/profile/label.hpp"

namespace pmukit {
namespace {

/// A point is at the upper right if it reaches this part of the largest value on both axes.
constexpr double corner_cut = 0.2;
constexpr double cell_pixels = 5;
constexpr std::size_t most_points = 2500;
constexpr std::size_t most_named_points = 14;

struct TextBox {
  double left, right, middle;

  [[nodiscard]] bool overlaps(const TextBox& other) const {
    constexpr double line_pixels = 13;
    return left < other.right && other.left < right && std::abs(middle - other.middle) < line_pixels;
  }
};

class XyChart {
 public:
  XyChart(const Spots& spots, const SpotSeries& time, const SpotSeries& misses, Normalize normalize)
      : spots_(spots),
        time_(time),
        misses_(misses),
        x_scale_(100 / misses.scale(normalize)),
        y_scale_(100 / time.scale(normalize)),
        x_most_(misses.scale(Normalize::max) * x_scale_),
        y_most_(time.scale(Normalize::max) * y_scale_) {
    frame_.x = {0, x_most_ * 1.06};
    frame_.y = {0, y_most_ * 1.06};
    chart_ = start_chart(
        fmt::format("{} against {}, by {}", short_name(time.event, 32), short_name(misses.event, 32), spots.noun),
        file_names(*spots.profiles) + ": " + spots.count_text(spots.size()), spots.profiles->simulated(), 620);
    const auto axis = [&](const SpotSeries& series) {
      return gnuplot_string(short_name(series.name, 36) + ": " + normalized_unit(normalize));
    };
    chart_.add("set xlabel {}; set ylabel {}", axis(misses), axis(time));
  }

  Chart draw() && {
    frame_.apply(chart_);
    add_legend(chart_, frame_);
    chart_.add("set grid xtics; set format '%g'");
    chart_.add("set object rectangle from {:.6g},{:.6g} to graph 1,1 behind fc rgb '#fdf1e7' fs solid noborder",
               x_most_ * corner_cut, y_most_ * corner_cut);
    const std::vector<std::size_t> shown = thin();
    chart_.add("# The two events in percent, and 1 at the upper right.\n$data << END");
    for (const std::size_t spot : shown) {
      chart_.add("{:.5g} {:.5g} {:d}", x(spot), y(spot), in_corner(spot));
      chart_.hovers.push_back({frame_.pixel_x(x(spot)), frame_.pixel_y(y(spot)),
                               short_name(spots_.name(spot), 120) + spots_.values_text(spot)});
    }
    chart_.add("END");
    name_points(shown);
    state_corner();
    chart_.add("plot $data using 1:($3 == 0 ? $2 : NaN) with points pt 6 ps 0.7 lc rgb '{}' title 'elsewhere', \\",
               series_colour(0));
    chart_.add("     $data using 1:($3 == 1 ? $2 : NaN) with points pt 7 ps 0.8 lc rgb '{}' title 'upper right', \\",
               series_colour(1));
    chart_.add("     x * {:.6g} with lines dt 2 lc rgb '#888888' title 'equal shares of both'",
               time_.total * y_scale_ / (misses_.total * x_scale_));
    return std::move(chart_);
  }

 private:
  void state_corner() {
    std::size_t count = 0;
    double time = 0, misses = 0;
    for (std::size_t spot = 0; spot < spots_.size(); ++spot) {
      if (!in_corner(spot)) continue;
      ++count;
      time += time_.values[spot];
      misses += misses_.values[spot];
    }
    const std::string text = count == 0
                                 ? fmt::format("No {} is high in both.", spots_.noun)
                                 : fmt::format("Upper right: {} with {} of {} and {} of {}", spots_.count_text(count),
                                               percent_text(time / time_.total), short_name(time_.name, 36),
                                               percent_text(misses / misses_.total), short_name(misses_.name, 36));
    add_text(chart_, frame_.right, frame_.top - 12, text, "right textcolor rgb '#a84700'");
  }

  [[nodiscard]] double x(std::size_t spot) const { return misses_.values[spot] * x_scale_; }
  [[nodiscard]] double y(std::size_t spot) const { return time_.values[spot] * y_scale_; }
  [[nodiscard]] bool in_corner(std::size_t spot) const {
    return x(spot) >= x_most_ * corner_cut && y(spot) >= y_most_ * corner_cut;
  }
  [[nodiscard]] double prominence(std::size_t spot) const { return x(spot) / x_most_ + y(spot) / y_most_; }

  /// The most prominent point of each cell of a grid, the most prominent first. A point that stands alone always stays.
  [[nodiscard]] std::vector<std::size_t> thin() const {
    for (double cell = cell_pixels;; cell *= 1.5) {
      const auto across = static_cast<std::size_t>(chart_.width / cell) + 1;
      std::vector<std::size_t> best(across * across, SIZE_MAX);
      for (std::size_t spot = 0; spot < spots_.size(); ++spot) {
        const auto cell_of = [&](double pixel) { return static_cast<std::size_t>(pixel / cell); };
        std::size_t& held = best[cell_of(frame_.pixel_y(y(spot))) * across + cell_of(frame_.pixel_x(x(spot)))];
        if (held == SIZE_MAX || prominence(spot) > prominence(held)) held = spot;
      }
      std::erase(best, SIZE_MAX);
      if (best.size() > most_points) continue;
      std::stable_sort(best.begin(), best.end(),
                       [&](std::size_t a, std::size_t b) { return prominence(a) > prominence(b); });
      return best;
    }
  }

  // Beside its point, on whichever side covers no other name and no prominent point.
  void name_points(const std::vector<std::size_t>& shown) {
    constexpr double gap = 9;
    std::vector<TextBox> taken;
    const std::size_t named = std::min(shown.size(), most_named_points);
    for (std::size_t i = 0; i < std::min(shown.size(), 4 * named); ++i) {
      taken.push_back({frame_.pixel_x(x(shown[i])) - 4, frame_.pixel_x(x(shown[i])) + 4, frame_.pixel_y(y(shown[i]))});
    }
    for (std::size_t i = 0; i < named && prominence(shown[i]) >= corner_cut / 2; ++i) {
      const std::string whole = spots_.name(shown[i]);
      const std::string name = short_name(spots_.places.empty() ? whole : whole.substr(0, whole.rfind(" (")), 36);
      const double width = character_pixels * static_cast<double>(name.size());
      const double point_x = frame_.pixel_x(x(shown[i])), point_y = frame_.pixel_y(y(shown[i]));
      for (const int side : {0, 1, 2, 3, 4, 5}) {
        if (side > 1 && !in_corner(shown[i]) && y(shown[i]) > y_most_ / 50)
          break;  // In a crowd, a name above or below would be taken for a neighbour's.
        const bool after = side % 2 == 0;
        const double left = after ? point_x + gap : point_x - gap - width;
        const TextBox box{left, left + width, point_y + std::array{0, -12, 12}[side / 2]};
        const bool inside = box.left > frame_.left && box.right < chart_.width - 4 && box.middle < frame_.bottom - 6;
        if (!inside ||
            std::any_of(taken.begin(), taken.end(), [&](const TextBox& other) { return box.overlaps(other); }))
          continue;
        add_text(chart_, after ? box.left : box.right, box.middle, name, after ? "left" : "right");
        taken.push_back(box);
        break;
      }
    }
  }

  const Spots& spots_;
  const SpotSeries& time_;
  const SpotSeries& misses_;
  double x_scale_, y_scale_, x_most_, y_most_;
  ChartFrame frame_{.top = 104, .bottom = 555};
  Chart chart_;
};

}  // namespace

Chart xy_chart(const Spots& spots, Normalize normalize) {
  const std::vector<const SpotSeries*> series = spots.opposed_series();
  if (series.size() < 2)
    bad_input("an xy chart sets two events against each other, and only {} has samples", printable(series[0]->name));
  return XyChart(spots, *series[0], *series[1], normalize).draw();
}

}  // namespace pmukit
