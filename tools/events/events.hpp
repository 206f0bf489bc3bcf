#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The events of one CPU model, for the questions that need no measurement.
class ModelEvents {
 public:
  /// `model` is as --model takes it, and `core_type` is "p", "e", "lp" or empty.
  ModelEvents(std::string_view model, std::string_view core_type, const CatalogueOptions& options);
  /// With the counters that the machine reports.
  ModelEvents(Host& host, std::string_view core_type);

  [[nodiscard]] const CpuModel& model() const { return model_; }
  [[nodiscard]] const Core& core() const { return cores_.front(); }
  [[nodiscard]] const std::string& perfmon_folder() const { return perfmon_folder_; }
  /// "haswell-ep", or "alderlake (cpu_atom)".
  [[nodiscard]] std::string title() const;
  /// The events of one piece from split_events, with the type of core that they are for.
  [[nodiscard]] std::pair<std::vector<Event>, const Core*> inspect(const std::string& text) const;
  /// A result that names the model.
  [[nodiscard]] Result start_result() const;

 private:
  void put_first(std::string_view core_type, std::vector<CoreType>& types) const;

  CpuModel model_;
  std::string perfmon_folder_;  ///< As given.
  std::unique_ptr<BoxEncoder> boxes_;
  std::deque<Core> cores_;  ///< The chosen type first.
  bool simulated_ = false;
};

/// Each has the table "events". `texts` are as -e takes them.
[[nodiscard]] Result encode_events(const ModelEvents& events, const std::vector<std::string>& texts);
[[nodiscard]] Result show_events(const ModelEvents& events, const std::vector<std::string>& texts);
/// Also the table "relations".
[[nodiscard]] Result explain_events(const ModelEvents& events, const std::vector<std::string>& texts);
/// A pattern is part of a name, or a whole name with * and ?. None means all.
[[nodiscard]] Result list_events(const ModelEvents& events, const std::vector<std::string>& patterns);

/// The table "registers". An assignment is `0x189=0x4301cd`, `0x3f6=32`, `ha=0x40033e`, or a select's value alone.
[[nodiscard]] Result decode_registers(const ModelEvents& events, const std::vector<std::string>& assignments);

/// The table "codes": the core codes, all or those of `texts`, that do not mean the same on these models.
[[nodiscard]] Result diff_models(const std::deque<ModelEvents>& models, const std::vector<std::string>& texts);
/// The table "differences": where Intel's lists and libpfm4 disagree.
[[nodiscard]] Result diff_sources(const ModelEvents& events, const std::vector<std::string>& patterns);

/// The table "groups": those of this model.
[[nodiscard]] Result list_groups(const ModelEvents& events, const std::vector<std::string>& patterns);
/// The table "metrics": Intel's for this model. A pattern may also match one of their groups.
[[nodiscard]] Result list_metrics(const ModelEvents& events, const std::vector<std::string>& patterns);
/// The table "files". `from` is a folder or URL, and `folder` is where --perfmon will find them; each has a default.
[[nodiscard]] Result fetch_events(const CpuModel& model, const std::string& from, const std::string& folder);

}  // namespace pmukit
