#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/code_charts.hpp"
#include "pmukit/tools/profile/label.hpp"

namespace pmukit {
namespace {

constexpr double most_bars = 400;
constexpr std::size_t most_functions_by_line = 4;
constexpr std::size_t most_labels = 20;
constexpr std::size_t longest_label = 28;
constexpr double least_visible = 0.004;  // Of the highest bar: about a pixel.
constexpr double faint_width = 0.1;
constexpr double label_spacing = 24;
constexpr double least_labelled_share = 0.02;  // Of the hottest.

/// The spots that are too low to be seen in every series.
std::vector<bool> faint_spots(const Spots& spots) {
  std::vector<bool> faint(spots.size(), true);
  for (const SpotSeries& series : spots.series) {
    const double visible = series.scale(Normalize::max) * least_visible;
    for (std::size_t spot = 0; spot < faint.size(); ++spot) faint[spot] = faint[spot] && series.values[spot] < visible;
  }
  return faint;
}

/// Lays spots along x in units of one spot's width, and thins them to columns. Stretches with few or no samples are
/// folded.
class AddressAxis {
 public:
  /// The spots that fall into one column.
  struct Column {
    double x;
    std::size_t first, end;
  };

  AddressAxis(const Spots& spots, double most_columns) {
    const std::vector<bool> faint = faint_spots(spots);
    const double widest_gap = std::ceil(static_cast<double>(spots.size()) / 200);
    const double margin = std::ceil(static_cast<double>(spots.size()) / 40) / 2;
    const double library_gap =
        std::ceil(8 * margin / std::max<double>(static_cast<double>(spots.binaries().size()), 4));
    double x = margin;
    for (std::size_t spot = 0; spot < spots.size(); ++spot) {
      if (spot > 0) {
        const bool same_binary = spots.places[spot].binary() == spots.places[spot - 1].binary();
        const std::uint64_t empty =
            std::max<std::uint64_t>((spots.address(spot) - spots.address(spot - 1)) / spots.bytes, 1) - 1;
        const double step = 1 + (same_binary ? std::min(static_cast<double>(empty), widest_gap) : library_gap);
        x += faint[spot] && faint[spot - 1] ? step * faint_width : step;
      }
      middles_.push_back(x + 0.5);
    }
    length_ = x + 1 + margin;
    column_width_ = std::max(1.0, length_ / most_columns);
    for (std::size_t spot = 0; spot < spots.size(); ++spot) {
      const double middle =
          thinned() ? (std::floor(middles_[spot] / column_width_) + 0.5) * column_width_ : middles_[spot];
      if (columns_.empty() || middle - columns_.back().x > 0.9 * column_width_)
        columns_.push_back({middle, spot, spot});
      ++columns_.back().end;
    }
  }

  [[nodiscard]] double length() const { return length_; }
  [[nodiscard]] double at(std::size_t spot) const { return middles_[spot]; }
  [[nodiscard]] double column_width() const { return column_width_; }
  [[nodiscard]] bool thinned() const { return column_width_ > 1; }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] const Column& column_of(std::size_t spot) const {
    return *std::partition_point(columns_.begin(), columns_.end(), [&](const Column& one) { return one.end <= spot; });
  }

 private:
  std::vector<double> middles_;
  std::vector<Column> columns_;
  double length_ = 0;
  double column_width_ = 1;
};

class AddressChart {
 public:
  AddressChart(const Spots& spots, std::vector<const SpotSeries*> series, Normalize normalize, bool mirrored)
      : spots_(spots),
        series_(std::move(series)),
        mirrored_(mirrored && series_.size() > 1),
        axis_(spots, series_.size() > (mirrored_ ? 2 : 1) ? most_bars / 2 : most_bars),
        sections_(spots.binaries()),
        regions_(spots.functions()) {
    series_.resize(std::min(series_.size(), series_colours));
    for (const SpotSeries* one : series_) scales_.push_back(100 / one->scale(normalize));
    for (std::size_t series = 0; series < series_.size(); ++series) {
      double& most = sign(series) > 0 ? tallest_up_ : tallest_down_;
      most = std::max(most, series_[series]->scale(Normalize::max) * scales_[series]);
    }
    const std::string subject =
        regions_.size() == 1 ? "in " + short_name(regions_[0].name, 2 * longest_label) : "along the code";
    if (regions_.size() <= most_functions_by_line && spots.bytes == 1)
      sections_ = std::exchange(regions_, spots.lines());
    const std::string thinning = axis_.thinned() ? "; each bar is the highest of its neighbours" : "";
    chart_ = start_chart(fmt::format("{} {}", events_text(), subject),
                         fmt::format("{}: {}{}", file_names(*spots.profiles), spots.count_text(spots.size()), thinning),
                         spots.profiles->simulated(), 600);
    chart_.hover_by_column = true;
    chart_.add("set ylabel {}", gnuplot_string(normalized_unit(normalize)));
  }

