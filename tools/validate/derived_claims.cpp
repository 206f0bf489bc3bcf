#include "pmukit/tools/validate/derived_claims.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <map>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Events of one pass start and stop together, so only rounding and the edges of a run lie between them.
constexpr double same_pass_tolerance = 0.01;
constexpr double separate_runs_tolerance = 0.25;

using Listed = std::vector<const Event*>;

std::uint64_t field_of(const Event& event, const Field& field) { return field.get(event.encoding.config); }
std::uint64_t threshold_of(const Event& event) { return field_of(event, evtsel::counter_mask); }
bool is_inverted(const Event& event) { return field_of(event, evtsel::invert) != 0; }
bool counts_edges(const Event& event) { return field_of(event, evtsel::edge) != 0; }

std::uint64_t mask_bits() { return evtsel::umask.mask() | evtsel::umask2.mask(); }
std::uint64_t mask_of(const Event& event) { return event.encoding.config & mask_bits(); }
std::uint64_t comparison_bits() { return evtsel::counter_mask.mask() | evtsel::invert.mask() | evtsel::edge.mask(); }

bool equal_but_for(std::uint64_t bits, const Event& a, const Event& b) {
  return ((a.encoding.config ^ b.encoding.config) & ~bits) == 0 && a.encoding.extra == b.encoding.extra;
}

bool says(const Event& event, std::string_view words) {
  return lower(event.description).find(words) != std::string::npos;
}

bool is_deprecated(const Event& event) { return says(event, "deprecated"); }
std::string_view family_of(const Event& event) { return std::string_view(event.name).substr(0, event.name.find('.')); }

/// Whether the whole's name or description tells of a part: WALK_COMPLETED of WALK_COMPLETED_4K by its name, or
/// "128-bit packed single and 256-bit packed double" of 128B_PACKED_SINGLE by each of its words.
bool tells_of(const Event& whole, const Event& part) {
  if (part.name.starts_with(whole.name + "_")) return true;
  if (family_of(whole) != family_of(part) || family_of(part) == part.name) return false;
  const std::string said = upper(whole.name + " " + whole.description);
  const auto words = split(std::string_view(part.name).substr(family_of(part).size() + 1), '_');
  return std::all_of(words.begin(), words.end(), [&](std::string_view word) {
    const bool is_width = word.size() > 1 && std::isdigit(word.front()) != 0 && word.back() == 'B';
    return said.find(is_width ? word.substr(0, word.size() - 1) : word) != std::string::npos;
  });
}

/// "X.LATENCY_GE_" and 16 of X.LATENCY_GE_16, whose threshold lies in an extra register.
std::optional<std::pair<std::string_view, std::uint64_t>> named_threshold(const Event& event) {
  const std::string_view stem = std::string_view(event.name).substr(0, event.name.rfind('_') + 1);
  const auto number = to_number(std::string_view(event.name).substr(stem.size()), 10);
  const bool is_threshold = stem.ends_with("_GE_") || stem.ends_with("_GT_") || stem.ends_with("_THRESHOLD_");
  if (!number || !is_threshold || event.encoding.extra.empty()) return std::nullopt;
  return std::pair(stem, *number);
}

class Derivation {
 public:
  Derivation(const ClaimSet& claims, int counters) : claims_(claims), counters_(counters) {}

  /// `names` are all those of one event code.
  void add_code(Listed names) {
    std::stable_partition(names.begin(), names.end(), [](const Event* event) { return !is_deprecated(*event); });
    distinct_.clear();
    for (const Event* event : names) {
      const Event* first = find([&](const Event& other) { return other.encoding == event->encoding; });
      if (first != nullptr) add_alias(*event, *first);
      if (first == nullptr) distinct_.push_back(event);
    }
    for (const Event* event : distinct_) {
      add_sum(*event);
      add_named_threshold(*event);
      // With AnyThread an event also counts while this thread is not in user mode, or is halted.
      if (threshold_of(*event) == 0 || field_of(*event, evtsel::any_thread) != 0) continue;
      if (counts_edges(*event)) {
        add_edges(*event);
      } else if (is_inverted(*event)) {
        add_inverse(*event);
      } else {
        add_thresholds(*event);
      }
    }
  }

