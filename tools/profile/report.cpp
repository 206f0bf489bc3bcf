#include "pmukit/tools/profile/report.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/further_columns.hpp"
#include "pmukit/tools/profile/report_parts.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

using RowId = Reduction::RowId;
using Cells = std::vector<Value>;
constexpr std::size_t rows_per_part = 512;
constexpr std::size_t most_contended = 100;

/// Lays out the tables of one reduction.
class ReportTables {
 public:
  ReportTables(Reduction& reduction, RowLayout layout)
      : reduction_(reduction), for_people_(layout == RowLayout::side_by_side), further_(further_columns(reduction)) {
    using Kind = Key::Kind;
    const auto& keys = reduction.keys();
    const auto any_key = [&](auto test) { return std::any_of(keys.begin(), keys.end(), test); };
    const auto has = [&](Kind kind) { return any_key([&](const Key& key) { return key.kind == kind; }); };
    pid_ = has(Kind::address_space);
    shown_keys_ = keys.size() - (pid_ ? 1 : 0);
    const bool has_line = has(Kind::line) || has(Kind::call_line) || has(Kind::allocation);
    line_number_ = !for_people_ && (has_line || has(Kind::loop));
    file_ = !for_people_ && (has(Kind::file) ? shown_keys_ == 1 : line_number_);
    function_ =
        !has(Kind::function) && (has_line || has(Kind::pc) || has(Kind::bin) || (has(Kind::loop) && !for_people_));
    dso_ = !has(Kind::dso) && (has(Kind::caller) || has(Kind::symbol) || has(Kind::allocation) ||
                               any_key([](const Key& key) { return key.is_code(); }));
    for (const ReducedEvent& event : reduction.events()) {
      if (event.totals.samples == 0) continue;
      events_.push_back(&event);
      latency_ = latency_ || event.has_latency();
      sources_ =
          sources_ || (event.recorded->has(PERF_SAMPLE_DATA_SRC) && event.recorded->attr.type != PERF_TYPE_SOFTWARE);
    }
  }

  [[nodiscard]] Table events() const {
    Table table{"events", {{"name"}, {"samples", Show::count}, {"period", Show::count}, {"weight", Show::count}}};
    table.in_csv = false;
    if (for_people_ && !latency_) table.columns.back().show = Show::hidden;
    if (for_people_ && events_.size() > 1) table.columns.insert(table.columns.begin(), {"#"});
    const auto field = reduction_.key_index(Key::Kind::field);
    if (field) table.columns.push_back({"field_unknown", Show::percent});
    for (const ReducedEvent& event : reduction_.events()) {
      Cells& cells = table.rows.emplace_back();
      if (table.columns[0].name == "#") {
        const std::size_t number = std::find(events_.begin(), events_.end(), &event) - events_.begin();
        cells.push_back(number < events_.size() ? Value(number + 1) : Value());
      }
      cells.insert(cells.end(), {event.name, event.totals.samples, event.totals.period, weight(event, event.totals)});
      if (!field) continue;
      const std::uint64_t unknown = reduction_.profiles().vocabulary().unknown(Key::Kind::field);
      cells.push_back(event.totals.samples != 0 ? Value(event.share(reduction_.totals_where(*field, unknown, event)))
                                                : Value());
    }
    return table;
  }

  [[nodiscard]] Table rows(std::span<const RowId> ids) const {
    Table table{"rows", for_people_ ? people_columns() : program_columns()};
    reduction_.prefetch(ids);
    table.rows.reserve(ids.size());
    for (const RowId row : ids) {
      if (for_people_) {
        table.rows.push_back(people_row(row));
        continue;
      }
      for (const ReducedEvent* event : events_) {
        const Totals totals = reduction_.totals(row, *event);
        const bool vanished = reduction_.difference(row, *event) != 0;
        if (totals.samples != 0 || vanished)
          table.rows.push_back(program_row(row, *event, totals, table.columns.size()));
      }
    }
    return table;
  }

  [[nodiscard]] Table contended() const {
    Table table{"contended",
                {{"threads"},
                 {"hitm", Show::count},
                 {"stores", Show::count},
                 {"samples", Show::count},
                 {"weight", Show::count}}};
    table.title = "Contended: used by several threads, and written to or found modified in another core's cache (HITM)";
    table.in_csv = false;
    if (!for_people_) table.columns.push_back({"key"});
    add_name_columns(table.columns);
    const std::size_t top = reduction_.options().top;
    for (const RowId row : reduction_.contended(top == 0 ? most_contended : std::min(top, most_contended))) {
      const Totals sum = reduction_.totals(row);
      Cells cells{reduction_.threads(row), sum.hitm, sum.stores, sum.samples, latency_ ? Value(sum.weight) : Value()};
      if (!for_people_) cells.emplace_back();
      std::string key = add_names(row, cells);
      if (!for_people_) cells[table.column("key")] = std::move(key);
      table.rows.push_back(std::move(cells));
    }
    return table;
  }

