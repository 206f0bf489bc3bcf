#include "pmukit/eventdb/catalogue.hpp"

#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Runs `action`, and names the event in any error.
template <typename Action>
auto about_event(std::string_view text, Action action) {
  try {
    return action();
  } catch (const UnknownEvent&) {
    throw;
  } catch (const Error& error) {
    constexpr std::size_t shown = 120;
    throw Error(error.fault(),
                fmt::format("event '{}{}': {}", text.substr(0, shown), text.size() > shown ? "..." : "", error.what()));
  }
}

void require_complete(const Event& event) {
  if (!event.incomplete.empty()) bad_input("event '{}': {}", event.name, event.incomplete);
}

}  // namespace

Catalogue::Catalogue(const CpuModel& model, CoreType type, const CorePmu& core, const BoxEncoder* boxes,
                     const CatalogueOptions& options)
    : resolver_(std::make_unique<Resolver>(model, type, core, boxes, options)) {}
Catalogue::Catalogue(Catalogue&&) noexcept = default;
Catalogue::~Catalogue() = default;

std::vector<Event> Catalogue::inspect(std::string_view text) const {
  const auto members = group_members(text);
  std::vector<Event> events;
  for (const std::string& member : members.value_or(std::vector{std::string(text)})) {
    for (Event& event : about_event(member, [&] { return resolver_->resolve(member); })) {
      event.group = members ? 1 : 0;
      events.push_back(std::move(event));
    }
  }
  return events;
}

std::vector<Event> Catalogue::resolve(std::string_view text) const {
  std::vector<Event> events = inspect(text);
  for (const Event& event : events) require_complete(event);
  return events;
}

Event Catalogue::load_latency(std::uint64_t threshold) const {
  const CorePmu& core = resolver_->rules().core;
  if (!core.latency) refuse("no load-latency event is known for this CPU ({})", core.generation);
  const std::string text = fmt::format("cpu/config={:#x},ldlat={}/", core.latency->code, threshold);
  Event event = resolver_->resolve(text).front();
  event.name = fmt::format("mem-loads:ldlat={}", threshold);
  event.known_as = "mem-loads";
  event.description = fmt::format("Sampled loads that take more than {} cycles", threshold);
  event.source = built_in_source;
  event.raw = false;
  return event;
}

Event Catalogue::with_field(std::string_view text, std::string_view field, std::uint64_t value) const {
  const std::string modifier = fmt::format("{}={}", field, value);
  Event event = about_event(text, [&] {
    const Spelling spelling = parse_spelling("r1:" + modifier);
    if (spelling.terms.size() != 2) bad_input("'{}' is not a field of an event", field);
    std::vector<Event> events = resolver_->resolve(text, spelling.terms.back());
    if (events.size() != 1) bad_input("it stands for {} events on this core; name one", events.size());
    return std::move(events.front());
  });
  event.name += ":" + modifier;
  require_complete(event);
  return event;
}

bool Catalogue::has_intel_list() const { return resolver_->has_intel_list(); }

std::vector<std::string> split_all_events(std::span<const std::string> lists) {
  std::vector<std::string> texts;
  for (const std::string& list : lists) {
    for (std::string& text : split_events(list)) texts.push_back(std::move(text));
  }
  return texts;
}

}  // namespace pmukit
