#include "pmukit/tools/measure/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/count.hpp"

namespace pmukit {
namespace {

constexpr std::string_view whole_scope = "total";

/// The rate of the time-stamp counter, as CPUID or the brand string states it.
std::optional<double> nominal_hertz(const Cpuid& cpuid, const std::string& brand) {
  const std::uint32_t highest = cpuid(0, 0).eax;
  if (const auto crystal = cpuid(0x15, 0);
      highest >= 0x15 && crystal.eax != 0 && crystal.ebx != 0 && crystal.ecx != 0) {
    return static_cast<double>(crystal.ecx) * crystal.ebx / crystal.eax;
  }
  if (const auto at = brand.rfind('@'), end = brand.rfind("GHz");
      at != std::string::npos && end != std::string::npos && at < end) {
    const auto parts = split(std::string_view(brand).substr(at + 1, end - at - 1), '.');
    if (const auto hundredths = parts.size() == 2 && parts[1].size() == 2
                                    ? to_number(fmt::format("{}{}", parts[0], parts[1]), 10)
                                    : std::nullopt) {
      return static_cast<double>(*hundredths) * 1e7;
    }
  }
  const std::uint32_t megahertz = highest >= 0x16 ? cpuid(0x16, 0).eax & 0xffff : 0;
  return megahertz != 0 ? std::optional(megahertz * 1e6) : std::nullopt;
}

/// The row of an event, which is added unless one counts the same already.
std::size_t row_for(Event event, const Core* core, bool mixed, Selection& selection) {
  for (std::size_t row = 0; row < selection.rows.size(); ++row) {
    const Event& other = selection.rows[row].event;
    if (selection.rows[row].core == core && same_bits(event, other) && event.box == other.box &&
        event.user == other.user && event.kernel == other.kernel) {
      return row;
    }
  }
  if (core != nullptr && mixed) event.name = fmt::format("{}/{}/", core->pmu.perf_name, event.name);
  event.group = 0;
  selection.add(event, core);
  return selection.rows.size() - 1;
}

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

/// For the terminal: a group's metrics down and the sockets or CPUs across; with many scopes, the other way round.
class Pivot {
 public:
  void add(const std::string& line, const std::string& column, const Value& value) {
    if (cells_.try_emplace(line).second) lines_.push_back(line);
    add_once(columns_, column);
    cells_[line][column] = value;
  }

  [[nodiscard]] Table table(const std::string& title, const std::string& corner) const {
    Table table{.columns = {{corner}}, .title = title, .in_csv = false};
    for (const std::string& column : columns_) table.columns.push_back({column, Show::count});
    for (const std::string& line : lines_) {
      auto& row = table.rows.emplace_back(std::vector<Value>{line});
      const auto& cells = cells_.at(line);
      for (const std::string& column : columns_) row.push_back(cells.contains(column) ? cells.at(column) : Value(""));
    }
    return table;
  }

