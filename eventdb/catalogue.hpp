#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/box_encoder.hpp"
#include "pmukit/eventdb/event.hpp"
#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

class Resolver;

/// A name that this model does not have.
class UnknownEvent : public Error {
 public:
  UnknownEvent(const std::string& message, std::vector<std::string> models)
      : Error(Fault::bad_input, message), models_(std::move(models)) {}
  /// The models that do have it.
  [[nodiscard]] const std::vector<std::string>& models() const { return models_; }

 private:
  std::vector<std::string> models_;
};

/// What a well-known event really counts on a core, in our own words; empty for any other name.
[[nodiscard]] std::string event_meaning(std::string_view name, const Lineage& core = {});

/// Whether a name is one of Intel's kind, and not perf's or PAPI's word for some event.
[[nodiscard]] bool is_documented_name(const Event& event);
/// Whether two events of one unit select the same thing, by any of their encodings.
[[nodiscard]] bool same_bits(const Event& a, const Event& b);

struct Disagreement {
  Event intel;
  std::vector<std::uint64_t> libpfm;  ///< The control without privilege, interrupt and enable bits; then extra words.
  std::string remedy;                 ///< What happens without Intel's lists: "corrected", "withheld" or "none".
};

struct CatalogueOptions {
  std::vector<std::string> event_files;  ///< --events
  std::string perfmon_folder;            ///< --perfmon; if empty, $PMUKIT_PERFMON or where `events fetch` puts them.
  bool kernel_by_default = true;         ///< Whether an event with neither :u nor :k also counts kernel mode.
};

/// Cuts the text of one -e option into events, at the commas outside `/../` and `{..}`, and expands `@FILE`.
[[nodiscard]] std::vector<std::string> split_events(std::string_view list);
/// The same for several options.
[[nodiscard]] std::vector<std::string> split_all_events(std::span<const std::string> lists);
/// Resolves `task-clock`, `page-faults:u` and the like, which need no catalogue; nothing for any other text.
[[nodiscard]] std::optional<Event> software_event(std::string_view text, bool kernel_by_default = true);
[[nodiscard]] std::vector<std::string> software_event_names();

/// Every event of one type of core, and of its model's boxes. A source is opened only when a name needs it.
class Catalogue {
 public:
  /// `boxes` may be null, and must outlive the catalogue.
  Catalogue(const CpuModel& model, CoreType type, const CorePmu& core, const BoxEncoder* boxes,
            const CatalogueOptions& options);
  Catalogue(Catalogue&&) noexcept;
  ~Catalogue();

  /// The events of one piece from split_events: several for a `{group}`, all with group 1, or for a name without its
  /// umask. Core events typed for another type of core of this model (`cpu_atom/../`) are left out.
  [[nodiscard]] std::vector<Event> resolve(std::string_view text) const;
  /// As resolve, but an event that cannot be counted as it stands is returned, with Event::incomplete.
  [[nodiscard]] std::vector<Event> inspect(std::string_view text) const;
  /// Load latency above `threshold`, by this core's recipe. Refuses if the core has none.
  [[nodiscard]] Event load_latency(std::uint64_t threshold) const;
  /// An event of this catalogue with one field (cmask, umask, ldlat, thresh, a filter...) replaced. It gets the checks
  /// and constraints of any other event, and the field is added to its name.
  [[nodiscard]] Event with_field(const Event& event, const FieldValue& change) const;
  /// The same for the one event of a text, which may be incomplete without that field.
  [[nodiscard]] Event with_field(std::string_view text, std::string_view field, std::uint64_t value) const;

  /// Every name that `wanted` accepts, each from the first source that has it. One that
  /// cannot be encoded has no unit, and Event::incomplete says why.
  [[nodiscard]] std::vector<Event> list(const std::function<bool(const std::string&)>& wanted) const;
  /// The first description that any source has for a name.
  [[nodiscard]] std::string description_of(std::string_view name) const;
  /// The documented events with the unit, event code and umask of `event`, from the first source that has any.
  /// They last as long as the catalogue.
  [[nodiscard]] std::vector<const Event*> relatives(const Event& event) const;
  /// The names to which Intel's lists and libpfm4 give different bits.
  [[nodiscard]] std::vector<Disagreement> disagreements() const;
  /// Whether Intel's core list for this model is at hand.
  [[nodiscard]] bool has_intel_list() const;

 private:
  std::unique_ptr<Resolver> resolver_;
};

}  // namespace pmukit
