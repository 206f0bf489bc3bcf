#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/code_charts.hpp"
#include "pmukit/tools/chart/flame_graph.hpp"
#include "pmukit/tools/chart/gnuplot.hpp"
#include "pmukit/tools/chart/latency_charts.hpp"
#include "pmukit/tools/chart/profile_charts.hpp"
#include "pmukit/tools/profile/annotate.hpp"
#include "pmukit/tools/results/html.hpp"

namespace pmukit {

std::span<const DataFile> chart_data();

namespace {

constexpr std::size_t most_listings = 6;
constexpr double least_listed_share = 0.02;
constexpr std::size_t most_page_rows = 1000;

std::string_view page_part(std::string_view name) {
  const auto files = chart_data();
  return std::find_if(files.begin(), files.end(), [&](const DataFile& file) { return file.path == name; })->text;
}

/// As the content of a script element, which no name may end.
std::string embedded_json(const Value& value) {
  std::string json;
  for (const char c : to_json(value)) json += c == '<' ? "\\u003c" : std::string(1, c);
  return json;
}

/// gnuplot's drawing without its XML heading, and the data of its hovers.
std::string html_figure(const Chart& chart) {
  const std::string svg = draw(chart, ImageFormat::svg);
  const std::size_t body = svg.find("</desc>");
  if (body == std::string::npos) refuse("gnuplot's SVG is not laid out as that of versions 5 and 6");
  Value::List points;
  for (const Chart::Hover& hover : chart.hovers)
    points.emplace_back(Value::List{std::round(hover.x * 10) / 10, std::round(hover.y), hover.text});
  const std::string json =
      embedded_json(Value::Map{{"byColumn", chart.hover_by_column}, {"points", std::move(points)}});
  return fmt::format(
      "<figure><svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">{}<script "
      "type=\"application/json\">{}</script></figure>\n",
      chart.width, chart.height, html_text(chart.title), svg.substr(svg.find('>', body) + 1), json);
}

std::string html_sources(const Profiles& profiles) {
  std::string html;
  for (const Profile& profile : profiles.files()) {
    const ProfileHeader& header = profile.file().header();
    html += "<dl>";
    for (const auto& [term, text] : {std::pair("Profile", profile.file().name()),
                                     {"Command", join(header.command, " ")},
                                     {"Processor", header.cpu_description},
                                     {"Host", header.hostname},
                                     {"Kernel", header.os_release}}) {
      if (!text.empty()) html += fmt::format("<dt>{}</dt><dd>{}</dd>", term, html_text(text));
    }
    html += "</dl>\n";
  }
  return html;
}

std::string html_listings(Profiles& profiles, const SampleChoice& choice, std::vector<std::string>& notes) {
  const Reduction by_function(profiles, {.top = 0, .choice = choice, .percentiles = false});
  std::vector<std::uint64_t> hot;
  for (const Reduction::RowId row : by_function.rows()) {
    const auto is_hot = [&](const ReducedEvent& event) {
      return event.share(by_function.totals(row, event)) >= least_listed_share;
    };
    if (hot.size() == most_listings ||
        (!hot.empty() && std::none_of(by_function.events().begin(), by_function.events().end(), is_hot)))
      break;
    if (by_function.label(row, 0).name != unknown_label) hot.push_back(by_function.value(row, 0));
  }
  if (hot.empty()) return "<p>No sampled function has a name.</p>\n";
  const Listings listings = list_functions(Reduction(profiles, by_instruction(profiles, choice)), hot);
  notes = listings.notes;
  std::string html =
      "<p>The shares of instructions are of their function. Stretches with hardly any samples are left out.</p>\n";
  for (const Listing& listing : listings.functions) {
    html += fmt::format("<h3>{}</h3>\n<div class=\"listing\">{}</div>\n", html_text(listing.function.full_text()),
                        html_table(listing_table(listings, listing, ListingExtent::around_samples)));
  }
  return html;
}

std::string html_flame_graph(const Value& data) {
  return fmt::format(R"(<h2 id="stacks">Flame graph</h2>
<p>Each function lies on its caller, in the colour of its binary. Click one to zoom. Width is <select id="flame-measure" aria-label="what width stands for"></select></p>
<div id="flame"></div><script id="flame-data" type="application/json">{}</script><script>
{}</script>
)",
                     embedded_json(data), page_part("flame.js"));
}

/// Text with charts between its pieces, which gnuplot draws side by side at the end.
class HtmlPage {
 public:
  void add(std::string_view html) { pieces_.back() += html; }
  void add(Chart chart) {
    charts_.push_back(std::move(chart));
    pieces_.emplace_back();
  }
  [[nodiscard]] std::string finish() && {
    for_each_in_parallel(charts_.size(), worker_count(),
                         [&](std::size_t /*worker*/, std::size_t i) { pieces_[i] += html_figure(charts_[i]); });
    return join(pieces_, "");
  }

