#include "pmukit/eventdb/groups.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <deque>
#include <limits>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/likwid_group.hpp"
#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_group_variables = 1000;
constexpr std::size_t max_included_files = 50;
constexpr std::string_view group_tables[] = {"events", "parameters", "values", "missing", "metrics"};

DataFolder group_folder() { return {eventdb_data(), "groups"}; }
/// Parts are what several groups include, and are no groups themselves.
DataFolder folder_with(std::string_view name) {
  DataFolder parts(eventdb_data(), "group_parts");
  return parts.has(name) ? parts : group_folder();
}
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
  GroupReader(Lineage lineage, Siblings siblings, Group& group)
      : lineage_(std::move(lineage)), siblings_(siblings), group_(group) {}

  /// False if the group is not for this core.
  bool read(const Toml& file) {
    if (!add_file(file, Use::whole)) return false;
    group_.description = file.text_or("description", "");
    group_.per_box = file.flag_or("per_box", false);
    for (const std::string& name : order_) define(name, definitions_.at(name));
    for (const Metric& metric : listed_) {
      if (is_defined_here(metric.name)) group_.add_metric(metric, group_.formulas.at(metric.name));
    }
    if (group_.events.empty()) file.fail("the group has no events");
    return true;
  }

 private:
  /// What is taken from a file or section. One for other CPUs only tells which names there are.
  enum class Use { names, unshown, whole };

  struct Entry {
    std::string_view table;
    const Toml* value = nullptr;
  };

  /// False if it has sections and none applies, or if it builds on a file that does not apply.
  bool add_file(const Toml& file, Use use) {
    file.allow_only({"base", "description", "note", "per_box", "per_core", "include", "uses", "on", "events",
                     "parameters", "values", "missing", "metrics"});
    const bool has_foundations = add_section(file, use);
    bool applies = file.items("on").empty();
    for (const Toml& section : file.items("on")) {
      section.allow_only({"models", "except", "siblings", "per_core", "include", "uses", "note", "events", "parameters",
                          "values", "missing", "metrics"});
      const bool taken = lineage_.applies(section, section.at("models").key()) && has_these_siblings(section);
      add_section(section, taken ? use : Use::names);
      applies = applies || taken;
    }
    return applies && has_foundations;
  }

  bool add_other_files(std::span<const Toml> names, Use use) {
    bool all_apply = true;
    for (const Toml& name : names) {
      const DataFolder folder = folder_with(name.text());
      if (!folder.has(name.text())) name.fail(fmt::format("there is no group '{}'", name.text()));
      if (files_.size() == max_included_files) name.fail("the groups include each other in a circle, or too often");
      all_apply = add_file(files_.emplace_back(folder.load(name.text())), use) && all_apply;
    }
    return all_apply;
  }

  [[nodiscard]] bool has_these_siblings(const Toml& section) const {
    bool found = section.items("siblings").empty();
    for (const Toml& wanted : section.items("siblings")) {
      const auto choice = parse_choice(wanted.text(), wanted.place() + ": siblings", {"none", "counted", "unseen"});
      found = found || Siblings(choice) == siblings_;
    }
    return found;
  }

  /// False if a file that it builds on does not apply.
  bool add_section(const Toml& section, Use use) {
    const bool used_apply = add_other_files(section.items("uses"), std::min(use, Use::unshown));
    const bool included_apply = add_other_files(section.items("include"), use);
    const bool applies = use != Use::names;
    if (applies) per_core_ = section.flag_or("per_core", per_core_);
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
        definitions_[name] = {table == "metrics" && use == Use::unshown ? "values" : table, &entry};
      }
    }
    return used_apply && included_apply;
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
    const Toml* usual = value.find("value");
    Parameter parameter{usual != nullptr ? usual->real() : std::numeric_limits<double>::quiet_NaN()};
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
      if (entry.table == "metrics") {
        listed_.push_back(
            {name, parts.size() > 1 ? parts[1].text() : "", per_core_ ? Scope::Level::core : Scope::Level::cpu});
      }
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
      const bool is_of_scope = variable.name == sockets_variable || variable.name == cpus_variable;
      if (is_plain && is_of_scope && !mentioned_.contains(variable.name)) continue;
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
  Siblings siblings_;
  Group& group_;
  std::deque<Toml> files_;  ///< Those that it builds on.
  bool per_core_ = false;
  std::set<std::string> mentioned_;  ///< By any section, whether it applies or not.
  std::vector<std::string> order_;
  std::map<std::string, Entry> definitions_;
  std::vector<Metric> listed_;
  std::map<std::string, bool> defined_here_;
  std::set<std::string> open_;
};

