#pragma once

#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Gathers the intervals of `stat -I`, and draws a panel for each event or metric with a line for each CPU or box. Its
/// memory is bounded: as a run grows, neighbouring intervals merge, and keep their least and greatest values.
class Timeline {
 public:
  /// Takes what StatRequest::on_interval is given.
  void add(const Result& part);
  /// Bad input if no interval had a value.
  [[nodiscard]] Chart chart() const;

 private:
  struct Stretch {
    double start = 0, end = 0;
    double least = 0, most = 0;  ///< NaN if nothing was measured.
  };
  struct Line {
    std::string scope;
    std::vector<Stretch> stretches;
    std::size_t intervals = 0;
    std::size_t per_stretch = 1;

    void add(double start, double end, double value);
    [[nodiscard]] bool measured() const;
    /// `range`, widened to hold it.
    [[nodiscard]] ChartAxis range(ChartAxis range) const;
  };
  struct Panel {
    std::string name;
    std::string unit;
    std::vector<Line> lines;
  };

  [[nodiscard]] Line& line_of(const std::string& name, const std::string& unit, const std::string& scope);
  void add_rows(const Table& table, double start, bool counts);
  [[nodiscard]] static std::vector<std::string> add_lines(Chart& chart, const std::vector<const Line*>& lines,
                                                          bool total_apart);
  static void draw_panel(Chart& chart, const Panel& panel, ChartFrame frame);

  std::vector<Panel> panels_;
  std::map<std::pair<std::string, std::string>, std::pair<std::size_t, std::size_t>> places_;
  std::string heading_;
  double time_ = 0;
  bool simulated_ = false;
};

}  // namespace pmukit