  Chart draw() && {
    add_data();
    frame_.apply(chart_);
    add_legend(chart_, frame_);
    add_value_tics();
    add_sections();
    add_regions();
    add_text(chart_, (frame_.left + frame_.right) / 2, chart_.height - 14,
             "code address; stretches with few or no samples are folded", "center");
    add_plot();
    return std::move(chart_);
  }

 private:
  [[nodiscard]] std::string events_text() const {
    constexpr std::size_t most_named = 3;
    std::vector<std::string> names;
    for (const SpotSeries* one : series_) names.push_back(short_name(one->event, longest_label));
    if (names.size() > most_named) names = {names[0], names[1], fmt::format("{} more", names.size() - 2)};
    return mirrored_ ? names[0] + " against " + join(std::span(names).subspan(1), ", ") : join(names, ", ");
  }

  [[nodiscard]] double height(std::size_t series, std::size_t spot) const {
    return series_[series]->values[spot] * scales_[series];
  }
  [[nodiscard]] double sign(std::size_t series) const { return mirrored_ && series > 0 ? -1 : 1; }

  /// The highest bar in the half that a series is drawn in.
  [[nodiscard]] double tallest(std::size_t series) const { return sign(series) > 0 ? tallest_up_ : tallest_down_; }

  [[nodiscard]] std::size_t peak(std::size_t series, std::size_t first, std::size_t end) const {
    const double* values = series_[series]->values.data();
    return std::max_element(values + first, values + end) - values;
  }

  [[nodiscard]] std::size_t highest_peak(std::size_t first, std::size_t end) const {
    std::pair<double, std::size_t> best{-1, first};
    for (std::size_t series = 0; series < series_.size(); ++series) {
      const std::size_t spot = peak(series, first, end);
      best = std::max(best, {height(series, spot) / tallest(series), spot});
    }
    return best.second;
  }

  // A column shows the highest of its spots, so that no peak is lost.
  void add_data() {
    chart_.add("# The place on the axis, the address, and each series in percent.\n$data << END");
    frame_.x = {0, axis_.length()};
    for (const AddressAxis::Column& column : axis_.columns()) {
      const std::size_t named = highest_peak(column.first, column.end);
      std::string line = fmt::format("{:.8g} {:#x}", column.x, spots_.address(named));
      std::string hover = short_name(spots_.name(named), 4 * longest_label) + spots_.values_text(named);
      for (std::size_t series = 0; series < series_.size(); ++series) {
        const std::size_t spot = peak(series, column.first, column.end);
        const double value = sign(series) * height(series, spot);
        line += fmt::format(" {:.5g}", value);
        if (height(series, spot) == height(series, named)) continue;
        hover +=
            fmt::format("\nbar of {}: {:.3g}% at {:#x}", series_[series]->name, std::abs(value), spots_.address(spot));
      }
      chart_.add("{}", line);
      chart_.hovers.push_back({frame_.pixel_x(column.x), frame_.top, std::move(hover)});
    }
    chart_.add("END");
    // Each half has a scale of its own, on which its highest bar is 1 long.
    constexpr double edge = 1.06;
    frame_.y = {mirrored_ ? -edge : 0, edge};
  }

  void add_value_tics() {
    std::vector<std::string> tics{"'0' 0"};
    for (std::size_t series = 0; series < (mirrored_ ? 2 : 1); ++series) {
      const double step = round_step(tallest(series), mirrored_ ? 6 : 9);
      for (int count = 1; count * step <= tallest(series) * frame_.y.high; ++count)
        tics.push_back(fmt::format("'{:.4g}' {:.6g}", count * step, sign(series) * count * step / tallest(series)));
    }
    chart_.add("set ytics ({}); unset xtics; set xzeroaxis lt 1 lc rgb '#666666'", join(tics, ", "));
  }

  void add_sections() {
    double drawn = 0;
    for (const SpotRun& section : sections_) {
      const double start = section.first == 0 ? 0 : (axis_.at(section.first - 1) + axis_.at(section.first)) / 2;
      const double end =
          section.end == spots_.size() ? axis_.length() : (axis_.at(section.end - 1) + axis_.at(section.end)) / 2;
      const double room = frame_.pixel_x(end) - frame_.pixel_x(start);
      if (room < static_cast<double>(std::min<std::size_t>(section.name.size(), 12)) * character_pixels) continue;
      for (const double edge : {start, end}) {
        if (edge == drawn || edge == axis_.length()) continue;
        chart_.add("set arrow from {0:.8g},graph 0 to {0:.8g},graph 1.04 nohead dt 2 lw 0.7 lc rgb '#999999'",
                   drawn = edge);
      }
      add_text(chart_, frame_.pixel_x((start + end) / 2), frame_.top - 9,
               short_name(section.name, static_cast<std::size_t>(room / character_pixels)),
               "center textcolor rgb '#555555'");
    }
  }

