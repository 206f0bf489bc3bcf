#include <algorithm>
#include <map>
#include <set>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"

namespace pmukit {
namespace {

/// Event code, then umask, so that rows come in the order of the manual.
using ManualCode = std::pair<std::uint64_t, std::uint64_t>;
using NamesByCode = std::map<ManualCode, std::set<std::string>>;

ManualCode manual_code(const Event& event) {
  return {evtsel::event.get(event.encoding.config), evtsel::umask.get(event.encoding.config)};
}

/// For each code, the names that have it with the fewest modifiers; where an extra register tells them apart, the
/// part of the names before the dot.
NamesByCode names_by_code(const ModelEvents& events) {
  const Catalogue& catalogue = events.core().catalogue;
  NamesByCode names;
  std::map<ManualCode, std::uint64_t> plainest;
  for (const Event& event : catalogue.list([](const std::string& name) { return !name.starts_with("UNC_"); })) {
    const bool trusted = catalogue.has_intel_list() ? event.source == "intel" : is_documented_name(event);
    if (event.unit != core_unit || !event.terms.empty() || !trusted) continue;
    const ManualCode code = manual_code(event);
    std::uint64_t& config = plainest.try_emplace(code, event.encoding.config).first->second;
    if (event.encoding.config > config) continue;
    if (event.encoding.config < config) names[code].clear();
    config = event.encoding.config;
    names[code].insert(upper(event.encoding.extra.empty() ? event.name : event.name.substr(0, event.name.find('.'))));
  }
  return names;
}

/// The codes that some texts have on any of the models.
std::set<ManualCode> codes_of_texts(const std::deque<ModelEvents>& models, const std::vector<std::string>& texts) {
  std::set<ManualCode> codes;
  for (const std::string& text : split_all_events(texts)) {
    std::size_t failures = 0;
    for (const ModelEvents& model : models) {
      try {
        for (const Event& event : model.inspect(text).first) {
          if (event.unit != core_unit) bad_input("{} is not a core event, and only core codes are compared", text);
          for (const Event& term : event.terms.empty() ? std::span(&event, 1) : std::span(event.terms))
            codes.insert(manual_code(term));
        }
      } catch (const Error&) {
        if (++failures == models.size()) throw;
      }
    }
  }
  return codes;
}

/// "same" if all models share a name for it, "partial" if those that have it do, else "changed".
std::string_view verdict_on(const std::vector<NamesByCode>& tables, const ManualCode& code) {
  std::map<std::string, std::size_t> votes;
  std::size_t present = 0;
  for (const NamesByCode& table : tables) {
    const auto names = table.find(code);
    if (names == table.end()) continue;
    ++present;
    for (const std::string& name : names->second) ++votes[name];
  }
  if (present == 0) return "absent";
  if (std::none_of(votes.begin(), votes.end(), [&](const auto& vote) { return vote.second == present; }))
    return "changed";
  return present == tables.size() ? "same" : "partial";
}

}  // namespace

Result diff_models(const std::deque<ModelEvents>& models, const std::vector<std::string>& texts) {
  if (models.size() < 2) bad_input("give --model at least twice, or --sources");
  Result result;
  Table table{"codes", {{"code"}, {"config", Show::hidden}, {"verdict"}}};
  std::vector<NamesByCode> tables;
  std::set<ManualCode> codes = codes_of_texts(models, texts);
  for (const ModelEvents& model : models) {
    const std::string title = model.title();
    if (std::any_of(table.columns.begin(), table.columns.end(),
                    [&](const Column& column) { return column.name == title; })) {
      bad_input("{} is given twice", title);
    }
    table.columns.push_back({title});
    for (const auto& entry : tables.emplace_back(names_by_code(model))) {
      if (texts.empty()) codes.insert(entry.first);
    }
    if (!model.core().catalogue.has_intel_list()) {
      result.notes.push_back(
          fmt::format("Intel's list for {} is not at hand, so a code may be shown as absent that is not", title));
    }
  }
  for (const ManualCode& code : codes) {
    const std::string_view verdict = verdict_on(tables, code);
    if (verdict == "same" && texts.empty()) continue;
    auto& row = table.rows.emplace_back(std::vector<Value>{fmt::format("{:02X}H/{:02X}H", code.first, code.second),
                                                           hex(code.second << 8 | code.first), verdict});
    for (const NamesByCode& names : tables)
      row.push_back(names.contains(code) ? Value::list_of(names.at(code)) : Value());
  }
  table.title = "changed: other names for the code; partial: absent (-) on some";
  result.tables.push_back(std::move(table));
  return result;
}

Result diff_sources(const ModelEvents& events, const std::vector<std::string>& patterns) {
  const Catalogue& catalogue = events.core().catalogue;
  if (!catalogue.has_intel_list()) {
    bad_input(
        "Intel's lists for {} are not at hand. Give --perfmon DIR, or get them with `pmukit events fetch --model {}`",
        events.title(), events.model().id());
  }
  Result result = events.start_result();
  Table& table =
      result.tables.emplace_back(Table{"differences", {{"name"}, {"unit"}, {"intel"}, {"libpfm4"}, {"without_lists"}}});
  for (const auto& [intel, words, remedy] : catalogue.disagreements()) {
    if (!matches_any(patterns, intel.name)) continue;
    const bool fixed = intel.fixed && intel.counters == 0;
    std::string listed = fixed ? "fixed counter" : hex(intel.encoding.config);
    std::string own = hex(words.front());
    if (intel.unit == core_unit && !intel.encoding.extra.empty())
      listed += " " + hex(intel.encoding.extra.front().value);
    if (intel.unit == core_unit && words.size() > 1) own += " " + hex(words[1]);
    table.rows.push_back({intel.name, intel.unit, listed, own, remedy});
  }
  if (table.rows.empty()) result.notes.emplace_back("no name that both have is encoded differently");
  return result;
}

}  // namespace pmukit
