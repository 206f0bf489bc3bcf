// Our own JSON, read back.
#include "pmukit/tools/metrics/stored_counts.hpp"

#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_stored_bytes = std::size_t{1} << 30;

/// The reverse of to_string(Scope).
std::optional<Scope> parse_scope(std::string_view text) {
  if (text == "process") return Scope::process();
  if (text == "total") return Scope::total();
  if (const auto cpu = number_after("cpu", text)) return Scope::cpu(*cpu);
  const std::size_t slash = text.find('/');
  const auto socket = number_after("socket", text.substr(0, slash));
  if (!socket) return text.starts_with("thread") ? std::optional(Scope::process()) : std::nullopt;
  if (slash == std::string_view::npos) return Scope::socket(*socket);
  const auto core = number_after("core", text.substr(slash + 1));
  return core ? Scope::core(*socket, *core) : Scope::box(*socket, std::string(text.substr(slash + 1)));
}

std::optional<Status> parse_status(std::string_view text) {
  for (int status = 0; status <= static_cast<int>(Status::cpu_offline); ++status) {
    if (to_string(Status(status)) == text) return Status(status);
  }
  return std::nullopt;
}

/// An entry of the table "events" as a raw code. Only a core's extra register can be told without the box's layout.
std::string code_of(const Value& entry) {
  const auto* extras = std::get_if<Value::Map>(&entry["extra"].get());
  const bool on_core = entry["unit"].text() == "core";
  const bool has_extra = extras != nullptr && !extras->empty();
  if (has_extra && !on_core) return "";
  const std::string_view modes = entry["user"].text() == entry["kernel"].text() || !on_core ? ""
                                 : entry["user"].text() == "true"                           ? "u"
                                                                                            : "k";
  return fmt::format("{}/config={}{}/{}", on_core ? "cpu" : entry["unit"].text(), entry["config"].text(),
                     has_extra ? ",config1=" + extras->front().second.text() : "", modes);
}

class StatJsonReader {
 public:
  StatJsonReader(const Value& file, const std::string& origin) : origin_(origin) {
    for (const Value& row : items_of(file["readings"])) add_reading(row, counts_.whole);
    if (counts_.whole.readings.empty())
      bad_input("{} has no readings; store them with `pmukit stat --format json -o FILE`", origin);
    counts_.whole.seconds = file[file["counted_seconds"].is_null() ? "seconds" : "counted_seconds"].number();
    read_intervals(items_of(file["intervals"]));
    read_codes(items_of(file["events"]));
    read_machine(file["machine"], file["formula_inputs"]);
    counts_.simulated = file["simulated"].text() == "true";
  }

  StoredCounts counts() && { return std::move(counts_); }

 private:
  void add_reading(const Value& row, StoredCounts::Stretch& stretch) {
    const auto scope = parse_scope(row["scope"].text());
    const auto status = parse_status(row["status"].text());
    if (!status || (has_value(*status) && (!scope || !row["value"].number())))
      bad_input("{}: a reading of '{}' has no scope, value or status of ours", origin_, row["event"].text());
    const auto [entry, is_new] = index_of_.try_emplace(row["event"].text(), counts_.events.size());
    if (is_new) counts_.events.push_back({entry->first});
    const Reading reading{entry->second, scope.value_or(Scope::total()), row["value"].number().value_or(0), *status};
    // An event that was asked for twice has its readings twice.
    if (seen_.emplace(reading.event, reading.scope).second) stretch.readings.push_back(reading);
  }

  void read_intervals(std::span<const Value> rows) {
    for (const Value& row : rows) {
      const auto scope = parse_scope(row["scope"].text());
      if (row["event"].is_null() || !scope || scope->is_total()) continue;
      const double end = row["time"].number().value_or(0);
      if (counts_.intervals.empty() || end != counts_.intervals.back().end) {
        const double start = counts_.intervals.empty() ? 0 : counts_.intervals.back().end;
        counts_.intervals.push_back({.seconds = end - start, .end = end});
        seen_.clear();
      }
      add_reading(row, counts_.intervals.back());
    }
  }

  void read_codes(std::span<const Value> entries) {
    std::set<std::string> named;
    for (const Value& entry : entries) {
      const auto index = index_of_.find(entry["name"].text());
      // A sum of events has an entry for each term, and no code.
      if (index != index_of_.end())
        counts_.events[index->second].code = named.insert(index->first).second ? code_of(entry) : "";
    }
  }

  void read_machine(const Value& machine, const Value& inputs) {
    counts_.model = machine["model"].text();
    if (!machine["smt"].is_null())
      counts_.machine.smt = machine["smt"].text() == "true" && items_of(machine["offline"]).empty();
    if (!inputs["smt"].is_null()) counts_.machine.smt = inputs["smt"].text() == "true";
    counts_.machine.tsc_hz = inputs["tsc_hz"].number();
    counts_.machine.sockets = inputs["sockets"].number();
    for (const Value& entry : items_of(inputs["cpus"])) {
      const auto cpu = number_after("", entry["cpu"].text());
      const auto core = parse_scope(entry["core"].text());
      if (!cpu || !core) continue;
      counts_.machine.core_of[*cpu] = *core;
      if (entry["as_sibling"].text() == "true") counts_.machine.siblings.insert(*cpu);
    }
  }

  const std::string& origin_;
  StoredCounts counts_;
  std::map<std::string, std::size_t> index_of_;
  std::set<std::pair<std::size_t, Scope>> seen_;
};

}  // namespace

StoredCounts parse_stat_json(std::string_view text, const std::string& origin) {
  return StatJsonReader(parse_json(text, origin), origin).counts();
}

StoredCounts read_stored_counts(const std::string& path) {
  const std::string file = read_lines_of_text(path, max_stored_bytes);
  const std::string_view text = without_byte_order_mark(file);
  return trim(text).starts_with('{') ? parse_stat_json(text, path) : parse_perf_csv(text, path);
}

Value describe_for_formulas(const MetricMachine& machine) {
  Value::List cpus;
  for (const auto& [cpu, core] : machine.core_of)
    cpus.emplace_back(
        Value::Map{{"cpu", cpu}, {"core", to_string(core)}, {"as_sibling", machine.siblings.contains(cpu)}});
  return Value::Map{{"tsc_hz", machine.tsc_hz}, {"sockets", machine.sockets}, {"smt", machine.smt}, {"cpus", cpus}};
}

}  // namespace pmukit
