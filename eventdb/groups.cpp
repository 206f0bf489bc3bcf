#include "pmukit/eventdb/groups.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_group_variables = 1000;
constexpr std::string_view group_tables[] = {"events", "parameters", "values", "missing", "metrics"};

DataFolder group_folder() { return {eventdb_data(), "groups"}; }
bool is_group_file(std::string_view name) { return lower(name).ends_with(".toml"); }

bool is_given_variable(std::string_view name) {
  return name == time_variable || name == count_variable || name == tsc_variable;
}

void require_group(const DataFolder& folder, std::string_view name) {
  if (!folder.has(name)) bad_input("there is no group '{}'; there are {}", name, join(group_names(), ", "));
}

/// Lays the sections that apply to a core over one another, and keeps the metrics that it then has the events for.
class GroupReader {
 public:
  GroupReader(Lineage lineage, Group& group) : lineage_(std::move(lineage)), group_(group) {}

  /// False if the file has sections and none applies.
  bool read(const Toml& file) {
    file.allow_only(
        {"base", "description", "note", "per_box", "on", "events", "parameters", "values", "missing", "metrics"});
    group_.description = file.text_or("description", "");
    group_.per_box = file.flag_or("per_box", false);
    add_section(file, true);
    bool applies = file.items("on").empty();
    for (const Toml& section : file.items("on")) {
      section.allow_only({"models", "except", "note", "events", "parameters", "values", "missing", "metrics"});
      const bool taken = lineage_.applies(section, section.at("models").key());
      add_section(section, taken);
      applies = applies || taken;
    }
    if (!applies) return false;
    for (const std::string& name : order_) define(name, definitions_.at(name));
    for (const Metric& metric : listed_) {
      if (is_defined_here(metric.name)) group_.add_metric(metric, group_.formulas.at(metric.name));
    }
    if (group_.events.empty()) file.fail("the group has no events");
    return true;
  }

 private:
  struct Entry {
    std::string_view table;
    const Toml* value = nullptr;
  };

  void add_section(const Toml& section, bool applies) {
    if (const Toml* note = section.find("note"); note != nullptr && applies) group_.notes.push_back(note->text());
    std::set<std::string> here;
    for (const std::string_view table : group_tables) {
      for (const Toml& entry : section.members(table)) {
        const std::string name = variable_name(entry);
        if (!here.insert(name).second) entry.fail(fmt::format("'{}' is defined twice", entry.key()));
        mentioned_.insert(name);
        if (mentioned_.size() > max_group_variables)
          entry.fail(fmt::format("a group has at most {} names", max_group_variables));
        if (!applies) continue;
        if (!definitions_.contains(name)) order_.push_back(name);
        definitions_[name] = {table, &entry};
      }
    }
  }