/// Works out formulas that lead to one another, each once.
class GroupEvaluator {
 public:
  GroupEvaluator(const Group& group, const Group::Inputs& inputs) : group_(group), inputs_(inputs) {}

  std::optional<double> evaluate(const Formula& formula) {
    std::vector<double> values;
    for (const Variable& variable : formula.variables())
      values.push_back(value_of(variable).value_or(std::numeric_limits<double>::quiet_NaN()));
    return formula.evaluate(values);
  }

 private:
  std::optional<double> value_of(const Variable& variable) {
    const auto parameter = group_.parameters.find(variable.name);
    if (parameter != group_.parameters.end() && !std::isnan(parameter->second.value)) return parameter->second.value;
    const auto formula = group_.formulas.find(variable.name);
    if (formula == group_.formulas.end()) return inputs_(variable);
    if (const auto earlier = known_.find(variable.name); earlier != known_.end()) return earlier->second;
    return known_[variable.name] = evaluate(formula->second);
  }

  const Group& group_;
  const Group::Inputs& inputs_;
  std::map<std::string, std::optional<double>> known_;
};

/// Tells a metric what a formula of its own leads to, through other formulas too.
void add_needs(const Group& group, const Formula& formula, Metric& metric, std::set<std::string>& names) {
  for (const Variable& variable : formula.variables()) {
    metric.uses_count = metric.uses_count || variable.name == count_variable;
    metric.uses_core = metric.uses_core || variable.part == Variable::Part::core;
    if (!names.insert(variable.name).second) continue;
    if (group.parameters.contains(variable.name)) metric.parameters.insert(variable.name);
    if (const auto inner = group.formulas.find(variable.name); inner != group.formulas.end())
      add_needs(group, inner->second, metric, names);
  }
}

}  // namespace

void Group::add_metric(Metric metric, Formula formula) {
  std::set<std::string> names;
  add_needs(*this, formula, metric, names);
  for (const auto& [variable, text] : events) {
    if (names.contains(variable)) metric.events.insert(variable);
  }
  formulas.insert_or_assign(metric.name, std::move(formula));
  metrics.push_back(std::move(metric));
}

std::optional<double> Group::evaluate(const Metric& metric, const Inputs& inputs) const {
  return GroupEvaluator(*this, inputs).evaluate(formulas.at(metric.name));
}

std::optional<bool> Group::is_above_threshold(const Metric& metric, const Inputs& inputs) const {
  const auto holds = metric.threshold ? GroupEvaluator(*this, inputs).evaluate(*metric.threshold) : std::nullopt;
  return holds ? std::optional(*holds != 0) : std::nullopt;
}

std::vector<std::string> group_names() {
  std::vector<std::string> names = group_folder().names();
  for (std::string& name : names) name = upper(name);
  std::sort(names.begin(), names.end());
  return names;
}

std::string group_text(std::string_view name) {
  if (is_group_file(name)) return read_file(std::string(name));
  const DataFolder folder = folder_with(name);
  require_group(folder, name);
  return folder.text(name);
}

std::optional<Group> load_group(std::string_view name, const CpuModel& model, CoreType type, Siblings siblings) {
  const DataFolder folder = group_folder();
  Group group{.name = upper(name)};
  if (is_likwid_group(name)) return read_likwid_group(std::string(name));
  if (is_likwid_event(name)) return Group{.name = group.name, .events = {{"event", std::string(name)}}};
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
  if (!GroupReader(Lineage(model, type), siblings, group).read(file)) return std::nullopt;
  return group;
}

}  // namespace pmukit