 private:
  std::vector<std::string> lines_, columns_;
  std::map<std::string, std::map<std::string, Value>> cells_;
};

enum MetricColumn { name_column, scope_column, value_column, unit_column, status_column, group_column };

/// A total's name, type of core, value, unit and status; nothing for the row of a CPU, socket or box.
std::vector<Value> total_cells(const std::vector<Value>& row) {
  const std::string scope = row[scope_column].text();
  if (scope != whole_scope && !scope.starts_with("cpu_")) return {};
  return {row[name_column], scope == whole_scope ? "" : scope, row[value_column], row[unit_column], row[status_column]};
}

/// Each group's totals as a table, after tables of its CPUs, sockets or boxes.
std::vector<Table> terminal_metrics(const Table& all, const std::string& group) {
  constexpr std::size_t metrics_across = 6;
  std::map<std::string, std::vector<const std::vector<Value>*>> parts;
  std::vector<std::string> names;
  Table totals{.columns = {{"metric"},
                           {"scope", Show::sparse},
                           {"value", Show::count},
                           {"unit", Show::sparse},
                           {"status", Show::sparse}},
               .title = group,
               .in_csv = false};
  for (const auto& row : all.rows) {
    if (row[group_column].text() != group) continue;
    if (auto total = total_cells(row); !total.empty()) {
      totals.rows.push_back(std::move(total));
    } else {
      if (!parts.contains(row[name_column].text())) names.push_back(row[name_column].text());
      parts[row[name_column].text()].push_back(&row);
    }
  }
  std::vector<Pivot> pivots;
  std::string open_scope;
  std::size_t across = 0;
  for (const std::string& name : names) {
    const auto& rows = parts[name];
    if (rows.size() < 2) continue;
    if (const std::string first = (*rows.front())[scope_column].text();
        first != open_scope || ++across == metrics_across) {
      pivots.emplace_back();
      open_scope = first;
      across = 0;
    }
    for (const auto* row : rows) pivots.back().add((*row)[scope_column].text(), name, (*row)[value_column]);
  }
  std::vector<Table> tables;
  tables.reserve(pivots.size() + 1);
  for (const Pivot& pivot : pivots) tables.push_back(pivot.table(group, "scope"));
  tables.push_back(std::move(totals));
  return tables;
}

}  // namespace

/// Each row's readings, and their sums by socket and in total.
class Metrics::Sums {
 public:
  struct Sum {
    long double value = 0;
    int count = 0;  ///< Of the readings that are not absent.
    Status status = Status::ok;
  };

  explicit Sums(std::span<const Reading> readings) {
    for (const Reading& reading : readings) {
      const auto whole_socket = reading.scope.whole_socket();
      const std::string socket = whole_socket ? to_string(*whole_socket) : "";
      own_scopes_[reading.event].emplace_back(to_string(reading.scope), socket);
      for (const std::string& scope : std::set{to_string(reading.scope), socket, std::string(whole_scope)}) {
        Sum& sum = sums_[{reading.event, scope}];
        if (reading.status == Status::absent) continue;
        sum.value += reading.value;
        sum.status = worse(sum.status, reading.status);
        ++sum.count;
      }
    }
  }

  [[nodiscard]] Sum at(std::size_t row, const std::string& scope) const {
    const auto found = sums_.find({row, scope});
    return found == sums_.end() || found->second.count == 0 ? Sum{.status = Status::absent} : found->second;
  }

  /// The scopes below the total for which a metric of a row's unit is given.
  [[nodiscard]] std::vector<std::string> scopes(std::size_t row, bool per_box) const {
    std::vector<std::string> scopes;
    std::vector<std::string> sockets;
    const auto own = own_scopes_.find(row);
    if (own == own_scopes_.end()) return scopes;
    for (const auto& [scope, socket] : own->second) {
      if (socket.empty() ? scope != "process" : per_box && scope != socket) scopes.push_back(scope);
      if (!socket.empty()) add_once(sockets, socket);
    }
    scopes.insert(scopes.end(), sockets.begin(), sockets.end());
    return scopes;
  }

