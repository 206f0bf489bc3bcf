#pragma once

#include <map>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/core_event.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/eventdb/spelling.hpp"
#include "pmukit/eventdb/tool_names.hpp"

namespace pmukit {

/// Turns a spelling into events, through the sources. It is the inside of a Catalogue.
class Resolver {
 public:
  struct Found {
    Definition definition;
    Source* source = nullptr;
  };

  Resolver(const CpuModel& model, CoreType type, const CorePmu& core, const BoxEncoder* boxes,
           const CatalogueOptions& options);

  /// One event or its sub-events.
  [[nodiscard]] std::vector<Event> resolve(std::string_view text);
  [[nodiscard]] Event with_field(Event event, const FieldValue& change);
  /// The event of a definition, with no modifiers.
  [[nodiscard]] Event build(const Found& found);
  /// As build, but an event that cannot be encoded comes back with no unit, and Event::incomplete says why.
  [[nodiscard]] Event try_build(const Found& found);
  /// A resolver for the same CPU that has none of Intel's lists.
  [[nodiscard]] Resolver without_intel_lists() const;
  /// The first source's definition, leaving out those that are being expanded.
  [[nodiscard]] std::optional<Found> find(std::string_view name, bool with_libpfm = true);
  /// The names that have a unit mask after this one.
  [[nodiscard]] std::vector<std::string> sub_events(const std::string& name);
  /// Documented events of a source, among them all with this event code. They are built once.
  [[nodiscard]] const std::vector<Event>& named_with_code(Source& source, std::uint8_t code);

  [[nodiscard]] const CoreRules& rules() const { return rules_; }
  [[nodiscard]] const SourceList& sources() const { return sources_; }
  [[nodiscard]] bool counts_kernel_by_default() const { return options_.kernel_by_default; }
  [[nodiscard]] bool has_boxes() const { return boxes_ != nullptr; }
  [[nodiscard]] bool has_intel_list() const;

 private:
  /// An event whose bits can still change.
  struct Draft {
    Event event;
    std::optional<CoreDraft> core;
    std::optional<BoxEventSpec> box;
    std::string box_place;  ///< The box that was typed around a name: "uncore_imc_0", "MBOX0".
    std::vector<Draft> terms;
    std::optional<std::uint32_t> counters;
    std::optional<CounterChoice> choice;
    Spelling modes;
  };

  [[nodiscard]] std::vector<Draft> draft(std::string_view text);
  [[nodiscard]] Draft draft_raw(std::string_view text, const Spelling& spelling);
  [[nodiscard]] Draft draft_found(const Found& found);
  [[nodiscard]] Draft draft_text(const Definition& definition);
  void modify(Draft& draft, const Spelling& spelling, bool named) const;
  [[nodiscard]] Event finish(const Draft& draft);
  void finish_core(CoreDraft core, Event& event);
  [[nodiscard]] Event finish_box(const Draft& draft) const;
  [[nodiscard]] const BoxEncoder& boxes() const;
  [[nodiscard]] static bool is_core_pmu(std::string_view pmu);
  [[nodiscard]] std::string advice_on_lists() const;

  // In name_lookup.cpp.
  [[nodiscard]] std::vector<Draft> draft_named(std::string_view text, Spelling& spelling);
  [[nodiscard]] std::vector<Draft> look_up(std::string_view text, Spelling& spelling, const std::string& box);
  [[nodiscard]] std::vector<Draft> draft_sub_events(const Spelling& spelling);
  [[nodiscard]] std::optional<Draft> draft_translated(std::string_view tool, const Spelling& spelling);
  [[nodiscard]] std::optional<Draft> try_draft(const std::string& text);
  [[nodiscard]] std::optional<Draft> draft_perfs_word(const Spelling& spelling);
  [[nodiscard]] std::optional<Found> find_in_box(const Spelling& spelling, const std::string& box);
  [[nodiscard]] std::optional<Found> find_default(const Spelling& spelling);
  [[nodiscard]] const ToolNames& names_of(std::string_view tool);
  [[nodiscard]] std::string place_of(const Spelling& spelling);
  void check_library_pmu(const Spelling& spelling) const;
  void check_mask_combination(const Found& found);

  // In unknown_name.cpp.
  [[noreturn]] void unknown(const std::string& name);
  [[nodiscard]] bool knows(const std::string& name);
  [[nodiscard]] std::vector<std::string> near_names(const std::string& name);
  [[nodiscard]] bool fetch_may_help(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> models_with(const std::string& name,
                                                     const std::vector<std::string>& candidates) const;

  CpuModel model_;
  CoreType type_;
  CoreRules rules_;
  const BoxEncoder* boxes_;
  CatalogueOptions options_;
  SourceList sources_;
  std::vector<std::pair<const Source*, std::string>> expanding_;
  std::map<std::string, ToolNames, std::less<>> tool_names_;
  int translating_ = 0;  ///< How many of other tools' names are being tried, one inside the other.
  std::map<std::uint8_t, std::vector<CoreDraft>> documented_;  ///< Intel's events, by their code.
  std::map<std::pair<const Source*, std::uint8_t>, std::vector<Event>> named_;
};

}  // namespace pmukit
