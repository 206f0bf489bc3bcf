#include "pmukit/tools/measure/cluster/merge.hpp"

#include <set>
#include <unordered_map>

#include "pmukit/msr/reading.hpp"
#include "pmukit/msr/scope.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/experiment/joined_runs.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"
#include "pmukit/tools/results/spread.hpp"

namespace pmukit {
namespace {

/// A sum of readings. An absent box stays out, and any other reading with no value makes it null.
struct MergedSum {
  long double sum = 0;
  bool lacks_value = false;
  std::string status = "absent";

  void add(const Value& reading) {
    const std::string given = reading["status"].text();
    if (given == "absent" || lacks_value) return;
    const Value& value = reading["value"];
    const auto* whole = std::get_if<std::uint64_t>(&value.get());
    sum += whole != nullptr ? static_cast<long double>(*whole) : value.number().value_or(0);
    lacks_value = !value.number();
    if (lacks_value || status != "estimated") status = given;
  }

  [[nodiscard]] Value value() const { return lacks_value || status == "absent" ? Value() : Value(sum); }
};

/// What was measured: the workload or the command, as typed. The ranks of one job are one subject, whatever each ran.
std::string subject_of(const Value& json) {
  if (!json["rank"].is_null()) return "";
  const auto typed = items_of(json["command_line"]);
  for (std::size_t i = 0; i < typed.size(); ++i) {
    const std::string word = typed[i].text();
    if (word == "--") return Value(Value::List(typed.begin() + i + 1, typed.end())).text();
    if (word == "--workload" && i + 1 < typed.size()) return lower(typed[i + 1].text());
    if (word.starts_with("--workload=")) return lower(word.substr(word.find('=') + 1));
  }
  return json["workload"].is_null()
             ? ""
             : fmt::format("{}:{}", json["workload"]["name"].text(), json["workload"]["bytes"].text());
}

/// Where a file comes from.
struct Origin {
  std::string path, model, host, job;
  Value rank;
  std::string subject;

  [[nodiscard]] std::string name() const {
    return rank.is_null() ? path : fmt::format("{} rank {}", host, rank.text());
  }
};

/// The JSON of stat or sweep from many hosts and ranks.
class JoinedCounts {
 public:
  void add(const Value& json, const std::string& path) {
    const Value& machine = json["machine"];
    const bool simulated = machine["simulated"].text() == "true";
    const Origin origin{path,
                        model_label(machine["model"], simulated),
                        machine["host"].text(),
                        json["rank"]["job"].text(),
                        json["rank"]["rank"],
                        subject_of(json)};
    const auto [first, is_new] = contents_.try_emplace(std::hash<std::string>()(to_json(json)), path);
    if (!is_new)
      return result_.notes.push_back(fmt::format("{} is the same as {}, and is taken once", path, first->second));
    result_.simulated = simulated && (result_.simulated || models_.empty());
    models_.insert(origin.model);
    hosts_.insert(origin.host);
    subjects_.insert(origin.subject);
    note_rank(json, origin);
    expect_same_encodings(json, origin);
    for (const Value& reading : items_of(json["readings"])) add_reading(reading, origin);
    for (const Value& metric : items_of(json["metrics"])) add_metric(metric, origin);
    for (const Value& region : items_of(json["region_totals"])) add_region(region, origin);
    for (const Value& point : items_of(json["points"])) add_point(json, point, origin);
  }

  Result finish(bool of_sweeps) && {
    result_.facts = {{"merged", contents_.size()}, {"models", Value::list_of(models_)}};
    result_.heading = {
        fmt::format("{} results from {} host{}", contents_.size(), hosts_.size(), hosts_.size() == 1 ? "" : "s")};
    add_notes();
    for (const auto& [key, sum] : by_host_)
      spreads_[{key[0], {}, key[2], {}, key[3], "hosts", key[4]}].add(sum.value(), key[1].text());
    for (const auto& [key, sum] : by_file_)
      spreads_[{key[0], {}, key[3], {}, key[4], "ranks", key[5]}].add(sum.value(), key[2].text());
    for (Table* table : {&readings_, &metrics_, &points_}) table->in_terminal = false;
    metrics_.in_csv = !metrics_.rows.empty();
    if (of_sweeps) {
      result_.tables = {std::move(points_)};
    } else {
      result_.tables = {std::move(readings_), sums_table("hosts", {"model", "host", "event", "unit"}, by_host_),
                        sums_table("totals", {"model", "event", "scope", "unit"}, by_model_), std::move(metrics_),
                        sums_table("regions", {"model", "region", "event", "unit"}, by_region_)};
      result_.tables[1].in_terminal = false;
    }
    result_.tables.push_back(spread_table());
    return std::move(result_);
  }

