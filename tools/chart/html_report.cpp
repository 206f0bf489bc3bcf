#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/code_charts.hpp"
#include "pmukit/tools/chart/gnuplot.hpp"
#include "pmukit/tools/chart/latency_charts.hpp"
#include "pmukit/tools/chart/profile_charts.hpp"
#include "pmukit/tools/profile/report.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {

std::span<const DataFile> chart_data();

namespace {

constexpr std::size_t most_close_ups = 6;
constexpr double least_close_up_share = 0.02;
constexpr std::size_t close_up_lines = 8;
constexpr std::size_t most_page_rows = 1000;

std::string_view page_part(std::string_view name) {
  const auto files = chart_data();
  return std::find_if(files.begin(), files.end(), [&](const DataFile& file) { return file.path == name; })->text;
}

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : clean_text(text)) {
    escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : c == '"' ? "&quot;" : std::string(1, c);
  }
  return escaped;
}

std::string html_table(const Table& table) {
  std::string head;
  std::vector<std::string> rows(table.rows.size());
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const auto any_row = [&](auto test) {
      return std::any_of(table.rows.begin(), table.rows.end(), [&](const auto& row) { return test(row[column]); });
    };
    const Show show = table.columns[column].show;
    if (show == Show::hidden || !any_row([](const Value& cell) { return !cell.is_null(); })) continue;
    const char* style = any_row([](const Value& cell) { return cell.number().has_value(); }) ? " class=\"number\"" : "";
    head += fmt::format("<th{}>{}</th>", style, html_text(table.columns[column].name));
    for (std::size_t row = 0; row < rows.size(); ++row)
      rows[row] += fmt::format("<td{}>{}</td>", style, html_text(show_value(table.rows[row][column], show)));
  }
  if (rows.empty()) return "";
  const std::string caption = table.title.empty() ? "" : "<caption>" + html_text(table.title) + "</caption>";
  return fmt::format(
      "<div class=\"table\"><table>{}<thead><tr>{}</tr></thead><tbody>\n<tr>{}</tr></tbody></table></div>\n", caption,
      head, join(rows, "</tr>\n<tr>"));
}

/// gnuplot's drawing without its XML heading, and the data of its hovers.
std::string html_figure(const Chart& chart) {
  const std::string svg = draw(chart, ImageFormat::svg);
  const std::size_t body = svg.find("</desc>");
  if (body == std::string::npos) refuse("gnuplot's SVG is not laid out as that of versions 5 and 6");
  Value::List points;
  for (const Chart::Hover& hover : chart.hovers)
    points.emplace_back(Value::List{std::round(hover.x * 10) / 10, std::round(hover.y), hover.text});
  std::string json;
  for (const char c : to_json(Value::Map{{"byColumn", chart.hover_by_column}, {"points", std::move(points)}})) {
    json += c == '<' ? "\\u003c" : std::string(1, c);  // No name may end the script.
  }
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

std::vector<SpotRun> hottest(const Spots& spots, std::vector<SpotRun> runs, std::size_t most) {
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t i = 0; i < runs.size(); ++i) order.emplace_back(-spots.heat(runs[i]), i);
  std::sort(order.begin(), order.end());
  std::vector<SpotRun> chosen;
  for (std::size_t i = 0; i < std::min(most, order.size()); ++i) chosen.push_back(std::move(runs[order[i].second]));
  return chosen;
}

Table line_table(const Spots& function) {
  const Spots lines = function.merged(function.lines(), "line");
  std::vector<SpotRun> runs;
  for (std::size_t line = 0; line < lines.size(); ++line) runs.push_back({line, line + 1, lines.names[line]});
  Table table;
  for (const SpotSeries& series : lines.series) table.columns.push_back({series.name, Show::percent});
  table.columns.push_back({"line or address"});
  for (const SpotRun& run : hottest(lines, runs, close_up_lines)) {
    std::vector<Value>& row = table.rows.emplace_back();
    for (const SpotSeries& series : lines.series) row.emplace_back(series.values[run.first] / series.total);
    row.emplace_back(run.name);
  }
  return table;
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
  page.add("<h2 id=\"functions\">Hot functions</h2>\n<p>Shares are of the whole profile.</p>\n");
  bool first = true;
  for (const SpotRun& run : hottest(instructions, functions, most_close_ups)) {
    if (!std::exchange(first, false) && instructions.heat(run) < least_close_up_share) break;
    const Spots function = instructions.part(run);
    page.add("<h3>" + html_text(run.name) + "</h3>\n");
    page.add(iceberg_chart(function, normalize));
    page.add(html_table(line_table(function)));
  }
}

/// What was asked for, then the keys that say most about such samples, each with the events that have it.
std::vector<ReportOptions> table_options(const Profiles& profiles, ReportOptions asked) {
  asked.top = std::min(asked.top != 0 ? asked.top : most_page_rows, most_page_rows);
  std::vector<ReportOptions> all{asked};
  const auto offer = [&](const char* key, std::uint64_t field) {
    ReportOptions options = asked;
    options.by = {key};
    options.choice.events.clear();
    for (const std::size_t index : asked.choice.chosen_events(profiles)) {
      if (profiles.events()[index].recorded->has(field)) options.choice.events.push_back(profiles.events()[index].name);
    }
    if (options.by != asked.by && !options.choice.events.empty()) all.push_back(std::move(options));
  };
  offer("function", PERF_SAMPLE_IP);
  offer("source", PERF_SAMPLE_DATA_SRC);
  offer("symbol", PERF_SAMPLE_ADDR);
  offer("cacheline", PERF_SAMPLE_DATA_SRC);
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
    tables += "<h3>By " + html_text(join(options.by, ",")) + "</h3>\n";
    if (std::exchange(last_events, own_events) != own_events) tables += own_events;
    for (const Table& table : result.tables) tables += table.key != "events" ? html_table(table) : "";
  }
  HtmlPage body;
  if (has_samples) add_charts(body, profiles, report_options, normalize);
  body.add(has_samples ? "<h2 id=\"tables\">Tables</h2>\n" + tables : "<p>There are no samples.</p>\n");
  std::string notes;
  for (const std::string& note : profiles.notes()) notes += "<li>" + html_text(note) + "</li>";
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
      has_samples
          ? R"(<nav><a href="#charts">Charts</a><a href="#functions">Hot functions</a><a href="#tables">Tables</a></nav>)"
          : "",
      html_sources(profiles), events, notes.empty() ? "" : "<ul class=\"notes\">" + notes + "</ul>\n",
      std::move(body).finish(), page_part("page.js"));
}

}  // namespace pmukit
