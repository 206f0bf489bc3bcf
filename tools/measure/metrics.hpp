#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/groups.hpp"
#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/measure/engine/selection.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

struct GroupRequest {
  std::vector<std::string> names;       ///< Each as one -g option gives it: names or .toml files, separated by commas.
  std::vector<std::string> parameters;  ///< NAME=VALUE.
  std::string sweep_file;               ///< The JSON of a load-latency sweep, which supplies penalties.
};

/// The groups of one measurement.
class Metrics {
 public:
  /// Adds the events that the groups need to `selection`, each once.
  Metrics(Host& host, const GroupRequest& request, const Placement& placement, Selection& selection);

  /// The table "metrics", from readings of the selection's rows over `seconds`.
  [[nodiscard]] Table table(std::span<const Reading> readings, double seconds) const;
  /// Adds that table, its forms for the terminal, the parameters and the groups' notes.
  void add_to(Result& result, std::span<const Reading> readings, double seconds) const;
  /// Adds the table "interval_metrics", and its form for the terminal, for an interval that ends at `time`.
  void add_interval(Result& part, std::span<const Reading> readings, double seconds, double time) const;

 private:
  struct Input {
    std::size_t row = 0;
    std::string unit;
  };
  /// A group on one type of core.
  struct Instance {
    Group group;
    std::map<std::string, Input> inputs;
    std::string total_scope;  ///< For metrics of core events: "total", or the type of core where there are several.
  };
  class Sums;

  void add_group(Host& host, const std::string& name, std::span<const Core* const> cores, Selection& selection);
  void take_penalties(const std::string& sweep_file);
  void set_parameter(std::string_view assignment);
  void add_rows(const Instance& instance, const Metric& metric, const Sums& sums, double seconds, Table& table) const;

  std::vector<Instance> instances_;
  std::optional<double> tsc_hz_;
  std::vector<std::string> notes_;
};

}  // namespace pmukit
