#include "pmukit/tools/metrics/parameters.hpp"

#include <cmath>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The mean latency of the loads in the bins whose middle lies in a range.
std::optional<double> mean_latency(const Value::List& bins, std::pair<double, double> range) {
  double shares = 0;
  double weighted = 0;
  for (const Value& bin : bins) {
    const auto from = bin["from"].number();
    const double share = bin["share"].number().value_or(0);
    if (!from || share <= 0) continue;
    const double middle = (*from + bin["to"].number().value_or(*from)) / 2;
    if (middle < range.first || middle >= range.second) continue;
    shares += share;
    weighted += share * middle;
  }
  // Less than this is the noise of a sweep.
  constexpr double least_share = 0.005;
  return shares >= least_share ? std::optional(std::round(10 * weighted / shares) / 10) : std::nullopt;
}

}  // namespace

void take_penalties(MetricSet& metrics, const std::string& sweep_file) {
  const Value sweep = parse_json(read_file(sweep_file), sweep_file);
  const auto* bins = std::get_if<Value::List>(&sweep["bins"].get());
  if (bins == nullptr || bins->empty()) {
    bad_input("{} has no latency bins; make it with `pmukit sweep --format json -o {}`", sweep_file, sweep_file);
  }
  bool wanted = false;
  for (BoundGroup& bound : metrics.groups) {
    for (auto& [name, parameter] : bound.group.parameters) {
      if (!parameter.latencies) continue;
      wanted = true;
      const auto mean = mean_latency(*bins, *parameter.latencies);
      parameter.value = mean.value_or(parameter.value);
      if (!mean)
        metrics.notes.push_back(fmt::format("{} has next to no loads of {} to {} cycles, so {} keeps its default",
                                            sweep_file, parameter.latencies->first, parameter.latencies->second, name));
    }
  }
  if (!wanted) bad_input("--penalties: none of these groups has a parameter that a sweep supplies");
  if (sweep["simulated"].text() == "true")
    metrics.notes.push_back(fmt::format("the penalties of {} are simulated", sweep_file));
}

void set_parameter(MetricSet& metrics, std::string_view assignment) {
  const auto sides = split(assignment, '=');
  if (sides.size() != 2) bad_input("--set takes NAME=VALUE, not '{}'", assignment);
  std::set<std::string> known;
  for (BoundGroup& bound : metrics.groups) {
    for (auto& [name, parameter] : bound.group.parameters) {
      known.insert(name);
      if (name == lower(sides[0])) parameter = {parse_real(sides[1], name, -1e15, 1e15)};
    }
  }
  if (!known.contains(lower(sides[0]))) {
    bad_input("--set: these groups have no parameter '{}'; they have {}", sides[0],
              known.empty() ? "none" : join(std::vector(known.begin(), known.end()), ", "));
  }
}

void note_assumptions(MetricSet& metrics) {
  std::vector<std::string> names;
  std::string example;
  for (const BoundGroup& bound : metrics.groups) {
    for (const Metric& metric : bound.group.metrics) {
      for (const std::string& parameter : metric.parameters) {
        if (!bound.group.parameters.at(parameter).is_assumed) continue;
        add_once(names, metric.name);
        if (example.empty()) example = parameter;
      }
    }
  }
  if (names.empty()) return;
  metrics.notes.push_back(fmt::format(
      "no retire latency was measured for {}: each assumes Intel's default or the formula's fixed penalty, and has no "
      "value without either. Give one as in --set {}=CYCLES",
      join(names, ", "), example));
}

}  // namespace pmukit
