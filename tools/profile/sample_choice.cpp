#include "pmukit/tools/profile/sample_choice.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

/// Names hold brackets and stars of their own, so the very text matches too.
bool matches(const std::string& pattern, const std::string& text, bool any_case = false) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), any_case ? FNM_CASEFOLD : 0) == 0;
}

/// Whether a list such as "0-3,8" or "0x1000-0x1fff" has a number from `first` to `last`; nothing if it is no list.
std::optional<bool> lists_number(std::string_view list, std::uint64_t first, std::uint64_t last) {
  bool listed = false;
  for (const std::string_view part : split(list, ',')) {
    const auto ends = split(part, '-');
    const auto low = to_number(ends.front());
    const auto high = to_number(ends.back());
    if (!low || !high || ends.size() > 2) return std::nullopt;
    listed = listed || (*low <= last && *high >= first);
  }
  return listed;
}

bool label_matches(const Key& key, std::uint64_t value, const Label& label, const std::string& pattern) {
  using Kind = Key::Kind;
  if (key.kind == Kind::source || key.kind == Kind::snoop || key.kind == Kind::tlb)
    return matches(pattern, label.name, true);
  if (key.is_named() || key.kind == Kind::stack) return names_label(pattern, label);
  const std::uint64_t number = key.number_of(value);
  if (const auto listed = lists_number(pattern, number, number + key.bytes - 1)) return *listed;
  return matches(pattern, label.name) || matches(pattern, label.name.substr(label.name.find(':') + 1));
}

/// "KEY=PATTERN" or "KEY!=PATTERN".
struct TypedCondition {
  Key key;
  bool wanted;
  std::string_view pattern;
};

TypedCondition parse_condition(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0 || trim(text.substr(equals + 1)).empty()) {
    bad_input("--where takes KEY=PATTERN or KEY!=PATTERN, not '{}'", text);
  }
  const bool wanted = text[equals - 1] != '!';
  return {Key::parse(text.substr(0, wanted ? equals : equals - 1)), wanted, trim(text.substr(equals + 1))};
}

}  // namespace

bool names_label(const std::string& pattern, const Label& label) {
  const std::string place = label.line != 0 ? fmt::format("{}:{}", label.file, label.line) : label.file;
  const bool before_parameters = label.name.starts_with(pattern + "(");
  return matches(pattern, label.name) || before_parameters || matches(pattern, place) || label.is_printed_as(pattern);
}

Callers SampleChoice::callers(std::span<const Key> keys) const {
  const auto asks = [](const std::string& text) { return parse_condition(text).key.needs_stacks(); };
  return any_needs_stacks(keys) || std::any_of(where.begin(), where.end(), asks) ? Callers::followed : Callers::skipped;
}

std::vector<std::size_t> SampleChoice::chosen_events(const Profiles& profiles) const {
  std::vector<std::size_t> chosen;
  std::vector<std::string> names;
  for (const Profiles::Event& event : profiles.events()) names.push_back(event.name);
  for (const std::string& pattern : events.empty() ? std::vector<std::string>{"*"} : events) {
    bool found = false;
    for (std::size_t index = 0; index < names.size(); ++index) {
      const std::string& own = profiles.events()[index].recorded->name;
      if (!matches(pattern, names[index], true) && !matches(pattern, own, true) && !matches(pattern + ":*", own, true))
        continue;
      found = true;
      if (std::find(chosen.begin(), chosen.end(), index) == chosen.end()) chosen.push_back(index);
    }
    if (!found) bad_input("no recorded event matches '{}'. There are: {}", pattern, printable(join(names, ", ")));
  }
  return chosen;
}

SampleFilter::SampleFilter(const SampleChoice& choice, Profiles& profiles, const Profile& profile)
    : profiles_(profiles),
      events_(profile.file().header().events.size()),
      plain_(choice.events.empty() && choice.min_latency == 0 && choice.time.empty()),
      min_latency_(choice.min_latency) {
  for (const std::size_t event : choice.chosen_events(profiles)) {
    if (profiles.events()[event].profile == &profile) events_[event - profile.first_event()] = true;
  }
  for (const std::string& text : choice.where) add_condition(text, profile);
  if (!choice.time.empty()) set_time(choice.time, profile.file());
}

void SampleFilter::add_condition(std::string_view text, const Profile& profile) {
  const TypedCondition typed = parse_condition(text);
  typed.key.prepare(profiles_);
  const auto same = std::find_if(conditions_.begin(), conditions_.end(), [&](const Condition& other) {
    return other.key.kind == typed.key.kind && other.key.bytes == typed.key.bytes && other.wanted == typed.wanted;
  });
  Condition& condition =
      same != conditions_.end()
          ? *same
          : conditions_.emplace_back(Condition{typed.key, typed.wanted, {}, {typed.key, profiles_, profile}});
  condition.patterns.emplace_back(typed.pattern);
}

void SampleFilter::set_time(std::string_view text, const PerfFile& file) {
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos) bad_input("--time takes FROM..TO in seconds, not '{}'", text);
  if (!file.timed()) bad_input("--time needs samples with times, and {} was recorded without them", file.name());
  std::uint64_t start = UINT64_MAX;
  for (const PerfFile::Chunk& chunk : file.chunks()) start = std::min(start, chunk.earliest);
  const auto moment = [&](std::string_view seconds, std::uint64_t absent) {
    return seconds.empty() ? absent : start + static_cast<std::uint64_t>(parse_real(seconds, "--time", 0, 1e9) * 1e9);
  };
  from_ = moment(trim(text.substr(0, dots)), 0);
  until_ = moment(trim(text.substr(dots + 2)), UINT64_MAX);
  if (from_ > until_ && !file.chunks().empty()) bad_input("--time '{}' ends before it starts", text);
}

bool SampleFilter::passes(Condition& condition, std::uint64_t value) {
  const auto [entry, added] = condition.verdicts.try_emplace(value);
  if (added) {
    const auto lock = profiles_.lock();
    const Label label = profiles_.vocabulary().label(condition.key, value);
    const auto fits = [&](const std::string& pattern) { return label_matches(condition.key, value, label, pattern); };
    entry->second = std::any_of(condition.patterns.begin(), condition.patterns.end(), fits) == condition.wanted;
  }
  return entry->second;
}

void SampleFilter::apply(std::vector<Sample>& samples) {
  if (!plain_) {
    std::erase_if(samples, [&](const Sample& sample) {
      return !events_[sample.event] || sample.weight < min_latency_ || sample.time < from_ || sample.time > until_;
    });
  }
  for (Condition& condition : conditions_) {
    const auto values = condition.reader.read(samples);
    std::size_t kept = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (passes(condition, values[i])) samples[kept++] = samples[i];
    }
    samples.resize(kept);
  }
}

}  // namespace pmukit