  std::vector<Claim> take() { return std::move(derived_); }

 private:
  struct Relation {
    std::string_view basis;
    std::string left, right;
    Bound bound = Bound::exactly;
    double times = 1;
    bool firm = true;
  };

  template <typename Test>
  [[nodiscard]] const Event* find(Test test) const {
    const auto found = std::find_if(distinct_.begin(), distinct_.end(), [&](const Event* one) { return test(*one); });
    return found != distinct_.end() ? *found : nullptr;
  }

  /// The listed form of the same code and mask with this threshold, and neither inverted nor of edges.
  [[nodiscard]] const Event* plain_form(const Event& event, std::uint64_t threshold) const {
    return find([&](const Event& other) {
      return equal_but_for(comparison_bits(), event, other) &&
             (other.encoding.config & comparison_bits()) == evtsel::counter_mask.set(0, threshold);
    });
  }

  /// The same by name, which where the list has none is that of its base with a modifier; empty with no base either.
  [[nodiscard]] std::string plain_name(const Event& event) const {
    if (const Event* listed = plain_form(event, threshold_of(event))) return listed->name;
    const Event* base = plain_form(event, 0);
    return base != nullptr ? fmt::format("{}:c{}", base->name, threshold_of(event)) : "";
  }

  /// Whether so many events with the constraints of this one can share a pass.
  [[nodiscard]] bool fit_together(const Event& like, std::size_t events) const {
    return events <= static_cast<std::size_t>(like.taken_alone ? 1 : std::min(std::popcount(like.counters), counters_));
  }

  /// `general_events` are those of the relation that need a general counter.
  void add(const Event& about, std::size_t general_events, const Relation& relation) {
    Claim claim{.form = Claim::Form::relation, .event = relation.left, .other = relation.right};
    claim.name = fmt::format("{} {} {}", relation.left, to_string(relation.bound), relation.right);
    claim.basis = relation.basis;
    claim.derived = true;
    claim.same_pass = fit_together(about, general_events);
    claim.tolerance = claim.same_pass ? same_pass_tolerance : separate_runs_tolerance;
    claim.indicative = !relation.firm || !claim.same_pass;
    for (const std::string& kernel : claims_.kernels_that_exercise(about.name))
      claim.counts.push_back({kernel, relation.times, relation.bound});
    if (!claim.counts.empty()) derived_.push_back(std::move(claim));
  }

  /// Two names that describe different things and share a code are a mistake of the list, which agreement would hide.
  void add_alias(const Event& event, const Event& first) {
    const bool meant = is_deprecated(event) || says(event, "alias") || says(first, "alias") ||
                       event.description == first.description || event.fixed || first.fixed;
    if (meant) add(event, 2, {"list-alias", event.name, first.name});
  }

  /// The largest listed masks within the event's own. There are none if two masks within it overlap in part: its bits
  /// are then two choices, such as a kind of request and a result, and do not add.
  [[nodiscard]] Listed parts_of(const Event& whole) const {
    const auto is_within = [](const Event* part, const Event* other) {
      return part != other && (mask_of(*part) & ~mask_of(*other)) == 0;
    };
    Listed within;
    std::copy_if(distinct_.begin(), distinct_.end(), std::back_inserter(within), [&](const Event* one) {
      return equal_but_for(mask_bits(), whole, *one) && mask_of(*one) != 0 && is_within(one, &whole);
    });
    Listed largest;
    for (const Event* part : within) {
      bool is_largest = true;
      for (const Event* other : within) {
        const bool overlap = other != part && (mask_of(*part) & mask_of(*other)) != 0;
        if (overlap && !is_within(part, other) && !is_within(other, part)) return {};
        is_largest = is_largest && !is_within(part, other);
      }
      if (is_largest) largest.push_back(part);
    }
    return largest;
  }