  /// Where bars are thinned, the one over a region's peak may be a neighbour's. Its name would then mislead.
  [[nodiscard]] bool owns_its_bar(const SpotRun& region) const {
    const AddressAxis::Column& column = axis_.column_of(highest_peak(region.first, region.end));
    const std::size_t shown = highest_peak(column.first, column.end);
    return shown >= region.first && shown < region.end;
  }

  // The hottest get their names first. A name that has no room under its peak moves aside, and a line leads to it.
  void add_regions() {
    std::vector<std::pair<double, const SpotRun*>> by_heat;
    for (const SpotRun& region : regions_) {
      if (owns_its_bar(region)) by_heat.emplace_back(spots_.heat(region), &region);
    }
    std::stable_sort(by_heat.begin(), by_heat.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
    by_heat.resize(std::min(by_heat.size(), most_labels));
    std::erase_if(by_heat,
                  [least = by_heat[0].first * least_labelled_share](const auto& entry) { return entry.first < least; });
    std::sort(by_heat.begin(), by_heat.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
    std::vector<double> peaks, places;
    for (const auto& entry : by_heat) {
      peaks.push_back(frame_.pixel_x(axis_.column_of(highest_peak(entry.second->first, entry.second->end)).x));
      places.push_back(std::max(peaks.back(), places.empty() ? 0 : places.back() + label_spacing));
    }
    for (std::size_t i = places.size(); i-- > 0;) {
      places[i] = std::min(places[i], i + 1 < places.size() ? places[i + 1] - label_spacing : frame_.right);
      const SpotRun& region = *by_heat[i].second;
      chart_.add("set object rectangle from {:.8g},graph 0 to {:.8g},graph 1 behind fc rgb '{}' fs solid noborder",
                 axis_.at(region.first) - 0.5, axis_.at(region.end - 1) + 0.5, i % 2 == 0 ? "#f0f0f0" : "#f7f7f7");
      chart_.add("set arrow from screen {:.4f},graph 0 to screen {:.4f},screen {:.4f} nohead lw 0.8 lc rgb '#666666'",
                 peaks[i] / chart_.width, places[i] / chart_.width, 1 - (frame_.bottom + 12) / chart_.height);
      add_text(chart_, places[i], frame_.bottom + 19, short_name(region.name, longest_label), "left rotate by -38");
    }
  }

  // Series that point the same way share a column side by side; where columns are thin, their colours blend.
  void add_plot() {
    const std::size_t first_shared = mirrored_ ? 1 : 0;
    const double width = axis_.column_width() * (axis_.thinned() ? 1 : 0.9);
    const double pixels = frame_.pixel_x(width) - frame_.left;
    std::vector<std::string> plots;
    for (std::size_t series = 0; series < series_.size(); ++series) {
      const double sharers = series < first_shared ? 1 : static_cast<double>(series_.size() - first_shared);
      const double shift =
          series < first_shared ? 0 : (static_cast<double>(series - first_shared) + 0.5) / sharers - 0.5;
      const std::string_view colour = series_colour(series);
      const std::string place =
          fmt::format("($1{0:+.6g}):(${1} != 0 ? ${1} / {2:.6e} : NaN)", shift * width, series + 3, tallest(series));
      plots.push_back(pixels / sharers > 3
                          ? fmt::format("$data using {}:({:.6g}) with boxes fs solid noborder lc rgb '{}' notitle",
                                        place, width / sharers, colour)
                          : fmt::format("$data using {} with impulses lw {:.2f} lc rgb '#{}{}' notitle", place,
                                        std::max(pixels / sharers, 1.3), sharers > 1 ? "40" : "00", colour.substr(1)));
      const std::string direction = !mirrored_ ? "" : series == 0 ? "up: " : "down: ";
      plots.push_back(fmt::format("keyentry with boxes fs solid noborder lc rgb '{}' title {}", colour,
                                  gnuplot_string(direction + short_name(series_[series]->name, 48))));
    }
    chart_.add("plot {}", join(plots, ", \\\n     "));
  }

  const Spots& spots_;
  std::vector<const SpotSeries*> series_;
  bool mirrored_;
  AddressAxis axis_;
  std::vector<SpotRun> sections_;  ///< Named above the plot,
  std::vector<SpotRun> regions_;   ///< and below it.
  std::vector<double> scales_;
  double tallest_up_ = 0, tallest_down_ = 0;
  ChartFrame frame_{.left = 80, .right = 860, .top = 116, .bottom = 430};
  Chart chart_;
};

}  // namespace

std::string normalized_unit(Normalize normalize) {
  return normalize == Normalize::total ? "share of the event's total (%)" : "share of the event's largest value (%)";
}

Chart iceberg_chart(const Spots& spots, Normalize normalize) {
  return AddressChart(spots, spots.opposed_series(), normalize, true).draw();
}

Chart interleaved_chart(const Spots& spots, Normalize normalize) {
  std::vector<const SpotSeries*> series;
  for (const SpotSeries& one : spots.series) series.push_back(&one);
  return AddressChart(spots, series, normalize, false).draw();
}

}  // namespace pmukit
