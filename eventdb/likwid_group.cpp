// likwid's group files: EVENTSET has lines `COUNTER[:OPTION]... EVENT`, and METRICS lines `NAME [UNIT] FORMULA`.
#include "pmukit/eventdb/likwid_group.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "pmukit/eventdb/spelling.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_likwid_group_bytes = std::size_t{1} << 20;
constexpr std::size_t max_likwid_group_lines = 2000;
/// What TMA0 to TMA7 are the shares of.
constexpr std::string_view topdown_events[] = {"topdown-retiring",  "topdown-bad-spec",  "topdown-fe-bound",
                                               "topdown-be-bound",  "topdown-heavy-ops", "topdown-br-mispredict",
                                               "topdown-fetch-lat", "topdown-mem-bound"};

/// A formula repeats a counter's options, as in `PMC0:EDGEDETECT/PMC1`; the counter alone says which event is meant.
std::string without_options(std::string_view formula) {
  std::string plain;
  bool in_option = false;
  for (const unsigned char c : formula) {
    in_option = c == ':' || (in_option && (std::isalnum(c) != 0 || c == '_' || c == '='));
    if (!in_option) plain += static_cast<char>(c);
  }
  return plain;
}

class LikwidGroupReader {
 public:
  explicit LikwidGroupReader(const std::string& path) : path_(path) {
    const std::string file = path.substr(path.rfind('/') + 1);
    group_.name = upper(file.substr(0, file.rfind('.')));
    group_.formulas.emplace("inverseclock", Formula(fmt::format("1 / {}", tsc_variable), path));
  }

  Group read() && {
    const std::string text = read_lines_of_text(path_, max_likwid_group_bytes);
    std::size_t number = 0;
    for (const std::string_view line : lines(text)) {
      place_ = fmt::format("{}:{}", printable(path_), ++number);
      if (line.empty() || line.starts_with('#')) continue;
      if (equal_ignoring_case(words(line).front(), "LONG") && words(line).size() == 1) break;
      if (group_.events.size() + group_.metrics.size() > max_likwid_group_lines)
        bad_input("{}: a group has at most {} events and metrics", place_, max_likwid_group_lines);
      read_line(line);
    }
    if (group_.events.empty()) bad_input("{} has no events; a group of likwid's lists them after EVENTSET", path_);
    return std::move(group_);
  }

 private:
  enum class Section : std::uint8_t { head, events, metrics };

  void read_line(std::string_view line) {
    const std::string word = upper(line);
    if (word == "EVENTSET") {
      section_ = Section::events;
    } else if (word == "METRICS") {
      section_ = Section::metrics;
    } else if (word == "REQUIRE_NOHT") {
      group_.notes.emplace_back("likwid runs this group only with SMT off; with it on, some events take turns");
    } else if (section_ == Section::events) {
      read_event(line);
    } else if (section_ == Section::metrics) {
      read_metric(line);
    } else if (words(word).front() == "SHORT") {
      group_.description = printable(std::string(trim(line.substr(words(line).front().size()))));
    } else {
      bad_input("{}: a group of likwid's starts with SHORT or EVENTSET, and one of ours is named *.toml", place_);
    }
  }

  void read_event(std::string_view line) {
    const auto parts = words(line);
    const std::string_view name = parts[0].substr(0, parts[0].find(':'));
    const auto counter = likwid_counter(name);
    if (parts.size() != 2 || !counter)
      bad_input("{}: an event is COUNTER[:OPTION]... EVENT, as in PMC0 L1D_REPLACEMENT", place_);
    const std::string variable = lower(name);
    if (!counters_.insert(variable).second) bad_input("{}: {} has an event already", place_, name);
    if (counter->box == "TMP" || counter->box == "VTG") {
      group_.notes.push_back(fmt::format("{} is a level and no count, so it is left out with its metrics", parts[1]));
      left_out_.insert(variable);
    } else if (counter->box == "TMA") {
      add_topdown_share(variable, counter->number.value_or(0));
    } else {
      add_event(variable, *counter, parts[1], parts[0].substr(name.size()));
    }
  }