 private:
  struct Job {
    double size = 0;
    std::set<std::string> ranks;
  };

  void note_rank(const Value& json, const Origin& origin) {
    if (const std::string status = json["exit_status"].text(); !status.empty() && status != "0")
      result_.notes.push_back(fmt::format("the command of {} ended with status {}", origin.path, status));
    if (origin.rank.is_null()) return;
    Job& job = jobs_[origin.job];
    job.size = std::max(job.size, json["rank"]["size"].number().value_or(0));
    job.ranks.insert(origin.rank.text());
  }

  void expect_same_encodings(const Value& json, const Origin& origin) {
    std::map<std::string, std::string> bits;
    for (const Value& event : items_of(json["events"])) {
      for (const char* part : {"unit", "config", "extra", "user", "kernel"})
        bits[event["name"].text()] += event[part].text() + ' ';
    }
    for (const auto& [name, own] : bits) {
      auto& first = encodings_[{origin.model, name}];
      if (first.first.empty()) first = {own, origin.path};
      if (first.first != own)
        bad_input("{} is encoded differently in {} and in {}, so it cannot be merged", name, first.second, origin.path);
    }
  }

  /// Ranks of one job run at the same time, so two that count one CPU or box count the same things.
  bool counted_by_another_rank(const Value& reading, const Origin& origin) {
    if (origin.rank.is_null() || reading["scope"].text() == "process" || reading["scope"].text() == "none")
      return false;
    Value& first = counters_[{origin.job, origin.model, origin.host, reading["event"], reading["scope"]}];
    if (first.is_null()) first = origin.rank;
    return first.text() != origin.rank.text();
  }

  void add_reading(const Value& reading, const Origin& origin) {
    if (counted_by_another_rank(reading, origin)) {
      ++overlaps_;
      return;
    }
    const Value &event = reading["event"], &unit = reading["unit"];
    readings_.rows.push_back({origin.model, origin.host, origin.rank, event, reading["scope"], reading["value"],
                              reading["status"], unit, origin.subject});
    by_model_[{origin.model, event, "total", unit, origin.subject}].add(reading);
    by_host_[{origin.model, origin.host, event, unit, origin.subject}].add(reading);
    // A socket's count is not that of the rank which happened to take it.
    if (!reading["scope"].text().starts_with("socket"))
      by_file_[{origin.model, origin.path, origin.name(), event, unit, origin.subject}].add(reading);
    result_.invalid = result_.invalid || is_failure(reading["status"]);
  }

  void add_metric(const Value& metric, const Origin& origin) {
    const std::string scope = metric["scope"].text();
    metrics_.rows.push_back({origin.model, origin.host, origin.rank, metric["name"], scope, metric["value"],
                             metric["unit"], origin.subject});
    if (!names_a_total(scope)) return;
    const std::string name =
        scope == "total" ? metric["name"].text() : fmt::format("{}/{}/", scope, metric["name"].text());
    spreads_[{origin.model, {}, name, {}, metric["unit"], "ranks", origin.subject}].add(metric["value"], origin.name());
  }

  void add_region(const Value& row, const Origin& origin) {
    by_region_[{origin.model, row["region"], row["event"], row["unit"], origin.subject}].add(row);
    spreads_[{origin.model, row["region"], row["event"], {}, row["unit"], "ranks", origin.subject}].add(row["value"],
                                                                                                        origin.name());
  }

  void add_point(const Value& json, const Value& point, const Origin& origin) {
    // Shares are relative to the first event of the sweep, so only those with the same one compare.
    const auto events = items_of(json["events"]);
    const Value name = json["field"].text() == "ldlat" || events.empty() ? "load-latency" : events[0]["name"];
    std::vector<Value>& row =
        points_.rows.emplace_back(std::vector<Value>{origin.model, origin.host, origin.rank, name});
    for (std::size_t i = row.size(); i + 1 < points_.columns.size(); ++i) row.push_back(point[points_.columns[i].name]);
    row.emplace_back(origin.subject);
    spreads_[{origin.model, {}, name, point["threshold"], "share", "ranks", origin.subject}].add(point["share"],
                                                                                                 origin.name());
    result_.invalid = result_.invalid || is_failure(point["status"]);
  }

  void add_notes() {
    std::vector<std::string>& notes = result_.notes;
    if (overlaps_ > 0)
      notes.push_back(
          fmt::format("{} readings are of CPUs or boxes that another rank counted too, and are left out", overlaps_));
    if (models_.size() > 1)
      notes.push_back(fmt::format("these results are from {} CPU models, which are kept apart", models_.size()));
    if (subjects_.size() > 1)
      notes.push_back(
          fmt::format("these results are of {} different subjects, which are kept apart", subjects_.size()));
    if (jobs_.size() > 1) notes.push_back(fmt::format("these results are from {} different jobs", jobs_.size()));
    for (const auto& [name, job] : jobs_) {
      if (static_cast<double>(job.ranks.size()) < job.size)
        notes.push_back(fmt::format("only {} of the {} ranks of job '{}' are here", job.ranks.size(), job.size, name));
    }
  }

