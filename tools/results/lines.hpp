#pragma once

#include <string>
#include <utility>
#include <vector>

namespace pmukit {

/// Values against one axis, ready to be drawn.
struct Lines {
  struct Point {
    double x = 0, y = 0;
    double low = 0, high = 0;  ///< The ends of its bar.
  };
  struct Line {
    std::string label;
    std::vector<Point> points;
  };
  struct Axis {
    std::string label;
    bool logarithmic = false;
    std::vector<std::pair<double, std::string>> marks;  ///< Without any, it has round numbers.
  };

  std::string title, subtitle;
  Axis x, y;
  std::vector<Line> lines;
  bool joined = true;  ///< False if nothing lies between the places on the x axis.
  bool simulated = false;
};

}  // namespace pmukit
