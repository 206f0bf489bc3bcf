#include "pmukit/tools/validate/likeness.hpp"

#include <algorithm>
#include <cmath>

namespace pmukit {
namespace {

/// Events are counted in different runs, between which even a steady kernel varies a little.
constexpr double share_between_runs = 0.02;

/// `rate_on` gives the other side's rate on a kernel.
template <typename RateOn>
bool agrees_with(const Rates& rates, RateOn rate_on) {
  bool both_count = false;
  for (std::size_t kernel = 0; kernel < rates.size(); ++kernel) {
    const std::optional<Slope> own = rates[kernel], other = rate_on(kernel);
    if (!own || !other) continue;
    if (rates_differ(*own, *other, share_between_runs)) return false;
    both_count = both_count || (own->value > 0 && other->value > 0);
  }
  return both_count;
}

bool exceeds_somewhere(const Rates& part, const Rates& whole) {
  for (std::size_t kernel = 0; kernel < part.size(); ++kernel) {
    const std::optional<Slope> own = part[kernel], other = whole[kernel];
    if (own && other && own->value > other->value && rates_differ(*own, *other, share_between_runs)) return true;
  }
  return false;
}

}  // namespace

bool rates_differ(const Slope& a, const Slope& b, double share) {
  // On one of 70 kernels a 95% interval is bound to miss, so it is taken twice.
  return std::abs(a.value - b.value) > share * std::max(a.value, b.value) + 2 * std::hypot(a.error, b.error);
}

bool are_alike(const Rates& a, const Rates& b) {
  return agrees_with(a, [&](std::size_t kernel) { return b[kernel]; });
}

std::vector<std::pair<std::size_t, std::size_t>> pairs_that_add_up(const Rates& whole,
                                                                   std::span<const Rates* const> parts) {
  constexpr std::size_t most_tried = 100;
  std::vector<std::size_t> tried;
  for (std::size_t part = 0; part < parts.size() && tried.size() < most_tried; ++part) {
    const auto is_like = [&](std::size_t other) { return are_alike(*parts[part], *parts[other]); };
    if (exceeds_somewhere(*parts[part], whole) || are_alike(*parts[part], whole)) continue;
    if (std::none_of(tried.begin(), tried.end(), is_like)) tried.push_back(part);
  }
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t i = 0; i < tried.size(); ++i) {
    for (std::size_t j = i + 1; j < tried.size(); ++j) {
      const auto sum_on = [&](std::size_t kernel) {
        std::optional<Slope> sum = (*parts[tried[i]])[kernel];
        const std::optional<Slope> other = (*parts[tried[j]])[kernel];
        if (!sum || !other) return std::optional<Slope>();
        sum->add(*other);
        return sum;
      };
      if (agrees_with(whole, sum_on)) pairs.emplace_back(tried[i], tried[j]);
    }
  }
  return pairs;
}

}  // namespace pmukit