  static std::string variable_name(const Toml& entry) {
    std::string name = lower(entry.key());
    const bool word =
        std::all_of(name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
    if (name.empty() || !word || std::isalpha(static_cast<unsigned char>(name[0])) == 0 || is_given_variable(name)) {
      entry.fail(
          fmt::format("'{}' cannot be a name here: use letters, digits and _, start with a letter, and leave "
                      "time, count and tsc_hz alone",
                      entry.key()));
    }
    return name;
  }

  static Parameter read_parameter(const Toml& value) {
    if (!value.is_table()) return {value.real()};
    value.allow_only({"value", "latencies"});
    Parameter parameter{value.at("value").real()};
    if (const auto ends = value.items("latencies"); !ends.empty()) {
      if (ends.size() != 2) value.fail("'latencies' must be [from, to]");
      parameter.latencies = {ends[0].real(), ends[1].real()};
    }
    return parameter;
  }

  void define(const std::string& name, const Entry& entry) {
    const Toml& value = *entry.value;
    if (entry.table == "parameters") {
      group_.parameters[name] = read_parameter(value);
      defined_here_[name] = true;
    } else if (entry.table == "missing") {
      group_.notes.push_back(value.text());
      defined_here_[name] = true;
    } else if (entry.table == "events") {
      if (!value.is_text() && value.scalar() == "false") return;
      group_.events.emplace_back(name, value.text());
      defined_here_[name] = true;
    } else {
      const auto parts = value.items();
      if (parts.empty() || parts.size() > 2)
        value.fail(fmt::format("'{}' must be \"FORMULA\" or [\"FORMULA\", \"unit\"]", name));
      group_.formulas.emplace(name, Formula(parts[0].scalar(), value.place()));
      if (entry.table == "metrics") listed_.push_back({name, parts.size() > 1 ? parts[1].text() : ""});
    }
  }

  /// False if the name leads to one that only other CPUs have.
  bool is_defined_here(const std::string& name) {
    const auto formula = group_.formulas.find(name);
    if (defined_here_.contains(name) || formula == group_.formulas.end()) return defined_here_[name];
    const Toml& place = *definitions_.at(name).value;
    if (!open_.insert(name).second) place.fail(fmt::format("'{}' depends on itself", name));
    bool defined = true;
    for (const Variable& variable : formula->second.variables()) {
      const bool is_plain = variable.part == Variable::Part::value;
      if (is_plain && is_given_variable(variable.name)) continue;
      if (!mentioned_.contains(variable.name))
        place.fail(fmt::format("'{}' uses '{}', which the group does not define", name, variable.name));
      if (const auto found = definitions_.find(variable.name);
          !is_plain && found != definitions_.end() && found->second.table != "events") {
        place.fail(fmt::format("count(), core() and [0] are for events, and '{}' is none", variable.name));
      }
      defined = is_defined_here(variable.name) && defined;
    }
    return defined_here_[name] = defined;
  }

  Lineage lineage_;
  Group& group_;
  std::set<std::string> mentioned_;  ///< By any section, whether it applies or not.
  std::vector<std::string> order_;
  std::map<std::string, Entry> definitions_;
  std::vector<Metric> listed_;
  std::map<std::string, bool> defined_here_;
  std::set<std::string> open_;
};

using KnownValues = std::map<std::string, std::optional<double>>;

std::optional<double> value_of_variable(const Group& group, const Variable& variable, const Group::Inputs& inputs,
                                        KnownValues& known) {
  if (const auto parameter = group.parameters.find(variable.name); parameter != group.parameters.end())
    return parameter->second.value;
  const auto formula = group.formulas.find(variable.name);
  if (formula == group.formulas.end()) return inputs(variable);
  if (const auto earlier = known.find(variable.name); earlier != known.end()) return earlier->second;
  std::vector<double> values;
  for (const Variable& operand : formula->second.variables())
    values.push_back(
        value_of_variable(group, operand, inputs, known).value_or(std::numeric_limits<double>::quiet_NaN()));
  return known[variable.name] = formula->second.evaluate(values);
}

/// Adds the names that a formula leads to, through other formulas too.
void add_names_behind(const Group& group, const Formula& formula, std::set<std::string>& names) {
  for (const Variable& variable : formula.variables()) {
    const auto inner = group.formulas.find(variable.name);
    if (names.insert(variable.name).second && inner != group.formulas.end())
      add_names_behind(group, inner->second, names);
  }
}

}  // namespace

void Group::add_metric(Metric metric, Formula formula) {
  std::set<std::string> names;
  add_names_behind(*this, formula, names);
  for (const auto& [variable, text] : events) {
    if (names.contains(variable)) metric.events.insert(variable);
  }
  metric.uses_count = names.contains(std::string(count_variable));
  formulas.insert_or_assign(metric.name, std::move(formula));
  metrics.push_back(std::move(metric));
}

std::optional<double> Group::evaluate(const Metric& metric, const Inputs& inputs) const {
  KnownValues known;
  return value_of_variable(*this, {metric.name}, inputs, known);
}

std::vector<std::string> group_names() {
  std::vector<std::string> names = group_folder().names();
  for (std::string& name : names) name = upper(name);
  std::sort(names.begin(), names.end());
  return names;
}

std::string group_text(std::string_view name) {
  if (is_group_file(name)) return read_file(std::string(name));
  const DataFolder folder = group_folder();
  require_group(folder, name);
  return folder.text(name);
}

std::optional<Group> load_group(std::string_view name, const CpuModel& model, CoreType type) {
  const DataFolder folder = group_folder();
  Group group{.name = upper(name)};
  Toml file;
  if (is_group_file(name)) {
    file = Toml::load(std::string(name));
    const std::string_view last = name.substr(name.rfind('/') + 1);
    group.name = upper(last.substr(0, last.rfind('.')));
    if (const Toml* base = file.find("base")) {
      if (!folder.has(base->text())) base->fail(fmt::format("there is no base '{}'", base->text()));
      file.inherit(folder.load(base->text()));
    }
  } else {
    require_group(folder, name);
    file = folder.load(name);
  }
  if (!GroupReader(Lineage(model, type), group).read(file)) return std::nullopt;
  return group;
}

}  // namespace pmukit
