#pragma once

#include <functional>
#include <string>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/tools/metrics/metric_request.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

struct StoredStatRequest {
  std::string path;   ///< Our JSON, or the CSV of `perf stat -x,`.
  std::string model;  ///< As --model takes it; by default the file's.
  GroupRequest groups;
  CatalogueOptions catalogue;
  std::function<void(const Result&)> on_interval;  ///< Gets the table "interval_metrics" for each stored interval.
};

/// The table "metrics", from stored counts. It needs no machine.
[[nodiscard]] Result stored_stat(const StoredStatRequest& request);

}  // namespace pmukit