  void add_event(const std::string& variable, const CounterChoice& counter, std::string_view event,
                 std::string_view options) {
    const bool on_core = counter.box.empty();
    const std::string any_counter = on_core ? "PMC" : counter.fixed ? upper(variable) : counter.box;
    const bool user_only = on_core && upper(options).find(":KERNEL") == std::string::npos;
    const std::string text = fmt::format("{}:{}{}{}", event, any_counter, options, user_only ? ":u" : "");
    group_.events.emplace_back(variable, with_place(text, place_));
    // A file lists as many boxes as the largest part has.
    if (!on_core && std::isdigit(static_cast<unsigned char>(counter.box.back())) != 0)
      group_.zero_if_absent.insert(variable);
  }

  void add_topdown_share(const std::string& variable, int number) {
    if (std::cmp_greater_equal(number, std::size(topdown_events))) bad_input("{}: there are TMA0 to TMA7", place_);
    if (counters_.insert("tma_slots").second) group_.events.emplace_back("tma_slots", with_place("slots:u", place_));
    group_.events.emplace_back(variable + "_slots", with_place(fmt::format("{}:u", topdown_events[number]), place_));
    group_.formulas.emplace(variable, Formula(variable + "_slots / tma_slots", place_));
  }

  void read_metric(std::string_view line) {
    const std::size_t gap = line.find_last_of(" \t");
    if (gap == std::string_view::npos) bad_input("{}: a metric is its name and then a formula without spaces", place_);
    const Formula::Names truth_values = [](const std::string& name) -> Formula::Meaning {
      if (name == "true" || name == "false") return name == "true" ? 1.0 : 0.0;
      return name;
    };
    Formula formula(without_options(line.substr(gap + 1)), place_, truth_values);
    for (const Variable& variable : formula.variables()) {
      if (left_out_.contains(variable.name)) return;
      const bool given =
          variable.name == time_variable || variable.name == sockets_variable || variable.name == "inverseclock";
      if (!given && !counters_.contains(variable.name))
        bad_input("{}: the formula uses {}, which is no counter of the EVENTSET", place_, upper(variable.name));
    }
    group_.add_metric(name_metric(printable(std::string(trim(line.substr(0, gap))))), std::move(formula));
  }

  /// Takes the unit from the end of the title, unless only the unit tells it from an earlier one.
  [[nodiscard]] Metric name_metric(const std::string& title) const {
    Metric metric{.name = title};
    if (const std::size_t open = title.rfind('['); title.ends_with(']') && open != std::string::npos && open > 0) {
      metric.name = trim(std::string_view(title).substr(0, open));
      metric.unit = title.substr(open + 1, title.size() - open - 2);
    }
    const auto is_taken = [&](const std::string& name) {
      return group_.formulas.contains(name) || counters_.contains(name) || name == time_variable;
    };
    if (is_taken(metric.name)) metric.name = title;
    for (int copy = 2; is_taken(metric.name); ++copy) metric.name = fmt::format("{} ({})", title, copy);
    return metric;
  }

  std::string path_;
  std::string place_;
  Section section_ = Section::head;
  Group group_;
  std::set<std::string> counters_;  ///< In lower case, as formulas have them.
  std::set<std::string> left_out_;
};

}  // namespace

bool is_likwid_event(std::string_view name) {
  const auto parts = split(name, ':');
  return parts.size() > 1 && likwid_counter(parts[1]);
}

bool is_likwid_group(std::string_view name) {
  return !lower(name).ends_with(".toml") && (lower(name).ends_with(".txt") || name.find('/') != std::string_view::npos);
}

Group read_likwid_group(const std::string& path) { return LikwidGroupReader(path).read(); }

}  // namespace pmukit
