#include "pmukit/tools/measure/experiment/experiment.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/toml.hpp"
#include "pmukit/tools/measure/command_text.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_parameters = 64;
constexpr std::size_t max_cell_bytes = std::size_t{256} << 20;

constexpr std::pair<const char*, Cell::Choice Cell::*> condition_keys[] = {
    {"hold", &Cell::hold}, {"msr", &Cell::msr}, {"load", &Cell::load}, {"load_rate", &Cell::load_rate}};

std::span<const Toml> choices_in(const Toml& list) {
  if (list.items().empty()) list.fail(fmt::format("'{}' is an empty list", list.key()));
  return list.items();
}

std::string choice_text(const Toml& item) {
  std::string text = item.scalar();
  if (text.find('\0') != std::string::npos) item.fail(fmt::format("'{}' holds a NUL character", item.key()));
  return text;
}

/// The values of a key that takes one or a list.
std::vector<Cell::Choice> axis_of(const Toml* list, bool may_be_blank = false) {
  std::vector<Cell::Choice> choices;
  std::set<std::string> seen;
  for (const Toml& item : list != nullptr ? choices_in(*list) : std::span<const Toml>()) {
    const std::string text = choice_text(item);
    if (!may_be_blank && trim(text).empty()) item.fail(fmt::format("'{}' has an empty value", list->key()));
    if (!seen.insert(text).second) item.fail(fmt::format("'{}' has '{}' twice; use 'repeats'", list->key(), text));
    choices.push_back({text, item.place()});
  }
  return choices;
}

Cell command_cell(const Toml& command) {
  Cell cell{.subject = {"", command.place()}};
  if (command.is_array()) {
    for (const Toml& word : command.items()) cell.command.push_back(choice_text(word));
  } else {
    const std::string text = choice_text(command);
    check_at(command.place(), [&] { cell.command = split_command(text); });
  }
  if (cell.command.empty()) command.fail("the command is empty");
  return cell;
}

/// Crosses the axes of a file.
class Matrix {
 public:
  Matrix(const Toml& file, Experiment& experiment) : file_(file), experiment_(experiment) {
    for (const Toml& parameter : file.members("parameters")) add_parameter(parameter);
    for (const Toml& variable : file.members("environment")) {
      if (!is_identifier(variable.key())) variable.fail(fmt::format("'{}' is no name for a variable", variable.key()));
      if (file.find("command") == nullptr && file.find("commands") == nullptr)
        variable.fail("[environment] is for commands");
    }
    add_axis("cpus", &Cell::cpus);
    add_axis("isolate", &Cell::isolate);
    for (const auto& [key, member] : condition_keys) add_condition(key, member);
  }

  void expand() {
    const std::vector<Cell> measurements = measurement_cells();
    for (const Cell& subject : subject_cells()) {
      for (Cell cell : measurements) {
        cell.command = subject.command;
        cell.subject = subject.subject;
        cell.init = subject.init;
        add_for_all_choices(cell, axes_);
      }
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (ever_used_.contains(i)) continue;
      const Toml& parameter = file_.members("parameters")[i];
      parameter.fail(fmt::format("nothing uses the parameter '{0}'; write {{{0}}} where it belongs", parameter.key()));
    }
  }

 private:
  /// A key that takes one value or a list.
  struct KeyAxis {
    Cell::Choice Cell::*member;
    std::vector<Cell::Choice> choices;
  };

  void add_axis(const char* key, Cell::Choice Cell::*member) {
    if (const Toml* list = file_.find(key)) axes_.push_back({member, axis_of(list, true)});
  }

  void add_condition(const char* key, Cell::Choice Cell::*member) {
    add_axis(key, member);
    const Toml* declared = file_.find("parameters");
    if (file_.find(key) == nullptr || (declared != nullptr && declared->find(key) != nullptr)) return;
    experiment_.parameters.emplace_back(key);
    condition_columns_.push_back(member);
  }

