#include "pmukit/msr/support/value_list.hpp"

#include <cmath>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::vector<std::uint64_t> parse_value_list(std::string_view text, std::string_view what, std::uint64_t min,
                                            std::uint64_t max) {
  std::set<std::uint64_t> values;
  const auto add = [&](std::uint64_t value) {
    values.insert(value);
    if (values.size() > max_sweep_values)
      bad_input("a sweep takes at most {} values, and '{}' has more", max_sweep_values, text);
  };
  for (const std::string_view piece : split(text, ',')) {
    const std::size_t dots = piece.find("..");
    if (dots == std::string_view::npos) {
      if (piece.find('-', 1) != std::string_view::npos)
        bad_input("'{}' is no list of values: a range is written 4..64", piece);
      add(parse_number(piece, what, min, max));
      continue;
    }
    const std::size_t colon = piece.find(':', dots);
    const std::uint64_t first = parse_number(piece.substr(0, dots), what, min, max);
    const std::uint64_t last = parse_number(piece.substr(dots + 2, colon - dots - 2), what, min, max);
    if (last < first) bad_input("the range '{}' runs backwards", piece);
    const std::string step = colon == std::string_view::npos ? "1" : lower(trim(piece.substr(colon + 1)));
    if (step.starts_with('x')) {
      const double factor = parse_real(step.substr(1), "the factor of a range", 1.001, 65536);
      if (first == 0) bad_input("the range '{}' multiplies 0, and so never ends", piece);
      for (long double value = first; std::round(value) <= last; value *= factor)
        add(static_cast<std::uint64_t>(std::round(value)));
    } else {
      const std::uint64_t stride = parse_number(step, "the step of a range", 1, std::max<std::uint64_t>(max, 1));
      for (std::uint64_t value = first; add(value), last - value >= stride;) value += stride;
    }
  }
  return {values.begin(), values.end()};
}

}  // namespace pmukit
