#include "pmukit/tools/profile/further_columns.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

void add_differences(const Reduction& reduction, std::vector<FurtherColumn>& columns) {
  const auto is_compared = [](const ReducedEvent& event) { return event.baseline.has_value(); };
  if (std::none_of(reduction.events().begin(), reduction.events().end(), is_compared)) return;
  columns.push_back({{"difference", Show::count}, is_compared, [&](Reduction::RowId row, const ReducedEvent& event) {
                       return event.baseline ? Value(reduction.difference(row, event)) : Value();
                     }});
  columns.push_back(
      {{"share_difference", Show::percent}, is_compared, [&](Reduction::RowId row, const ReducedEvent& event) {
         if (!event.baseline) return Value();
         const ReducedEvent& before = reduction.events()[*event.baseline];
         return Value(event.share(reduction.totals(row, event)) - before.share(reduction.totals(row, before)));
       }});
}

void add_allocation_sizes(const Reduction& reduction, std::size_t key, std::vector<FurtherColumn>& columns) {
  using Site = AllocationLog::Site;
  Profiles& profiles = reduction.profiles();
  const auto made = std::make_shared<std::map<std::pair<const Profile*, std::uint64_t>, Site>>();
  for (const Profile& profile : profiles.files()) {
    const std::optional<AllocationLog>& log = profile.file().header().allocations;
    if (!log) continue;
    for (const Site& site : log->sites) {
      Site& sum = (*made)[{&profile, profiles.vocabulary().allocation_value(profile, site)}];
      sum.objects += site.objects;
      sum.bytes += site.bytes;
      sum.largest = std::max(sum.largest, site.largest);
    }
  }
  profiles.vocabulary().settle();
  const auto file_of = [&](const ReducedEvent& event) { return profiles.events()[event.index].profile; };
  const auto is_last_of_file = [&, file_of](const ReducedEvent& event) {
    return std::none_of(
        &event + 1, reduction.events().data() + reduction.events().size(),
        [&](const ReducedEvent& later) { return later.totals.samples != 0 && file_of(later) == file_of(event); });
  };
  const auto add = [&](const char* name, std::uint64_t Site::*member) {
    columns.push_back(
        {{name, Show::count}, is_last_of_file, [=, &reduction](Reduction::RowId row, const ReducedEvent& event) {
           const auto found = made->find({file_of(event), reduction.value(row, key)});
           return found != made->end() ? Value(found->second.*member) : Value();
         }});
  };
  add("size", &Site::largest);
  add("objects", &Site::objects);
  add("bytes", &Site::bytes);
}

/// The node that most of a row's samples lay on, among those whose node is known.
struct MainNode {
  std::uint64_t node = 0, samples = 0, all_samples = 0;
};

std::vector<std::uint64_t> row_and_event(const Reduction& reduction, Reduction::RowId row, std::size_t keys,
                                         const ReducedEvent& event) {
  std::vector<std::uint64_t> values{event.index};
  for (std::size_t key = 0; key < keys; ++key) values.push_back(reduction.value(row, key));
  return values;
}

void add_nodes(const Reduction& reduction, std::vector<FurtherColumn>& columns) {
  const auto has_nodes = [](const ReducedEvent& event) { return event.recorded->has(PERF_SAMPLE_PHYS_ADDR); };
  const bool single_addresses = reduction.key_index(Key::Kind::address_space).has_value();
  if (std::none_of(reduction.events().begin(), reduction.events().end(), has_nodes) || single_addresses) return;
  ReportOptions options = reduction.options();
  options.by.emplace_back("node");
  std::tie(options.top, options.sort, options.percentiles) = std::tuple(0, "key", false);
  const Reduction by_node(reduction.profiles(), options);
  const std::size_t keys = reduction.keys().size();
  const auto nodes = std::make_shared<std::map<std::vector<std::uint64_t>, MainNode>>();
  for (const Reduction::RowId row : by_node.rows()) {
    for (const ReducedEvent& event : by_node.events()) {
      const std::uint64_t samples = by_node.totals(row, event).samples;
      if (samples == 0 || by_node.value(row, keys) == perf_data::no_id) continue;
      MainNode& main = (*nodes)[row_and_event(by_node, row, keys, event)];
      if (samples > main.samples) main = {by_node.value(row, keys), samples, main.all_samples};
      main.all_samples += samples;
    }
  }
  const auto is_located = [nodes](const ReducedEvent& event) {
    const auto first = nodes->lower_bound({event.index});
    return first != nodes->end() && first->first[0] == event.index;
  };
  const auto add = [&](Column column, Value (*value_of)(const MainNode&)) {
    columns.push_back({std::move(column), is_located, [=, &reduction](Reduction::RowId row, const ReducedEvent& event) {
                         const auto found = nodes->find(row_and_event(reduction, row, keys, event));
                         return found != nodes->end() ? value_of(found->second) : Value();
                       }});
  };
  add({"node"}, [](const MainNode& main) { return Value(main.node); });
  add({"on_node", Show::percent}, [](const MainNode& main) {
    return Value(static_cast<double>(main.samples) / static_cast<double>(main.all_samples));
  });
}

}  // namespace

std::vector<FurtherColumn> further_columns(const Reduction& reduction) {
  std::vector<FurtherColumn> columns;
  if (reduction.options().inclusive) {
    columns.push_back({{"self", Show::percent},
                       [](const ReducedEvent& /*event*/) { return true; },
                       [&](Reduction::RowId row, const ReducedEvent& event) {
                         return event.share(reduction.own_totals(row, event));
                       }});
  }
  add_differences(reduction, columns);
  if (const auto key = reduction.key_index(Key::Kind::allocation)) {
    if (!reduction.key_index(Key::Kind::node)) add_nodes(reduction, columns);
    add_allocation_sizes(reduction, *key, columns);
  }
  return columns;
}

}  // namespace pmukit