  void add_for_all_choices(Cell& cell, std::span<const KeyAxis> axes) {
    if (axes.empty()) return add_for_all_values(cell);
    for (const Cell::Choice& choice : axes[0].choices) {
      cell.*axes[0].member = choice;
      add_for_all_choices(cell, axes.subspan(1));
    }
  }

  void add_parameter(const Toml& parameter) {
    const std::string& name = parameter.key();
    if (!is_identifier(name))
      parameter.fail(fmt::format("'{}' is no name for a parameter: use letters, digits and _", name));
    if (is_run_column(name))
      parameter.fail(fmt::format("'{}' is a column of the results; give the parameter another name", name));
    if (values_.size() == max_parameters)
      parameter.fail(fmt::format("there can be at most {} parameters", max_parameters));
    experiment_.parameters.push_back(name);
    values_.push_back(axis_of(&parameter, true));
  }

  [[nodiscard]] std::vector<Cell> subject_cells() const {
    std::vector<Cell> cells;
    if (const Toml* command = file_.find("command")) cells.push_back(command_cell(*command));
    if (const Toml* commands = file_.find("commands")) {
      for (const Toml& command : choices_in(*commands)) cells.push_back(command_cell(command));
    }
    for (const char* key : {"workload", "workloads"}) {
      for (const Cell::Choice& workload : axis_of(file_.find(key))) cells.push_back({.subject = workload});
    }
    if (const Toml* init = file_.find("init"); init != nullptr && file_.find("asm") == nullptr)
      init->fail("'init' goes with 'asm'");
    for (const Cell::Choice& text : axis_of(file_.find("asm")))
      cells.push_back({.subject = text, .init = file_.text_or("init", "")});
    if (!cells.empty()) return cells;
    if (!experiment_.duration)
      file_.fail("there is nothing to measure: give 'command', 'workload', 'asm' or 'duration'");
    return {{.subject = {"", file_.at("duration").place()}}};
  }

  [[nodiscard]] std::vector<Cell> measurement_cells() const {
    std::vector<Cell> cells;
    const Toml* over = file_.find("over");
    if (over != nullptr && file_.find("events") == nullptr)
      over->fail("'over' sweeps a field of 'events', which is missing");
    for (const Cell::Choice& events : axis_of(file_.find("events")))
      cells.push_back({.measured = events, .over = file_.text_or("over", "")});
    for (const Cell::Choice& group : axis_of(file_.find("groups")))
      cells.push_back({.kind = Cell::Kind::group, .measured = group});
    for (const Cell::Choice& metrics : axis_of(file_.find("metrics")))
      cells.push_back({.kind = Cell::Kind::metrics, .measured = metrics});
    std::vector<Cell::Choice> sweeps = axis_of(file_.find("thresholds"));
    const auto items = file_.items("thresholds");
    if (sweeps.size() > 1 &&
        std::none_of(items.begin(), items.end(), [](const Toml& item) { return item.is_text(); })) {
      for (std::size_t i = 1; i < sweeps.size(); ++i) sweeps[0].text += "," + sweeps[i].text;
      sweeps.resize(1);
    }
    for (const Cell::Choice& thresholds : sweeps)
      cells.push_back({.kind = Cell::Kind::thresholds, .measured = thresholds});
    const auto has = [&](const char* key) { return file_.find(key) != nullptr; };
    if (cells.empty() && (has("workload") || has("workloads")) && !has("command") && !has("commands") && !has("asm"))
      cells.push_back(
          {.kind = Cell::Kind::timing, .measured = {"", file_.at(has("workload") ? "workload" : "workloads").place()}});
    if (cells.empty()) file_.fail("there is nothing to count: give 'events', 'groups', 'metrics' or 'thresholds'");
    return cells;
  }

  /// Braces also make groups of events, and masks in assembly. There an unknown name is left as it is.
  enum class Braces { parameters, also_own };