  void add_sum(const Event& whole) {
    // Above 1, a threshold may be how an event asks for several conditions at once, as those of CYCLE_ACTIVITY do.
    if (threshold_of(whole) > 1 || is_inverted(whole) || counts_edges(whole)) return;
    const Listed parts = parts_of(whole);
    std::uint64_t covered = 0;
    std::vector<std::string> names;
    for (const Event* part : parts) {
      covered |= mask_of(*part);
      names.push_back(part->name);
    }
    if (parts.empty() || covered != mask_of(whole)) return;
    // A cycle in which two parts hold counts once for the whole.
    const bool of_cycles = threshold_of(whole) == 1 || says(whole, "cycle") || says(whole, "clock");
    const bool described = std::all_of(parts.begin(), parts.end(), [&](auto* part) { return tells_of(whole, *part); });
    add(whole, parts.size() + 1,
        {.basis = "list-sum",
         .left = whole.name,
         .right = join(names, " + "),
         .bound = of_cycles ? Bound::at_most : Bound::exactly,
         .firm = described || of_cycles});
  }

  /// A cycle with at least N events has N of its base, and is a cycle with at least fewer.
  void add_thresholds(const Event& event) {
    const std::uint64_t threshold = threshold_of(event);
    add(event, 1, {"list-threshold", event.name, "$cycles", Bound::at_most});
    if (const Event* base = plain_form(event, 0))
      add(event, 2, {"list-threshold", event.name, base->name, Bound::at_most, 1.0 / static_cast<double>(threshold)});
    for (std::uint64_t fewer = threshold - 1; fewer > 0; --fewer) {
      if (const Event* looser = plain_form(event, fewer))
        return add(event, 2, {"list-threshold", event.name, looser->name, Bound::at_most});
    }
  }

  /// Each period starts with a cycle of the condition, and follows a cycle without it.
  void add_edges(const Event& event) {
    const std::string cycles = is_inverted(event) ? "" : plain_name(event);
    if (cycles.empty()) return add(event, 1, {"list-threshold", event.name, "$cycles", Bound::at_most, 0.5});
    add(event, 2, {"list-threshold", event.name, cycles, Bound::at_most});
  }

  void add_inverse(const Event& event) {
    const std::string plain = plain_name(event);
    if (plain.empty()) return add(event, 1, {"list-threshold", event.name, "$cycles", Bound::at_most});
    add(event, 2, {"list-inverse", event.name + " + " + plain, "$cycles"});
  }

  void add_named_threshold(const Event& event) {
    const auto own = named_threshold(event);
    const Event* looser = nullptr;
    std::uint64_t highest = 0;
    for (const Event* other : own ? distinct_ : Listed()) {
      const auto theirs = named_threshold(*other);
      if (!theirs || theirs->first != own->first || theirs->second >= own->second || theirs->second < highest) continue;
      looser = other;
      highest = theirs->second;
    }
    // They need two values in one register, and so never share a pass.
    if (looser != nullptr) add(event, SIZE_MAX, {"list-threshold", event.name, looser->name, Bound::at_most});
  }

  const ClaimSet& claims_;
  int counters_;
  Listed distinct_;  ///< Of the code at hand, the first name of each encoding.
  std::vector<Claim> derived_;
};

}  // namespace

std::vector<Claim> derive_claims(std::span<const Event> listed, const ClaimSet& claims, int counters) {
  std::map<std::uint64_t, Listed> by_code;
  for (const Event& event : listed) {
    // Of what an extra register selects, such as an offcore mask, the list implies nothing but an order of thresholds.
    const bool in_its_code = event.encoding.extra.empty() || named_threshold(event);
    if (event.unit == core_unit && event.terms.empty() && event.incomplete.empty() && in_its_code)
      by_code[field_of(event, evtsel::event)].push_back(&event);
  }
  Derivation derivation(claims, counters);
  for (const auto& [code, names] : by_code) derivation.add_code(names);
  return derivation.take();
}

}  // namespace pmukit
