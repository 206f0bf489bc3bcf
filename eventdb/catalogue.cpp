#include "pmukit/eventdb/catalogue.hpp"

#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

std::string place_prefix(const Piece& piece) { return piece.place.empty() ? "" : piece.place + ": "; }

/// Runs `action`, and names the event and its line in any error.
template <typename Action>
auto about_event(const Piece& piece, Action action) {
  try {
    return action();
  } catch (const UnknownEvent& error) {
    throw UnknownEvent(place_prefix(piece) + error.what(), error.models());
  } catch (const Error& error) {
    constexpr std::size_t shown = 120;
    throw Error(error.fault(), fmt::format("{}event '{}{}': {}", place_prefix(piece), piece.text.substr(0, shown),
                                           piece.text.size() > shown ? "..." : "", error.what()));
  }
}

void require_complete(const Event& event, const Piece& piece = {}) {
  if (!event.incomplete.empty()) bad_input("{}event '{}': {}", place_prefix(piece), event.name, event.incomplete);
}

/// The events of a piece or of its members, each of which `check` may refuse.
template <typename Check>
std::vector<Event> events_of(Resolver& resolver, std::string_view text, Check check) {
  const auto members = group_members(text);
  std::vector<Event> events;
  for (const Piece& piece : members.value_or(std::vector{read_piece(text)})) {
    for (Event& event : about_event(piece, [&] { return resolver.resolve(piece.text); })) {
      check(event, piece);
      event.group = members ? 1 : 0;
      event.weak_group = members && (event.weak_group || piece.weak);
      events.push_back(std::move(event));
    }
  }
  return events;
}

}  // namespace

Catalogue::Catalogue(const CpuModel& model, CoreType type, const CorePmu& core, const BoxEncoder* boxes,
                     const CatalogueOptions& options)
    : resolver_(std::make_unique<Resolver>(model, type, core, boxes, options)) {}
Catalogue::Catalogue(Catalogue&&) noexcept = default;
Catalogue::~Catalogue() = default;

std::vector<Event> Catalogue::inspect(std::string_view text) const {
  return events_of(*resolver_, text, [](const Event&, const Piece&) {});
}

std::vector<Event> Catalogue::resolve(std::string_view text) const {
  return events_of(*resolver_, text, require_complete);
}

Event Catalogue::load_latency(std::uint64_t threshold) const {
  const CorePmu& core = resolver_->rules().core;
  if (!core.latency) refuse("no load-latency event is known for this CPU ({})", core.generation);
  const Event loads{.name = "mem-loads",
                    .encoding = {core.latency->code},
                    .kernel = resolver_->counts_kernel_by_default(),
                    .source = std::string(built_in_source),
                    .description = fmt::format("Sampled loads that take more than {} cycles", threshold),
                    .known_as = "mem-loads"};
  return with_field(loads, {"ldlat", threshold});
}

Event Catalogue::with_field(const Event& event, const FieldValue& change) const {
  Event changed = about_event({event.name}, [&] {
    const auto term = term_of_modifier(change.field);
    if (!term) bad_input("'{}' is not a field of an event", change.field);
    return resolver_->with_field(event, {*term, change.value});
  });
  changed.name += fmt::format(":{}={}", change.field, change.value);
  require_complete(changed);
  return changed;
}

Event Catalogue::with_field(std::string_view text, std::string_view field, std::uint64_t value) const {
  const std::vector<Event> events = inspect(text);
  if (events.size() != 1) bad_input("'{}' stands for {} events on this core; name one", text, events.size());
  return with_field(events.front(), {std::string(field), value});
}

bool Catalogue::has_intel_list() const { return resolver_->has_intel_list(); }

}  // namespace pmukit