  /// The cell with the `chosen` value of each parameter.
  [[nodiscard]] Cell filled(Cell cell, std::span<const std::size_t> chosen) const {
    const auto names = std::span(experiment_.parameters).first(values_.size());
    cell.parameters.resize(names.size());
    const auto fill = [&](std::string& text, const std::string& place, Braces braces = Braces::parameters) {
      text = fill_in(text, [&](std::string_view name) -> std::optional<std::string> {
        const auto named = [&](const std::string& known) { return equal_ignoring_case(known, name); };
        const std::size_t i = std::find_if(names.begin(), names.end(), named) - names.begin();
        if (i < names.size()) return cell.parameters[i] = values_[i][chosen[i]].text;
        if (braces == Braces::also_own) return std::nullopt;
        bad_input("{0}: there is no parameter '{1}' under [parameters]. For plain braces write {{{{{1}}}}}", place,
                  name);
      });
    };
    for (std::string& word : cell.command) fill(word, cell.subject.place);
    fill(cell.subject.text, cell.subject.place, cell.init ? Braces::also_own : Braces::parameters);
    if (cell.init) fill(*cell.init, cell.subject.place, Braces::also_own);
    for (const KeyAxis& axis : axes_) fill((cell.*axis.member).text, (cell.*axis.member).place);
    for (const auto member : condition_columns_) cell.parameters.emplace_back((cell.*member).text);
    for (std::string* text : {&cell.measured.text, &cell.over}) fill(*text, "", Braces::also_own);
    if (cell.command.empty()) return cell;
    cell.subject.text = quote_command(cell.command);
    for (const Toml& variable : file_.members("environment"))
      fill(cell.environment.emplace_back(variable.key(), choice_text(variable)).second, variable.place());
    return cell;
  }

  /// A cell is multiplied only by the parameters that it uses.
  void add_for_all_values(const Cell& pattern) {
    std::vector<std::size_t> chosen(values_.size());
    for (bool more = true; more;) {
      const Cell& cell = experiment_.cells.emplace_back(filled(pattern, chosen));
      expect_room_after(cell);
      more = false;
      for (std::size_t i = chosen.size(); i-- > 0 && !more;) {
        if (!cell.parameters[i]) continue;
        ever_used_.insert(i);
        chosen[i] = (chosen[i] + 1) % values_[i].size();
        more = chosen[i] != 0;
      }
    }
  }

  void expect_room_after(const Cell& cell) {
    bytes_ += cell.subject.text.size() + cell.measured.text.size();
    for (const KeyAxis& axis : axes_) bytes_ += (cell.*axis.member).text.size();
    for (const auto& [name, value] : cell.environment) bytes_ += name.size() + value.size();
    const std::size_t cells = experiment_.cells.size();
    if (cells > max_experiment_cells || cells * experiment_.repeats > max_experiment_runs || bytes_ > max_cell_bytes) {
      file_.fail(fmt::format("an experiment has at most {} cells, {} runs and {} MiB of commands", max_experiment_cells,
                             max_experiment_runs, max_cell_bytes >> 20));
    }
  }

  const Toml& file_;
  Experiment& experiment_;
  std::vector<std::vector<Cell::Choice>> values_;
  std::vector<KeyAxis> axes_;
  std::vector<Cell::Choice Cell::*> condition_columns_;
  std::set<std::size_t> ever_used_;
  std::size_t bytes_ = 0;
};

