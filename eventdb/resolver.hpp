#pragma once

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/core_event.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/eventdb/spelling.hpp"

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

  /// One event or its sub-events, with `replacement` laid over each.
  [[nodiscard]] std::vector<Event> resolve(std::string_view text, const std::optional<Term>& replacement = {});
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

  [[nodiscard]] const CoreRules& rules() const { return rules_; }
  [[nodiscard]] const SourceList& sources() const { return sources_; }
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
  [[nodiscard]] std::vector<Draft> draft_named(std::string_view text, Spelling& spelling);
  [[nodiscard]] Draft draft_found(const Found& found);
  [[nodiscard]] Draft draft_text(const Definition& definition);
  [[nodiscard]] std::optional<Found> find_in_box(const Spelling& spelling, const std::string& box);
  void modify(Draft& draft, const Spelling& spelling, bool named) const;
  [[nodiscard]] Event finish(const Draft& draft) const;
  static void forget_field(BoxEventSpec& spec, const std::string& field);
  [[nodiscard]] Event finish_box(const Draft& draft) const;
  [[nodiscard]] const BoxEncoder& boxes() const;
  [[nodiscard]] std::string advice_on_lists() const;
  [[nodiscard]] bool is_core_pmu(std::string_view pmu) const;
  [[nodiscard]] std::string place_of(const Spelling& spelling) const;
  void check_mask_combination(const Found& found);

  // In unknown_name.cpp.
  [[noreturn]] void unknown(const std::string& name);
  [[nodiscard]] bool knows(const std::string& name);
  [[nodiscard]] std::vector<std::string> near_names(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> models_with(const std::string& name,
                                                     const std::vector<std::string>& candidates) const;

  CpuModel model_;
  CoreType type_;
  CoreRules rules_;
  const BoxEncoder* boxes_;
  CatalogueOptions options_;
  SourceList sources_;
  std::vector<std::pair<const Source*, std::string>> expanding_;
};

}  // namespace pmukit