 private:
  static Value weight(const ReducedEvent& event, const Totals& totals) {
    return event.recorded->weighted() ? Value(totals.weight) : Value();
  }

  void add_name_columns(std::vector<Column>& columns) const {
    for (std::size_t key = 0; key < shown_keys_ && (for_people_ || shown_keys_ > 1); ++key) {
      columns.push_back({std::string(reduction_.keys()[key].name())});
    }
    if (pid_) columns.push_back({"pid"});
    if (function_) columns.push_back({"function"});
    if (dso_) columns.push_back({"dso", for_people_ ? Show::sparse : Show::plain});
    if (file_) columns.push_back({"file"});
    if (line_number_) columns.push_back({"line_number"});
  }

  /// Appends the cells of add_name_columns(), and returns the row's whole key.
  std::string add_names(RowId row, Cells& cells) const {
    const auto dso_key = reduction_.key_index(Key::Kind::dso);
    Label whole{.dso = dso_key ? reduction_.label(row, *dso_key).name : ""};
    for (std::size_t key = 0; key < shown_keys_; ++key) {
      Label label = reduction_.label(row, key);
      if (whole.dso.empty()) whole.dso = label.dso;
      std::string text = label.dso == whole.dso ? label.text() : label.full_text();
      if (for_people_ || shown_keys_ > 1) cells.emplace_back(for_people_ ? label.shortened(text) : text);
      whole.name = key == 0 ? std::move(text) : whole.name + " | " + text;
      if (whole.function.empty()) whole.function = std::move(label.function);
      if (whole.line == 0 && !label.file.empty()) std::tie(whole.file, whole.line) = std::tie(label.file, label.line);
    }
    if (pid_) {
      const std::uint64_t pid = reduction_.value(row, shown_keys_);
      cells.push_back(pid != perf_data::no_id ? Value(pid) : Value());
    }
    if (function_)
      cells.push_back(Value::or_null(for_people_ ? short_name(whole.function, widest_name) : whole.function));
    if (dso_) cells.push_back(Value::or_null(whole.dso));
    if (file_) cells.push_back(Value::or_null(whole.file));
    if (line_number_) cells.push_back(whole.file.empty() ? Value() : Value(whole.line));
    return std::move(whole.name);
  }

  void add_latencies(RowId row, const ReducedEvent& event, const Totals& totals, Cells& cells) const {
    add_latency_cells(event.has_latency() ? totals : Totals{},
                      event.has_latency() ? reduction_.latencies(row, event) : Distribution{}, cells);
  }

  void add_sharing_columns(std::vector<Column>& columns) const {
    if (!reduction_.counts_threads()) return;
    columns.push_back({"threads"});
    if (sources_) columns.push_back({"hitm", Show::count});
  }

  void add_sharing(RowId row, const Totals& totals, Cells& cells) const {
    if (!reduction_.counts_threads()) return;
    cells.emplace_back(reduction_.threads(row));
    if (sources_) cells.emplace_back(totals.hitm);
  }

  [[nodiscard]] std::vector<Column> program_columns() const {
    std::vector<Column> columns{{"key"},
                                {"event"},
                                {"samples", Show::count},
                                {"period", Show::count},
                                {"weight", Show::count},
                                {"share", Show::percent}};
    if (latency_) add_latency_columns(columns, "");
    add_sharing_columns(columns);
    add_name_columns(columns);
    for (const FurtherColumn& further : further_) columns.push_back(further.column);
    return columns;
  }

  [[nodiscard]] Cells program_row(RowId row, const ReducedEvent& event, const Totals& totals, std::size_t width) const {
    Cells cells(1);
    cells.reserve(width);
    cells.emplace_back(event.name);
    cells.emplace_back(totals.samples);
    cells.emplace_back(totals.period);
    cells.push_back(weight(event, totals));
    cells.emplace_back(event.share(totals));
    if (latency_) add_latencies(row, event, totals, cells);
    add_sharing(row, totals, cells);
    std::string key = add_names(row, cells);
    cells[0] = std::move(key);
    for (const FurtherColumn& further : further_) cells.push_back(further.cell(row, event));
    return cells;
  }