 private:
  std::vector<std::string> pieces_{""};
  std::vector<Chart> charts_;
};

void add_charts(HtmlPage& page, Profiles& profiles, const ReportOptions& options, Normalize normalize) {
  const Spots instructions = read_spots(profiles, "pc", options.choice);
  const std::vector<SpotRun> functions = instructions.functions();
  const Key key = parse_keys(options.by).at(0);
  const Spots bins = instructions.binned(key.is_code_address() ? key.bytes : 64);
  page.add("<h2 id=\"charts\">Charts</h2>\n<p>Point at a chart for names and values.</p>\n");
  page.add(iceberg_chart(bins, normalize));
  if (bins.series.size() > 1) {
    page.add(interleaved_chart(bins, normalize));
    page.add(xy_chart(instructions.merged(functions, "function"), normalize));
  }
  for (Chart& chart : latency_charts(profiles, options.choice)) page.add(std::move(chart));
}

/// What was asked for, then the keys that say most about such samples, each with the events that have it.
std::vector<ReportOptions> table_options(const Profiles& profiles, ReportOptions asked) {
  asked.top = std::min(asked.top != 0 ? asked.top : most_page_rows, most_page_rows);
  std::vector<ReportOptions> all{asked};
  const auto offer = [&](const char* key, bool inclusive, auto serves) {
    ReportOptions options = asked;
    options.by = {key};
    options.inclusive = inclusive;
    options.choice.events.clear();
    for (const std::size_t index : asked.choice.chosen_events(profiles)) {
      if (serves(profiles.events()[index])) options.choice.events.push_back(profiles.events()[index].name);
    }
    const bool was_asked = options.by == asked.by && inclusive == asked.inclusive;
    if (!was_asked && !options.choice.events.empty()) all.push_back(std::move(options));
  };
  const auto with = [](std::uint64_t field) {
    return [field](const Profiles::Event& event) { return event.recorded->has(field); };
  };
  const auto of_accesses = [](const Profiles::Event& event) { return event.recorded->samples_accesses(); };
  constexpr bool own_code = false, with_callees = true;
  offer("function", own_code, with(PERF_SAMPLE_IP));
  offer("function", with_callees, with(PERF_SAMPLE_CALLCHAIN));
  offer("source", own_code, with(PERF_SAMPLE_DATA_SRC));
  offer("symbol", own_code, with(PERF_SAMPLE_ADDR));
  offer("allocation", own_code,
        [&](const Profiles::Event& event) { return of_accesses(event) && event.profile->file().header().allocations; });
  offer("field", own_code, of_accesses);
  offer("cacheline", own_code, with(PERF_SAMPLE_DATA_SRC));
  return all;
}

}  // namespace

std::string html_report(Profiles& profiles, const ReportOptions& report_options, Normalize normalize) {
  std::string events;
  std::string tables;
  bool has_samples = false;
  std::string last_events;
  for (const ReportOptions& options : table_options(profiles, report_options)) {
    Reduction reduction(profiles, options);
    const Result result = report(reduction, RowLayout::side_by_side);
    has_samples = has_samples || !reduction.rows().empty();
    const std::string own_events = html_table(result.table("events"));
    if (events.empty()) events = own_events;
    tables +=
        "<h3>By " + html_text(join(options.by, ",")) + (options.inclusive ? ", with what it calls" : "") + "</h3>\n";
    if (std::exchange(last_events, own_events) != own_events) tables += own_events;
    for (const Table& table : result.tables) tables += table.key != "events" ? html_table(table) : "";
  }
  HtmlPage body;
  std::string links;
  std::vector<std::string> listing_notes;
  if (has_samples) {
    add_charts(body, profiles, report_options, normalize);
    const Value flames = flame_graph(profiles, report_options.choice);
    if (!flames.is_null()) body.add(html_flame_graph(flames));
    body.add("<h2 id=\"functions\">Hot functions</h2>\n" +
             html_listings(profiles, report_options.choice, listing_notes));
    links = fmt::format(
        R"(<nav><a href="#charts">Charts</a>{}<a href="#functions">Hot functions</a><a href="#tables">Tables</a></nav>)",
        flames.is_null() ? "" : R"(<a href="#stacks">Flame graph</a>)");
  }
  body.add(has_samples ? "<h2 id=\"tables\">Tables</h2>\n" + tables : "<p>There are no samples.</p>\n");
  std::string notes;
  for (const auto& texts : {profiles.notes(), listing_notes}) {
    for (const std::string& note : texts) notes += "<li>" + html_text(note) + "</li>";
  }
  if (report_options.choice.narrows_samples())
    notes += "<li>Filters are applied: totals and shares are of the chosen samples.</li>";
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>{0}: pmukit report</title><style>
{1}</style></head><body>
<h1>{0}</h1>
{2}{3}{4}{5}{6}{7}<div id="mark" hidden></div><div id="tip" role="tooltip" hidden></div><script>
{8}</script></body></html>
)",
      html_text(file_names(profiles)), page_part("page.css"),
      profiles.simulated()
          ? "<p class=\"simulated\">These figures are simulated: they come from a model, not from hardware.</p>\n"
          : "",
      links, html_sources(profiles), events, notes.empty() ? "" : "<ul class=\"notes\">" + notes + "</ul>\n",
      std::move(body).finish(), page_part("page.js"));
}

}  // namespace pmukit
