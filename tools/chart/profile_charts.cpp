#include "pmukit/tools/chart/profile_charts.hpp"

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/code_charts.hpp"
#include "pmukit/tools/chart/latency_charts.hpp"

namespace pmukit {
namespace {

enum class ChartKind { iceberg, interleaved, xy, latency };

ChartKind choose_chart(const ChartOptions& options) {
  if (!options.kind.empty())
    return ChartKind(parse_choice(options.kind, "--chart", {"iceberg", "interleaved", "xy", "latency"}));
  if (options.by.empty() || Key::parse(options.by).is_code_address()) return ChartKind::iceberg;
  return Key::parse(options.by).kind == Key::Kind::source ? ChartKind::latency : ChartKind::xy;
}

}  // namespace

Normalize parse_normalize(std::string_view text) {
  return Normalize(parse_choice(text, "--normalize", {"total", "max"}));
}

Chart profile_chart(Profiles& profiles, const ChartOptions& options) {
  const ChartKind kind = choose_chart(options);
  if (kind == ChartKind::latency) {
    std::vector<Chart> charts = latency_charts(profiles, options.choice);
    if (charts.empty()) bad_input("no sample has a latency. Record some with --load-latency");
    if (charts.size() > 1) bad_input("several events have latencies, which are never pooled. Choose one with -e");
    return std::move(charts[0]);
  }
  if (kind == ChartKind::xy) {
    return xy_chart(read_spots(profiles, options.by.empty() ? "function" : options.by, options.choice),
                    options.normalize);
  }
  // The table beside the chart may well be by function or line.
  const bool by_address = !options.by.empty() && Key::parse(options.by).is_code_address();
  const Spots spots = read_spots(profiles, by_address ? options.by : "bin:64", options.choice);
  return kind == ChartKind::iceberg ? iceberg_chart(spots, options.normalize)
                                    : interleaved_chart(spots, options.normalize);
}

}  // namespace pmukit
