#include "pmukit/tools/profile/annotate.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/report_parts.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

/// "local DRAM 80%, L3 20%".
std::string sources_text(const InstructionSamples& samples) {
  std::vector<std::pair<MemoryLevel, std::uint64_t>> order(samples.sources.begin(), samples.sources.end());
  std::stable_sort(order.begin(), order.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> parts;
  parts.reserve(order.size());
  for (const auto& [level, count] : order) {
    const double percent = 100 * static_cast<double>(count) / static_cast<double>(samples.totals.samples);
    parts.push_back(fmt::format("{} {}%", to_string(level), percent < 1 ? "<1" : fmt::format("{:.0f}", percent)));
  }
  return join(parts, ", ");
}

double share_within(const ReducedEvent& event, const Totals& part, const Totals& whole) {
  return event.measure(part) != 0 ? event.measure(part) / event.measure(whole) : 0;
}

class ListingTable {
 public:
  ListingTable(const Listings& listings, const Listing& listing) : all_events_(listings.events), listing_(listing) {
    for (std::size_t event = 0; event < all_events_.size(); ++event) {
      if (listing.totals[event].samples == 0) continue;
      const auto has_source = [&](const Listing::Line& line) {
        return !line.samples.empty() && !line.samples[event].sources.empty();
      };
      shown_.push_back({event, all_events_[event].has_latency(),
                        std::any_of(listing.lines.begin(), listing.lines.end(), has_source)});
    }
  }

  Table make(ListingExtent extent) {
    add_title_and_columns();
    const std::vector<bool> kept =
        extent == ListingExtent::whole ? std::vector(listing_.lines.size(), true) : near_samples();
    const Listing::Line* above = nullptr;
    for (std::size_t index = 0; index < kept.size(); ++index) {
      const Listing::Line& line = listing_.lines[index];
      if (!kept[index]) {
        if (index == 0 || kept[index - 1]) add_text("    ...");
        above = nullptr;
        continue;
      }
      const bool same_line = above != nullptr && above->line == line.line && above->file == line.file;
      if (!same_line && !line.file.empty())
        add_text(fmt::format("{}:{}  {}", path_end(line.file, 1), line.line, line.source));
      add_instruction(*(above = &line));
    }
    return std::move(table_);
  }

 private:
  struct Shown {
    std::size_t event;
    bool latency, sources;
  };

  void add_title_and_columns() {
    std::vector<std::string> shares;
    for (const auto& [event, latency, sources] : shown_) {
      const std::string prefix = shown_.size() > 1 ? fmt::format("{}:", shares.size() + 1) : "";
      shares.push_back(fmt::format("{} of {}{}",
                                   show_value(all_events_[event].share(listing_.totals[event]), Show::percent), prefix,
                                   all_events_[event].name));
      table_.columns.insert(table_.columns.end(),
                            {{prefix + "share", Show::percent}, {prefix + "samples", Show::count}});
      if (latency) add_latency_columns(table_.columns, prefix);
      if (sources) table_.columns.push_back({prefix + "sources"});
    }
    table_.title =
        printable(fmt::format("{} in {}: {}", listing_.function.text(), listing_.function.dso, join(shares, ", ")));
    table_.columns.insert(table_.columns.end(), {{"address"}, {"code"}});
  }

  [[nodiscard]] std::vector<bool> near_samples() const {
    constexpr double least_share = 0.01;
    constexpr std::size_t context = 4;
    std::vector<bool> kept(listing_.lines.size());
    for (std::size_t index = 0; index < kept.size(); ++index) {
      const Listing::Line& line = listing_.lines[index];
      const auto is_hot = [&](const Shown& one) {
        return share_within(all_events_[one.event], line.samples[one.event].totals, listing_.totals[one.event]) >=
               least_share;
      };
      if (line.samples.empty() || std::none_of(shown_.begin(), shown_.end(), is_hot)) continue;
      for (std::size_t near = index - std::min(index, context); near < std::min(kept.size(), index + context + 1);
           ++near)
        kept[near] = true;
    }
    return kept;
  }

  void add_text(const std::string& text) { table_.rows.emplace_back(table_.columns.size(), Value("")).back() = text; }

  void add_instruction(const Listing::Line& line) {
    std::vector<Value> cells;
    for (const auto& [event, latency, sources] : shown_) {
      const InstructionSamples own = line.samples.empty() ? InstructionSamples{} : line.samples[event];
      const std::size_t first = cells.size();
      cells.insert(cells.end(),
                   {share_within(all_events_[event], own.totals, listing_.totals[event]), own.totals.samples});
      if (latency) add_latency_cells(own.totals, own.latencies, cells);
      if (sources) cells.emplace_back(sources_text(own));
      if (own.totals.samples == 0) std::fill(cells.data() + first, cells.data() + cells.size(), Value(""));
    }
    cells.emplace_back(hex(line.address));
    cells.emplace_back("    " + line.instruction +
                       (line.field.empty() ? "" : "  ; " + short_name(line.field, widest_name)));
    table_.rows.push_back(std::move(cells));
  }

  const std::vector<ReducedEvent>& all_events_;
  const Listing& listing_;
  std::vector<Shown> shown_;
  Table table_;
};

std::vector<Table> program_tables(const Listings& listings) {
  const std::vector<Column> sums{{"key"},
                                 {"event"},
                                 {"samples", Show::count},
                                 {"period", Show::count},
                                 {"weight", Show::count},
                                 {"share", Show::percent}};
  Table functions{.key = "functions", .columns = sums, .in_csv = false};
  functions.columns.push_back({"dso"});
  Table rows{"rows", sums};
  add_latency_columns(rows.columns, "");
  rows.columns.insert(
      rows.columns.end(),
      {{"sources"}, {"instruction"}, {"field"}, {"function"}, {"dso"}, {"file"}, {"line_number"}, {"text"}});
  const auto sum_cells = [](const std::string& key, const ReducedEvent& event, const Totals& part,
                            const Totals& whole) {
    return std::vector<Value>{key,
                              event.name,
                              part.samples,
                              part.period,
                              event.recorded->weighted() ? Value(part.weight) : Value(),
                              share_within(event, part, whole)};
  };
  for (const Listing& listing : listings.functions) {
    const std::string function = listing.function.text();
    for (std::size_t index = 0; index < listings.events.size(); ++index) {
      const ReducedEvent& event = listings.events[index];
      if (listing.totals[index].samples == 0) continue;
      functions.rows.emplace_back(sum_cells(function, event, listing.totals[index], event.totals))
          .emplace_back(listing.function.dso);
      for (const Listing::Line& line : listing.lines) {
        const InstructionSamples own = line.samples.empty() ? InstructionSamples{} : line.samples[index];
        std::vector<Value>& cells =
            rows.rows.emplace_back(sum_cells(hex(line.address), event, own.totals, listing.totals[index]));
        add_latency_cells(event.has_latency() ? own.totals : Totals{}, own.latencies, cells);
        cells.insert(cells.end(),
                     {Value::or_null(sources_text(own)), Value::or_null(line.instruction), Value::or_null(line.field),
                      function, listing.function.dso, Value::or_null(line.file),
                      line.file.empty() ? Value() : Value(line.line), Value::or_null(line.source)});
      }
    }
  }
  return {std::move(functions), std::move(rows)};
}

enum class Searched { programs, kernel_too };

/// The values of the functions that have samples, the hottest first.
std::vector<std::uint64_t> sampled_functions(const Reduction& instructions, Searched searched) {
  Vocabulary& vocabulary = instructions.profiles().vocabulary();
  std::map<std::uint64_t, double> shares;
  std::vector<std::uint64_t> functions;
  for (const Reduction::RowId row : instructions.rows()) {
    const CodePlace place{instructions.value(row, 0)};
    if (searched == Searched::programs && in_kernel_half(place.address())) continue;
    const auto [entry, added] =
        shares.try_emplace(vocabulary.code_value(Key::Kind::function, place.binary(), place.address()));
    if (added) functions.push_back(entry->first);
    for (const ReducedEvent& event : instructions.events())
      entry->second += event.share(instructions.totals(row, event));
  }
  vocabulary.settle();
  std::stable_sort(functions.begin(), functions.end(),
                   [&](std::uint64_t a, std::uint64_t b) { return shares[a] > shares[b]; });
  return functions;
}

[[noreturn]] void reject_pattern(const Reduction& instructions, const std::string& pattern) {
  constexpr std::size_t most_named = 5;
  std::vector<std::string> alike, hottest;
  for (const std::uint64_t function : sampled_functions(instructions, Searched::kernel_too)) {
    const Label label = instructions.profiles().vocabulary().label({}, function);
    const std::string text = label.shortened(label.text());
    if (lower(label.name).find(lower(pattern)) != std::string::npos) add_once(alike, text, most_named);
    add_once(hottest, text, most_named);
  }
  if (hottest.empty()) bad_input("there are no samples to annotate '{}' with", pattern);
  bad_input("no function with samples matches '{}'; an inlined one is listed in its caller. {}:\n{}", pattern,
            alike.empty() ? "The hottest are" : "These are like it",
            printable(join(alike.empty() ? hottest : alike, "; ")));
}

// The kernel's symbols take longer to read than all the rest, so they are searched only if nothing else matches.
std::vector<std::uint64_t> matching_functions(const Reduction& instructions, const std::string& pattern) {
  for (const Searched searched : {Searched::programs, Searched::kernel_too}) {
    std::vector<std::uint64_t> functions = sampled_functions(instructions, searched);
    std::erase_if(functions, [&](std::uint64_t function) {
      return !names_label(pattern, instructions.profiles().vocabulary().label({}, function));
    });
    if (!functions.empty()) return functions;
  }
  reject_pattern(instructions, pattern);
}

}  // namespace

Table listing_table(const Listings& listings, const Listing& listing, ListingExtent extent) {
  return ListingTable(listings, listing).make(extent);
}

Result annotate(Profiles& profiles, const std::string& function, const SampleChoice& choice, RowLayout layout) {
  const Reduction instructions(profiles, by_instruction(profiles, choice));
  const Listings listings = list_functions(instructions, matching_functions(instructions, function));
  Result result = frame_of(instructions);
  result.heading.emplace_back("The shares of instructions are of their function.");
  if (layout == RowLayout::per_event) {
    result.tables = program_tables(listings);
  } else {
    for (const Listing& listing : listings.functions)
      result.tables.push_back(listing_table(listings, listing, ListingExtent::whole));
  }
  add_notes(instructions, result);
  result.notes.insert(result.notes.end(), listings.notes.begin(), listings.notes.end());
  return result;
}

}  // namespace pmukit
