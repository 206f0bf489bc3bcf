#include "pmukit/tools/chart/flame_graph.hpp"

#include <algorithm>

#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

/// A tenth of a pixel, so that there is still something to see after zooming in.
constexpr double least_drawn_share = 0.0001;
constexpr std::size_t longest_frame_name = 200;

struct FlameMeasure {
  std::string name, unit;
  std::vector<std::uint64_t> sums;  ///< For each path, with those of the paths that go on from it.
};

FlameMeasure sum_paths(const Reduction& reduction, const ReducedEvent& event, std::uint64_t Totals::*member) {
  const PathTree& paths = reduction.profiles().vocabulary().paths();
  const bool latency = member == &Totals::weight;
  FlameMeasure measure{event.name + (latency ? ", weighted by latency" : ""),
                       latency                      ? "cycles of latency"
                       : event.recorded->is_clock() ? "ns"
                                                    : "events",
                       std::vector<std::uint64_t>(paths.size())};
  for (const Reduction::RowId row : reduction.rows())
    measure.sums[reduction.value(row, 0)] = reduction.totals(row, event).*member;
  for (PathTree::Path path = paths.size() - 1; path > 0; --path) measure.sums[paths.parent(path)] += measure.sums[path];
  return measure;
}

Value::List list_frames(Vocabulary& vocabulary, const std::vector<FlameMeasure>& measures) {
  const PathTree& paths = vocabulary.paths();
  const std::vector<std::uint32_t> ranks = vocabulary.ranks({Key::Kind::stack});
  std::vector<PathTree::Path> drawn;
  std::vector<int> depths(paths.size());
  for (PathTree::Path path = 1; path < paths.size(); ++path) {
    depths[path] = depths[paths.parent(path)] + 1;
    const auto is_wide = [&](const FlameMeasure& one) {
      return static_cast<double>(one.sums[path]) > least_drawn_share * static_cast<double>(one.sums[PathTree::empty]);
    };
    if (std::any_of(measures.begin(), measures.end(), is_wide)) drawn.push_back(path);
  }
  std::sort(drawn.begin(), drawn.end(), [&](PathTree::Path a, PathTree::Path b) { return ranks[a] < ranks[b]; });
  drawn.insert(drawn.begin(), PathTree::empty);
  Value::List frames;
  for (const PathTree::Path path : drawn) {
    const Label function = path != PathTree::empty ? vocabulary.label({}, paths.last(path)) : Label{"all"};
    Value::List frame{depths[path], short_name(function.text(), longest_frame_name), function.dso};
    for (const FlameMeasure& measure : measures) frame.emplace_back(measure.sums[path]);
    frames.emplace_back(std::move(frame));
  }
  return frames;
}

}  // namespace

Value flame_graph(Profiles& profiles, const SampleChoice& choice) {
  const auto has_stacks = [](const Profiles::Event& event) { return event.recorded->has(PERF_SAMPLE_CALLCHAIN); };
  if (std::none_of(profiles.events().begin(), profiles.events().end(), has_stacks)) return {};
  const Reduction reduction(profiles, {{"stack"}, 0, "key", choice, /*percentiles=*/false});
  std::vector<FlameMeasure> measures;
  for (const ReducedEvent& event : reduction.events()) {
    if (event.totals.samples == 0 || !has_stacks(profiles.events()[event.index])) continue;
    if (event.has_latency()) measures.push_back(sum_paths(reduction, event, &Totals::weight));
    measures.push_back(sum_paths(reduction, event, event.totals.period != 0 ? &Totals::period : &Totals::samples));
  }
  if (measures.empty()) return {};
  Value::List described;
  for (const FlameMeasure& measure : measures) described.emplace_back(Value::List{measure.name, measure.unit});
  return Value::Map{{"measures", std::move(described)}, {"frames", list_frames(profiles.vocabulary(), measures)}};
}

}  // namespace pmukit
