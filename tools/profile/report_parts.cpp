#include "pmukit/tools/profile/report_parts.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr std::array percentiles{50, 90, 99};

}  // namespace

void add_latency_columns(std::vector<Column>& columns, const std::string& prefix) {
  columns.push_back({prefix + "mean"});
  for (const int percent : percentiles) columns.push_back({fmt::format("{}p{}", prefix, percent)});
}

void add_latency_cells(const Totals& totals, const Distribution& latencies, std::vector<Value>& cells) {
  constexpr double hundredths = 100;
  const double mean =
      static_cast<double>(totals.weight) / static_cast<double>(std::max<std::uint64_t>(totals.samples, 1));
  cells.push_back(totals.samples != 0 ? Value(std::round(mean * hundredths) / hundredths) : Value());
  for (const int percent : percentiles)
    cells.push_back(latencies.counts.empty() ? Value() : Value(latencies.percentile(percent)));
}

Result frame_of(const Reduction& reduction) {
  const Profiles& profiles = reduction.profiles();
  Result result{profiles.facts(), profiles.heading()};
  result.simulated = profiles.simulated();
  result.facts.emplace_back("by", Value::list_of(reduction.options().by));
  result.facts.emplace_back("distinct_keys", reduction.distinct_rows());
  if (reduction.options().choice.narrows_samples())
    result.heading.emplace_back("Totals and shares are of the chosen samples.");
  if (reduction.options().inclusive) result.heading.emplace_back("Shares include what was called; 'self' does not.");
  return result;
}

void add_notes(const Reduction& reduction, Result& result) {
  result.notes = reduction.profiles().notes();
  result.invalid = reduction.profiles().invalid();
  if (reduction.distinct_rows() == 0) {
    result.notes.emplace_back(reduction.options().choice.narrows_samples() ? "no sample passes the filters"
                                                                           : "there are no samples");
  }
  const auto is_timer = [](const Profiles::Event& event) { return event.recorded->is_clock(); };
  const auto& all = reduction.profiles().events();
  if (reduction.key_index(Key::Kind::field) && std::any_of(all.begin(), all.end(), is_timer))
    result.notes.emplace_back("a timer's samples point at no access, so they have no fields and are left out");
}

}  // namespace pmukit