  [[nodiscard]] std::vector<Column> people_columns() const {
    std::vector<Column> columns;
    for (std::size_t number = 1; number <= events_.size(); ++number) {
      const std::string prefix = events_.size() > 1 ? fmt::format("{}:", number) : "";
      columns.insert(columns.end(), {{prefix + "share", Show::percent}, {prefix + "samples", Show::count}});
      const bool latency = events_[number - 1]->has_latency();
      if (latency || events_.size() == 1) columns.push_back({prefix + (latency ? "weight" : "period"), Show::count});
      if (latency) add_latency_columns(columns, prefix);
      for (const FurtherColumn& further : further_) {
        if (further.is_shown(*events_[number - 1]))
          columns.push_back({prefix + further.column.name, further.column.show});
      }
    }
    add_sharing_columns(columns);
    add_name_columns(columns);
    return columns;
  }

  [[nodiscard]] Cells people_row(RowId row) const {
    Cells cells;
    for (const ReducedEvent* event : events_) {
      const Totals totals = reduction_.totals(row, *event);
      cells.insert(cells.end(), {event->share(totals), totals.samples});
      if (event->has_latency() || events_.size() == 1)
        cells.emplace_back(event->has_latency() ? totals.weight : totals.period);
      if (event->has_latency()) add_latencies(row, *event, totals, cells);
      for (const FurtherColumn& further : further_) {
        if (further.is_shown(*event)) cells.push_back(further.cell(row, *event));
      }
    }
    add_sharing(row, reduction_.totals(row), cells);
    add_names(row, cells);
    return cells;
  }

  Reduction& reduction_;
  bool for_people_;
  std::vector<FurtherColumn> further_;
  std::vector<const ReducedEvent*> events_;  ///< Those with samples.
  std::size_t shown_keys_ = 0;
  bool pid_ = false, function_ = false, dso_ = false, file_ = false, line_number_ = false, latency_ = false,
       sources_ = false;
};

void conclude(const Reduction& reduction, const ReportTables& tables, Result& result) {
  if (reduction.counts_threads()) result.tables.push_back(tables.contended());
  add_notes(reduction, result);
}

}  // namespace

Result report(Reduction& reduction, RowLayout layout) {
  const ReportTables tables(reduction, layout);
  Result result = frame_of(reduction);
  result.tables.push_back(tables.events());
  Table& rows = result.tables.emplace_back(tables.rows(reduction.rows()));
  if (reduction.rows().size() < reduction.distinct_rows()) {
    rows.title = fmt::format("The first {} of {} rows:", reduction.rows().size(), reduction.distinct_rows());
  }
  conclude(reduction, tables, result);
  return result;
}

Result report(const std::vector<std::string>& paths, const ReportOptions& options,
              const std::vector<std::string>& binary_folders) {
  Profiles profiles(paths, binary_folders);
  Reduction reduction(profiles, options);
  return report(reduction);
}

Result write_report_csv(Reduction& reduction, const std::function<void(std::string_view bytes)>& sink) {
  constexpr std::size_t parts_per_round = 64;
  const ReportTables tables(reduction, RowLayout::per_event);
  Result result = frame_of(reduction);
  const std::span<const RowId> ids = reduction.rows();
  const std::size_t parts = ids.size() / rows_per_part + 1;
  std::vector<std::string> texts;
  for (std::size_t done = 0; done < parts; done += texts.size()) {
    texts.resize(std::min(parts_per_round, parts - done));
    for_each_in_parallel(texts.size(), worker_count(), [&](std::size_t /*worker*/, std::size_t i) {
      const std::size_t first = (done + i) * rows_per_part;
      Result part{.simulated = result.simulated};
      part.tables.push_back(tables.rows(ids.subspan(first, std::min(rows_per_part, ids.size() - first))));
      texts[i] = render(part, Format::csv);
      if (first != 0) texts[i].erase(0, texts[i].find('\n') + 1);
    });
    for (const std::string& text : texts) sink(text);
  }
  add_notes(reduction, result);
  return result;
}

Result stream_report(Reduction& reduction, RowLayout layout, const std::function<void(const Result&)>& part) {
  const std::span<const RowId> ids = reduction.rows();
  // Parts of a table for people would each have their own widths, which only a vast one is worth.
  constexpr std::size_t most_aligned = 100'000;
  if (ids.size() <= (layout == RowLayout::side_by_side ? most_aligned : rows_per_part))
    return report(reduction, layout);
  const ReportTables tables(reduction, layout);
  Result result = frame_of(reduction);
  for (std::size_t first = 0; first < ids.size(); first += rows_per_part) {
    result.tables.push_back(tables.rows(ids.subspan(first, std::min(rows_per_part, ids.size() - first))));
    part(result);
    result.tables.clear();
  }
  result.tables.push_back(tables.events());
  conclude(reduction, tables, result);
  return result;
}

}  // namespace pmukit
