#include "pmukit/tools/events/events.hpp"
#include "pmukit/eventdb/free_running.hpp"

#include <algorithm>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/groups.hpp"
#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/msr/rapl.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/uncore/description.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {

ModelEvents::ModelEvents(std::string_view model, std::string_view core_type, const CatalogueOptions& options)
    : model_(parse_model(model)), perfmon_folder_(options.perfmon_folder), boxes_(box_encoder(model_)) {
  std::vector<CoreType> types = core_types(model_);
  put_first(core_type, types);
  for (const CoreType type : types) cores_.emplace_back(model_, type, std::nullopt, boxes_.get(), options);
}

ModelEvents::ModelEvents(Host& host, std::string_view core_type)
    : model_(host.model()),
      perfmon_folder_(host.options().catalogue.perfmon_folder),
      boxes_(box_encoder(model_)),
      simulated_(host.machine().simulated()) {
  std::vector<CoreType> types = core_types(model_);
  put_first(core_type, types);
  for (const CoreType type : types) {
    std::optional<CoreCounters> counters;
    for (const Core& core : host.cores()) {
      if (!model_.hybrid || core.type == type) counters = core.pmu.counters;
    }
    cores_.emplace_back(model_, type, counters, boxes_.get(), host.options().catalogue);
  }
}

void ModelEvents::put_first(std::string_view core_type, std::vector<CoreType>& types) const {
  std::iter_swap(types.begin(), std::find(types.begin(), types.end(), parse_core_type(core_type, model_)));
}

std::string ModelEvents::title() const {
  return model_.hybrid ? fmt::format("{} ({})", model_name(model_), core().pmu.perf_name) : core().pmu.generation;
}

std::pair<std::vector<Event>, const Core*> ModelEvents::inspect(const std::string& text) const {
  for (const Core& core : cores_) {
    if (auto events = core.catalogue.inspect(text); !events.empty()) return {std::move(events), &core};
  }
  bad_input("'{}' is for none of the cores of {}", text, model_name(model_));
}

Result ModelEvents::start_result() const {
  return {.facts = {{"model", Value::Map{{"id", model_.id()},
                                         {"generation", core().pmu.generation},
                                         {"pmu", core().pmu.perf_name},
                                         {"intel_lists", core().catalogue.has_intel_list()}}}},
          .simulated = simulated_};
}

Result encode_events(const ModelEvents& events, const std::vector<std::string>& texts) {
  Result result = events.start_result();
  Table& table = result.tables.emplace_back(events_table());
  table.columns.push_back({"note", Show::sparse});
  for (const std::string& text : split_all_events(texts)) {
    const auto [found, core] = events.inspect(text);
    for (const Event& event : found) {
      std::vector<std::string> notes{event.incomplete, event.caution};
      if (!event.terms.empty()) notes.push_back(bits_of(event));
      if (event.source == "raw" && event.unit != energy_unit && (event.counters != 0 || event.unit == core_unit))
        notes.push_back(Naming(core->catalogue, event).in_words());
      std::erase(notes, "");
      table.rows.push_back(event_cells(event));
      table.rows.back().emplace_back(join(notes, "; "));
    }
  }
  return result;
}

Result list_events(const ModelEvents& events, const std::vector<std::string>& patterns) {
  const auto wanted = [&](const std::string& name) { return matches_any(patterns, name); };
  const Catalogue& catalogue = events.core().catalogue;
  std::vector<Event> all = catalogue.list(wanted);
  // Such as energy on a model without it, or what libpfm4 puts outside the register.
  std::erase_if(
      all, [](const Event& event) { return event.unit.empty() && event.source != "intel" && event.source != "user"; });
  for (const std::string& name : software_event_names()) {
    if (wanted(name)) all.push_back(catalogue.inspect(name).front());
  }
  for (const std::string& name : free_running_event_names()) {
    if (wanted(name)) all.push_back(catalogue.inspect(name).front());
  }
  for (const EnergyDomain& domain : energy_domains) {
    const std::string name = fmt::format("power/{}/", domain.name);
    if (wanted(name) && describe_uncore(events.model()).has_energy) all.push_back(catalogue.inspect(name).front());
  }
  std::stable_sort(all.begin(), all.end(), [](const Event& a, const Event& b) {
    return std::pair(a.unit != core_unit, std::string_view(a.name)) <
           std::pair(b.unit != core_unit, std::string_view(b.name));
  });

  Result result = events.start_result();
  Table& table = result.tables.emplace_back(events_table());
  for (Column& column : table.columns) {
    if (column.name != "name" && column.name != "unit" && column.name != "config") column.show = Show::hidden;
  }
  table.columns.insert(table.columns.end(), {{"note", Show::hidden}, {"description"}});
  const Lineage lineage(events.model(), events.core().pmu.generation);
  for (const Event& event : all) {
    std::string description = event.description.empty() ? event_meaning(event.known_as, lineage) : event.description;
    if (description.empty()) description = event.terms.empty() ? catalogue.description_of(event.name) : bits_of(event);
    table.rows.push_back(event_cells(event));
    table.rows.back().insert(table.rows.back().end(), {event.incomplete, description});
  }
  if (all.empty()) result.notes.push_back(fmt::format("no event of {} matches", events.title()));
  if (!catalogue.has_intel_list() && events.model().intel()) {
    result.notes.push_back(fmt::format("Intel's lists know more names; get them with `pmukit events fetch --model {}`",
                                       events.model().id()));
  }
  return result;
}

Result list_groups(const ModelEvents& events, const std::vector<std::string>& patterns) {
  Result result = events.start_result();
  Table& table = result.tables.emplace_back(Table{
      "groups",
      {{"name"}, {"description"}, {"events", Show::hidden}, {"metrics", Show::hidden}, {"parameters", Show::hidden}}});
  for (const std::string& name : group_names()) {
    const auto group =
        matches_any(patterns, name) ? load_group(name, events.model(), events.core().type) : std::nullopt;
    if (!group) continue;
    Value::List texts;
    Value::List metrics;
    Value::Map parameters;
    for (const auto& entry : group->events) texts.emplace_back(entry.second);
    for (const Metric& metric : group->metrics) metrics.emplace_back(metric.name);
    for (const auto& [key, parameter] : group->parameters) parameters.emplace_back(key, parameter.value);
    table.rows.push_back({name, group->description, texts, metrics, parameters});
  }
  if (table.rows.empty()) result.notes.push_back(fmt::format("no group of {} matches", events.title()));
  return result;
}

Result fetch_events(const CpuModel& model, const std::string& from, const std::string& folder) {
  Table table{"files", {{"file"}, {"events", Show::count}, {"bytes", Show::count}}};
  std::vector<std::string> notes;
  for (const FetchedList& list :
       fetch_event_lists(model, from.empty() ? std::string(perfmon_url) : from, perfmon_folder(folder))) {
    if (list.bytes > 0) table.rows.push_back({list.path, list.events, list.bytes});
    if (list.bytes == 0) notes.push_back(fmt::format("the source lacks {}, which -M and --topdown need", list.path));
  }
  return {.facts = {{"folder", perfmon_folder(folder)}}, .tables = {table}, .notes = notes};
}

}  // namespace pmukit