 private:
  std::map<std::pair<std::size_t, std::string>, Sum> sums_;
  std::map<std::size_t, std::vector<std::pair<std::string, std::string>>> own_scopes_;  ///< Each with its socket.
};

Metrics::Metrics(Host& host, const GroupRequest& request, const Placement& placement, Selection& selection) {
  if (request.names.empty()) {
    if (!request.parameters.empty() || !request.sweep_file.empty())
      bad_input("--set and --penalties are for groups; add -g");
    return;
  }
  std::set<std::string> seen;
  for (const std::string& list : request.names) {
    for (const std::string_view name : split(list, ',')) {
      if (seen.insert(upper(name)).second) add_group(host, std::string(name), cores_of(host, placement), selection);
    }
  }
  if (!request.sweep_file.empty()) take_penalties(request.sweep_file);
  for (const std::string& list : request.parameters) {
    for (const std::string_view assignment : split(list, ',')) set_parameter(assignment);
  }
  std::ignore = host.machine().with_cpuid(host.machine().runnable_cpus().front(), [&](const Cpuid& cpuid) {
    tsc_hz_ = nominal_hertz(cpuid, host.model().brand);
  });
}

void Metrics::add_group(Host& host, const std::string& name, std::span<const Core* const> cores, Selection& selection) {
  const bool mixed = cores.size() > 1;
  bool found = false;
  std::vector<std::string> lacking;
  for (const Core* core : cores) {
    std::optional<Group> group = load_group(name, host.model(), core->type);
    if (!group) {
      lacking.push_back(core->pmu.perf_name);
      continue;
    }
    Instance instance{std::move(*group), {}, mixed ? core->pmu.perf_name : std::string(whole_scope)};
    for (const auto& [variable, text] : instance.group.events) {
      std::vector<Event> events;
      try {
        events = core->catalogue.resolve(text);
      } catch (const Error& error) {
        throw Error(error.fault(), fmt::format("group {}: {}", name, error.what()));
      }
      if (events.size() != 1)
        bad_input("group {}: '{}' stands for {} events here, not for one", name, text, events.size());
      const Event& event = events.front();
      if (mixed && event.raw && event.core_pmu.empty()) {
        bad_input(
            "group {}: the raw code '{}' means different things on this machine's types of core; choose CPUs of one "
            "type with -C",
            name, text);
      }
      instance.inputs[variable] = {row_for(event, event.unit == core_unit ? core : nullptr, mixed, selection),
                                   event.unit};
    }
    // What does not depend on the type of core is given once.
    std::erase_if(instance.group.metrics, [&](const Metric& metric) {
      return found && std::none_of(metric.events.begin(), metric.events.end(), [&](const std::string& variable) {
               return instance.inputs.at(variable).unit == core_unit;
             });
    });
    for (const std::string& note : instance.group.notes)
      add_once(notes_, fmt::format("{}: {}", instance.group.name, note));
    instances_.push_back(std::move(instance));
    found = true;
  }
  if (!found)
    bad_input("the group {} is not for {}; `pmukit events list --groups` shows those that are", name,
              model_name(host.model()));
  if (!lacking.empty()) notes_.push_back(fmt::format("the group {} is not for {}", name, join(lacking, ", ")));
}

void Metrics::take_penalties(const std::string& sweep_file) {
  const Value sweep = parse_json(read_file(sweep_file), sweep_file);
  const auto* bins = std::get_if<Value::List>(&sweep["bins"].get());
  if (bins == nullptr || bins->empty()) {
    bad_input("{} has no latency bins; make it with `pmukit sweep --format json -o {}`", sweep_file, sweep_file);
  }
  bool wanted = false;
  for (Instance& instance : instances_) {
    for (auto& [name, parameter] : instance.group.parameters) {
      if (!parameter.latencies) continue;
      wanted = true;
      const auto mean = mean_latency(*bins, *parameter.latencies);
      parameter.value = mean.value_or(parameter.value);
      if (!mean)
        notes_.push_back(fmt::format("{} has next to no loads of {} to {} cycles, so {} keeps its default", sweep_file,
                                     parameter.latencies->first, parameter.latencies->second, name));
    }
  }
  if (!wanted) bad_input("--penalties: none of these groups has a parameter that a sweep supplies");
  if (sweep["simulated"].text() == "true")
    notes_.push_back(fmt::format("the penalties of {} are simulated", sweep_file));
}

void Metrics::set_parameter(std::string_view assignment) {
  const auto sides = split(assignment, '=');
  if (sides.size() != 2) bad_input("--set takes NAME=VALUE, not '{}'", assignment);
  std::set<std::string> known;
  for (Instance& instance : instances_) {
    for (auto& [name, parameter] : instance.group.parameters) {
      known.insert(name);
      if (name == lower(sides[0])) parameter.value = parse_real(sides[1], name, -1e15, 1e15);
    }
  }
  if (!known.contains(lower(sides[0]))) {
    bad_input("--set: these groups have no parameter '{}'; they have {}", sides[0],
              known.empty() ? "none" : join(std::vector(known.begin(), known.end()), ", "));
  }
}

void Metrics::add_rows(const Instance& instance, const Metric& metric, const Sums& sums, double seconds,
                       Table& table) const {
  std::set<std::string> units;
  for (const std::string& variable : metric.events) units.insert(instance.inputs.at(variable).unit);
  const bool on_cpus = units.contains(std::string(core_unit)) || units.contains(std::string(software_unit));
  const auto cpu_units = units.count(std::string(core_unit)) + units.count(std::string(software_unit));
  const bool on_boxes = units.size() > cpu_units;
  const std::string total = units.contains(std::string(core_unit)) ? instance.total_scope : std::string(whole_scope);
  // A socket's count cannot be set against that of one type of its cores.
  const bool incomparable = total != whole_scope && units.size() > 1;

  const Input* first = metric.events.empty() ? nullptr : &instance.inputs.at(*metric.events.begin());
  std::vector<std::string> scopes;
  if (first != nullptr && on_cpus != on_boxes && !incomparable)
    scopes = sums.scopes(first->row, instance.group.per_box && units.size() == 1);
  scopes.emplace_back(whole_scope);
  for (const std::string& scope : scopes) {
    Status status = Status::ok;
    for (const std::string& variable : metric.events)
      status = worse(status, sums.at(instance.inputs.at(variable).row, scope).status);
    bool lacks_input = incomparable;
    const auto input = [&](const std::string& variable) {
      std::optional<double> value;
      if (variable == time_variable) value = seconds;
      if (variable == tsc_variable) value = tsc_hz_;
      if (variable == count_variable && first != nullptr) value = sums.at(first->row, scope).count;
      if (metric.events.contains(variable))
        value = static_cast<double>(sums.at(instance.inputs.at(variable).row, scope).value);
      lacks_input = lacks_input || !value;
      return value;
    };
    const auto value = has_value(status) && !incomparable ? instance.group.evaluate(metric, input) : std::nullopt;
    const std::string_view why = value || !has_value(status) ? to_string(status)
                                 : lacks_input               ? "unavailable"
                                                             : "undefined";
    table.rows.push_back({metric.name, scope == whole_scope ? total : scope, std::optional<long double>(value),
                          metric.unit, why, instance.group.name});
  }
}

Table Metrics::table(std::span<const Reading> readings, double seconds) const {
  Table table{"metrics", {{"name"}, {"scope"}, {"value"}, {"unit"}, {"status"}, {"group"}}};
  table.in_terminal = false;
  table.in_csv = !instances_.empty();
  if (instances_.empty()) return table;
  const Sums sums(readings);
  for (const Instance& instance : instances_) {
    for (const Metric& metric : instance.group.metrics) add_rows(instance, metric, sums, seconds, table);
  }
  return table;
}

void Metrics::add_interval(Result& part, std::span<const Reading> readings, double seconds, double time) const {
  if (instances_.empty()) return;
  Table all = table(readings, seconds);
  Table brief{.columns = {{"time"},
                          {"metric"},
                          {"scope", Show::sparse},
                          {"value", Show::count},
                          {"unit", Show::sparse},
                          {"status", Show::sparse}},
              .in_csv = false};
  for (auto& row : all.rows) {
    if (auto total = total_cells(row); !total.empty()) {
      total.insert(total.begin(), fmt::format("{:.3f}", time));
      brief.rows.push_back(std::move(total));
    }
    row.insert(row.begin(), time);
  }
  all.key = "interval_metrics";
  all.columns.insert(all.columns.begin(), {"time"});
  part.tables.push_back(std::move(all));
  part.tables.push_back(std::move(brief));
}

void Metrics::add_to(Result& result, std::span<const Reading> readings, double seconds) const {
  const Table all = table(readings, seconds);
  std::set<std::string> shown;
  Value::Map parameters;
  for (const Instance& instance : instances_) {
    if (!shown.insert(instance.group.name).second) continue;
    for (Table& part : terminal_metrics(all, instance.group.name)) result.tables.push_back(std::move(part));
    Value::Map own;
    for (const auto& [name, parameter] : instance.group.parameters) own.emplace_back(name, parameter.value);
    if (own.empty()) continue;
    result.tables.back().title += ", with " + Value(own).text();
    parameters.emplace_back(instance.group.name, own);
  }
  result.tables.push_back(all);
  if (!parameters.empty()) result.facts.emplace_back("parameters", parameters);
  result.notes.insert(result.notes.end(), notes_.begin(), notes_.end());
}

}  // namespace pmukit
