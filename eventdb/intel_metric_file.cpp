// Intel's metric files, read as they are published.
#include "pmukit/eventdb/intel_metric_file.hpp"

#include <simdjson.h>

#include <algorithm>
#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"

namespace pmukit {
namespace {

using JsonElement = simdjson::simdjson_result<simdjson::dom::element>;

/// The member `key` of a file's top level, which lives as long as the parser.
template <typename Type>
Type top_member(simdjson::dom::parser& parser, const std::string& text, const char* key, const std::string& origin) {
  const std::string_view json = without_byte_order_mark(text);
  Type member;
  if (const auto error = parser.parse(json.data(), json.size())[key].get(member); error != simdjson::SUCCESS) {
    bad_input("{} is not one of Intel's metric files, which are JSON with '{}' ({}). Get it with `pmukit events fetch`",
              origin, key, simdjson::error_message(error));
  }
  return member;
}

std::string text_of(const JsonElement& element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? std::string(trim(text)) : "";
}

IntelMetric::Aliases aliases_of(const JsonElement& list, const char* meaning) {
  IntelMetric::Aliases aliases;
  simdjson::dom::array entries;
  if (list.get(entries) != simdjson::SUCCESS) return aliases;
  for (const auto entry : entries) aliases.emplace(lower(text_of(entry["Alias"])), text_of(entry[meaning]));
  return aliases;
}

std::vector<std::string> items_of(const JsonElement& element, char separator) {
  const std::string list = text_of(element);
  std::vector<std::string> items;
  for (const std::string_view item : split(list, separator)) {
    if (!item.empty() && item != "#NA") items.emplace_back(item);
  }
  return items;
}

/// Intel's levels of boxes, such as CHA, count as the socket: that is where their sums are shown.
Scope::Level finest_level(const std::vector<std::string>& levels) {
  const auto has = [&](std::string_view level) { return std::count(levels.begin(), levels.end(), level) > 0; };
  if (levels.empty() || has("THREAD")) return Scope::Level::cpu;
  if (has("CORE")) return Scope::Level::core;
  return levels.size() == 1 && has("SYSTEM") ? Scope::Level::total : Scope::Level::socket;
}

std::string unit_of(simdjson::dom::element entry) {
  static const std::map<std::string, std::string, std::less<>> spellings{
      {"percent", "%"}, {"MB/sec", "MB/s"}, {"GB/sec", "GB/s"}, {"NanoSeconds", "ns"}, {"Seconds", "s"}};
  const std::string unit = text_of(entry["UnitOfMeasure"]);
  const auto ours = spellings.find(unit.empty() ? text_of(entry["CountDomain"]) : unit);
  return ours != spellings.end() ? ours->second : unit;
}

IntelMetric read_intel_metric(simdjson::dom::element entry, const std::string& origin) {
  IntelMetric metric{.name = text_of(entry["MetricName"]),
                     .legacy_name = text_of(entry["LegacyName"]),
                     .description = text_of(entry["BriefDescription"]),
                     .unit = unit_of(entry),
                     .is_top_down = text_of(entry["Category"]) == "TMA",
                     .groups = items_of(entry["MetricGroup"], ';'),
                     .finest = finest_level(items_of(entry["ResolutionLevels"], ',')),
                     .formula = text_of(entry["Formula"]),
                     .events = aliases_of(entry["Events"], "Name"),
                     .constants = aliases_of(entry["Constants"], "Name"),
                     .threshold = text_of(entry["Threshold"]["Formula"]),
                     .threshold_metrics = aliases_of(entry["Threshold"]["ThresholdMetrics"], "Value")};
  if (metric.name.empty() || metric.formula.empty()) bad_input("{}: a metric has no MetricName or no Formula", origin);

  // Level 1 is also that of every metric outside the tree.
  static const std::set<std::string> roots{"Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring"};
  const std::string parent = text_of(entry["ParentCategory"]);
  if (parent.empty() && !roots.contains(metric.name)) return metric;
  std::int64_t level = 1;
  if (!parent.empty() && (entry["Level"].get(level) != simdjson::SUCCESS || level < 2 || level > max_tree_level))
    bad_input("{}: {} has a parent, so its Level must be from 2 to {}", origin, metric.name, max_tree_level);
  metric.node = {.level = static_cast<int>(level),
                 .parent = parent,
                 .overlaps = text_of(entry["Threshold"]["ThresholdIssues"]).find("~overlap") != std::string::npos,
                 .locate_with = items_of(entry["LocateWith"], ';')};
  return metric;
}

}  // namespace

std::string IntelMetric::perf_name() const { return (is_top_down ? "tma_" : "") + lower(name); }

std::vector<IntelMetric> parse_intel_metrics(const std::string& text, const std::string& origin) {
  simdjson::dom::parser parser;
  std::vector<IntelMetric> metrics;
  for (const auto entry : top_member<simdjson::dom::array>(parser, text, "Metrics", origin))
    metrics.push_back(read_intel_metric(entry, origin));
  return metrics;
}

std::map<std::string, double> parse_retire_latencies(const std::string& text, const std::string& origin) {
  simdjson::dom::parser parser;
  std::map<std::string, double> means;
  for (const auto entry : top_member<simdjson::dom::object>(parser, text, "Data", origin)) {
    if (entry.value["MEAN"].get(means[std::string(entry.key)]) != simdjson::SUCCESS)
      bad_input("{}: {} has no MEAN", origin, entry.key);
  }
  return means;
}

std::optional<IntelMetricFile> load_intel_metrics(const std::string& given_folder, const CpuModel& model,
                                                  CoreType type) {
  const std::optional<std::vector<EventList>> lists = lists_of_core(given_folder, model, type);
  const auto not_fetched = [&] {
    bad_input("Intel's metrics for {0} are not in {1}; get them with `pmukit events fetch --model {0}`",
              model_name(model), perfmon_folder(given_folder));
  };
  if (!lists) not_fetched();
  const AsInvokingUser user;
  IntelMetricFile file;
  for (const EventList& list : lists.value_or(std::vector<EventList>())) {
    if (list.kind != ListKind::metrics && list.kind != ListKind::retire_latencies) continue;
    const std::optional<std::string> text = try_read_file(list.path);
    if (list.kind == ListKind::retire_latencies) {
      if (text) file.retire_latencies = parse_retire_latencies(*text, list.path);
    } else if (text) {
      file.path = list.path;
      file.metrics = parse_intel_metrics(*text, list.path);
    } else {
      not_fetched();
    }
  }
  return file.path.empty() ? std::nullopt : std::optional(std::move(file));
}

}  // namespace pmukit