  [[nodiscard]] Column subject_column() const { return {"subject", subjects_.size() > 1 ? Show::plain : Show::hidden}; }

  /// The groups are told by `names`, of which the unit is the last, and then by their subject.
  [[nodiscard]] Table sums_table(const char* key, std::initializer_list<const char*> names,
                                 const Grouped<MergedSum>& sums) const {
    Table table{.key = key, .in_csv = key == std::string_view("totals")};
    for (const char* name : names) table.columns.push_back({name, Show::sparse});
    table.columns.insert(table.columns.end() - 1, {{"value", Show::count}, {"status", Show::sparse}});
    table.columns.push_back(subject_column());
    for (const auto& [group, sum] : sums) {
      std::vector<Value>& row = table.rows.emplace_back(group);
      row.insert(row.end() - 2, {sum.value(), sum.status});
    }
    return table;
  }

  [[nodiscard]] Table spread_table() const {
    Table table{.key = "spread", .title = "Spread", .in_csv = false};
    for (const char* name : {"model", "region", "event", "threshold", "unit", "across"})
      table.columns.push_back({name, Show::sparse});
    if (models_.size() == 1) table.columns[0].show = Show::hidden;
    Spread::add_columns(table);
    table.columns.insert(table.columns.end(), {{"min_at"}, {"max_at"}, subject_column()});
    for (const auto& [key, spread] : spreads_) {
      std::vector<Value>& row = table.rows.emplace_back(key.begin(), key.end() - 1);
      spread.add_cells(row);
      row.insert(row.end(), {spread.where_least(), spread.where_most(), key.back()});
    }
    return table;
  }

  Result result_;
  Table readings_{"readings",
                  {{"model"}, {"host"}, {"rank"}, {"event"}, {"scope"}, {"value"}, {"status"}, {"unit"}, {"subject"}}};
  Table metrics_{"metrics", {{"model"}, {"host"}, {"rank"}, {"name"}, {"scope"}, {"value"}, {"unit"}, {"subject"}}};
  Table points_{"points",
                {{"model"},
                 {"host"},
                 {"rank"},
                 {"event"},
                 {"threshold"},
                 {"count"},
                 {"share"},
                 {"low"},
                 {"high"},
                 {"status"},
                 {"subject"}}};
  Grouped<MergedSum> by_model_, by_host_, by_file_, by_region_;
  Grouped<Spread> spreads_;
  Grouped<Value> counters_;
  Grouped<std::pair<std::string, std::string>> encodings_;
  std::unordered_map<std::size_t, std::string> contents_;
  std::set<std::string> models_, hosts_, subjects_;
  std::map<std::string, Job> jobs_;
  std::size_t overlaps_ = 0;
};

/// "stat" or "sweep".
std::string command_behind(const Value& json, const std::string& path) {
  if (!json["merged"].is_null()) bad_input("{} is itself merged; give the files that it was made from", path);
  if (json["schema"].number() == 1.0 && !json["machine"]["model"].is_null()) {
    if (!json["readings"].is_null()) return "stat";
    if (!json["points"].is_null()) return "sweep";
  }
  bad_input("{} is not the JSON of 'pmukit stat' or 'pmukit sweep'", path);
}

}  // namespace

Result merge(const std::vector<std::string>& paths) {
  if (paths.empty()) bad_input("name the results to merge, as in 'pmukit merge out.*.json'");
  JoinedCounts counts;
  JoinedRuns runs;
  std::string kind;
  for (const std::string& path : paths) {
    const std::string text = read_file(path, max_results_bytes);
    std::string own = "run";
    if (is_run_table(text)) {
      runs.add(text, path);
    } else if (text.substr(0, text.find(',')).find('{') == std::string::npos) {
      bad_input(
          "{} is neither JSON nor a table of 'pmukit run', which starts with 'run,cell,repeat,subject,'.\nFor stat and "
          "sweep use -o 'out.%h.%r.json': only JSON names the machine.",
          path);
    } else {
      const Value json = parse_json(text, path);
      own = command_behind(json, path);
      counts.add(json, path);
    }
    if (!kind.empty() && own != kind)
      bad_input("{} is from '{}' and {} from '{}'; merge each kind apart", paths[0], kind, path, own);
    kind = own;
  }
  return kind == "run" ? std::move(runs).finish() : std::move(counts).finish(kind == "sweep");
}

}  // namespace pmukit
