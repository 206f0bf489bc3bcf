// What to tell someone who typed a name that their CPU does not have.
#include <algorithm>
#include <numeric>
#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t most_suggestions = 5;

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// As `0x0408`, `D1H 01H` or `event=0x08`.
bool looks_like_a_code(std::string_view name) {
  const bool only_hex = upper(name).find_first_not_of("0123456789ABCDEFHX .") == std::string::npos;
  return name.find('=') != std::string_view::npos || (only_hex && name.find_first_of("0123456789") != name.npos);
}

}  // namespace

bool Resolver::knows(const std::string& name) {
  const auto found = find(name);
  return found ? found->definition.withheld.empty() : !sub_events(name).empty();
}

std::vector<std::string> Resolver::near_names(const std::string& name) {
  std::vector<std::string> names = software_event_names();
  for (const auto& source : sources_) {
    for (std::string& other : source->names("")) names.push_back(std::move(other));
  }
  const std::string key = name_key(name);
  const std::string family = upper(name.substr(0, name.find('.'))) + ".";
  const std::size_t limit = std::max<std::size_t>(2, key.size() / 4);
  const std::string stem = family.substr(0, family.size() - 1);
  const std::string mask = upper(name.substr(stem.size()));
  std::set<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& other : names) {
    const std::string other_key = name_key(other);
    // As UNC_M_CAS_COUNT_SCH0.RD is for UNC_M_CAS_COUNT.RD, where an event has been split.
    if (!mask.empty() && other_key.starts_with(stem + "_") && upper(other).ends_with(mask)) ranked.emplace(0, other);
    const bool related =
        upper(other).starts_with(family) || (key.size() > 3 && other_key.find(key) != std::string::npos);
    if (!related && std::max(key.size(), other.size()) - std::min(key.size(), other.size()) > limit) continue;
    if (const std::size_t distance = edit_distance(key, other_key); related || distance <= limit)
      ranked.emplace(distance, other);
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, other] : ranked) {
    if (nearest.size() == most_suggestions) break;
    const auto found = find(other);
    if (!found || !try_build(*found).unit.empty()) add_once(nearest, other);
  }
  return nearest;
}

/// Intel's lists have none of perf's, PAPI's and likwid's own words, and no boxes before Sandy Bridge.
bool Resolver::fetch_may_help(const std::string& name) const {
  const bool of_box = upper(name).starts_with("UNC_");
  const auto is_its_list = [&](const auto& one) { return one->kind() == intel_source && one->for_boxes() == of_box; };
  const bool intels_form = name.find_first_of("._") != std::string::npos && name.find('-') == std::string::npos &&
                           !upper(name).starts_with("PAPI_") && !upper(name).starts_with("PERF_COUNT_");
  const auto& files = rules_.event_files;
  const bool has_no_list = of_box && std::count(files.begin(), files.end(), "nehalem-family") > 0;
  return model_.intel() && intels_form && !has_no_list && std::none_of(sources_.begin(), sources_.end(), is_its_list);
}

std::vector<std::string> Resolver::models_with(const std::string& name,
                                               const std::vector<std::string>& candidates) const {
  std::vector<std::string> models;
  for (const std::string& other : candidates) {
    const CpuModel model = parse_model(other);
    for (const CoreType type : core_types(model)) {
      try {
        Resolver resolver(model, type, {}, nullptr, {.perfmon_folder = options_.perfmon_folder});
        if (!resolver.knows(name)) continue;
        models.push_back(model.hybrid ? fmt::format("{} ({})", other, resolver.rules_.core.perf_name) : other);
      } catch (const Error&) {
        // A broken list of another model is no reason to withhold the answer about this one.
      }
    }
  }
  return models;
}

void Resolver::unknown(const std::string& name) {
  std::string message = fmt::format("{} has no event '{}'", rules_.model, name);
  if (translating_ > 0) throw UnknownEvent(message, {});
  if (model_.hybrid) message += fmt::format(" on {}", rules_.core.perf_name);
  // On a hybrid part this is no mistake, so it must be quick.
  if (auto own = models_with(name, model_.hybrid ? std::vector{rules_.model} : std::vector<std::string>());
      !own.empty()) {
    message += fmt::format("; {} has it. Choose that type of core with --core-type or -C", join(own, ", "));
    throw UnknownEvent(message, std::move(own));
  }
  if (looks_like_a_code(name)) {
    throw UnknownEvent(
        message + ".\nEvent 0x08 with umask 0x04 is written 08H/04H, r0408 or cpu/event=0x08,umask=0x04/.", {});
  }
  if (const auto near = near_names(name); !near.empty()) message += fmt::format(". Did you mean {}?", join(near, ", "));
  if (!message.ends_with('?')) message += '.';
  std::vector<std::string> models = models_with(name, model_names());
  if (!models.empty()) message += fmt::format("\nThese CPUs have it: {}.", join(models, ", "));
  if (fetch_may_help(name)) {
    message +=
        fmt::format("\nIntel's lists know more names; get them with `pmukit events fetch --model {}`.", model_.id());
  }
  throw UnknownEvent(message, std::move(models));
}

}  // namespace pmukit