void read_settings(const Toml& file, Experiment& experiment) {
  const auto setting = [&](const char* key, const std::function<void(const std::string&)>& take) {
    const Toml* value = file.find(key);
    const std::string text = value != nullptr ? choice_text(*value) : "";
    if (value != nullptr) check_at(value->place(), [&] { take(text); });
  };

  setting("machine", [&](const auto& text) { experiment.machine = {text, file.at("machine").place()}; });
  setting("seed", [&](const auto& text) { experiment.seed = parse_number(text, "'seed'"); });
  setting("warmup", [&](const auto& text) { experiment.warmup = parse_number(text, "'warmup'", 0, max_repeats); });
  if (file.find("repeat") != nullptr && file.find("repeats") != nullptr)
    file.at("repeat").fail("'repeats' is given twice");
  for (const char* key : {"repeats", "repeat"})
    setting(key, [&](const auto& text) { experiment.repeats = parse_number(text, "'repeats'", 1, max_repeats); });
  setting("duration", [&](const auto& text) { experiment.duration = parse_duration(text, "'duration'"); });
  setting("slice", [&](const auto& text) { experiment.slice = parse_slice(text, "'slice'"); });
  setting("access", [&](const auto& text) { experiment.access = parse_route(text); });
  setting("method", [&](const auto& text) { experiment.method = parse_method(text); });
  experiment.output = file.text_or("output", "");
  experiment.per_scope = file.flag_or("per_scope", false);
  if (const Toml* plot = file.find("plot")) {
    plot->allow_only({"x", "y"});
    Value::List names;
    for (const Toml& name : plot->items("y")) names.emplace_back(name.text());
    experiment.plot = Value::Map{{"x", plot->text_or("x", "")}, {"y", names}};
  }
}

}  // namespace

ConditionOptions Cell::conditions() const {
  const auto assignments = split(msr.text, ';');
  ConditionOptions options{hold.text, {assignments.begin(), assignments.end()}, load.text, load_rate.text};
  std::erase(options.msr, "");
  // In a list of loads, the cell without one has the rate of the others.
  if (options.load.empty() && !load.place.empty()) options.load = "none";
  return options;
}

void check_at(const std::string& place, const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    if (place.empty()) throw;
    throw Error(error.fault(), fmt::format("{}: {}", place, error.what()));
  }
}

Experiment parse_experiment(std::string_view text, const std::string& path) {
  const Toml file = Toml::parse(text, path);
  file.allow_only({"command",    "commands", "workload",  "workloads",  "duration",    "events",    "over",    "groups",
                   "thresholds", "cpus",     "isolate",   "parameters", "environment", "warmup",    "repeats", "repeat",
                   "seed",       "machine",  "access",    "method",     "slice",       "per_scope", "output",  "hold",
                   "msr",        "load",     "load_rate", "plot",       "asm",         "init",      "metrics"});
  Experiment experiment{.path = path};
  read_settings(file, experiment);
  Matrix(file, experiment).expand();
  return experiment;
}

std::string Experiment::fingerprint() const {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, which is the same in every build.
  const auto mix = [&](std::string_view text) {
    for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
    hash *= 0x100000001b3;
  };
  mix(fmt::format("{} {} {} {} {} {} {} {} {} {}", lower(machine.text), seed, warmup, repeats, duration.value_or(-1),
                  slice.value_or(-1), to_string(access), static_cast<int>(method), per_scope, join(parameters, ",")));
  for (const Cell& cell : cells) {
    mix(fmt::format("{} {}", static_cast<int>(cell.kind), cell.command.size()));
    for (const Cell::Choice* choice : {&cell.subject, &cell.measured, &cell.cpus, &cell.isolate}) mix(choice->text);
    mix(cell.over);
    if (cell.init) mix(*cell.init);
    for (const auto& [key, member] : condition_keys) {
      if (!(cell.*member).place.empty()) mix((cell.*member).text);
    }
    for (const auto& [name, value] : cell.environment) mix(fmt::format("{}={}", name, value));
  }
  // The letter keeps a spreadsheet from taking it for a number.
  return fmt::format("x{:016x}", hash);
}

std::vector<PlannedRun> plan_runs(const Experiment& experiment, int rank, int ranks) {
  std::mt19937_64 random(experiment.seed);
  std::vector<std::size_t> order(experiment.cells.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<bool> is_ours(order.size());
  std::vector<PlannedRun> runs;
  for (std::size_t repeat = 0; repeat < experiment.repeats; ++repeat) {
    // std::shuffle differs between libraries, and hosts must agree.
    for (std::size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random() % i]);
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (repeat == 0) is_ours[order[i]] = std::cmp_equal(i % ranks, rank);
      if (is_ours[order[i]]) runs.push_back({repeat * order.size() + i + 1, order[i], repeat + 1});
    }
  }
  return runs;
}

}  // namespace pmukit
