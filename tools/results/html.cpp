#include "pmukit/tools/results/html.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {

std::string clean_text(std::string_view text) {
  const bool ascii = std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
  // The JSON writer replaces what is not UTF-8.
  return printable(ascii ? std::string(text) : parse_json(to_json(text), "a label").text());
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

std::string html_result(const Result& result) {
  constexpr std::size_t most_rows = 200;
  const auto paragraph = [](std::string_view text) { return "<p>" + html_text(text) + "</p>\n"; };
  std::string html =
      result.simulated ? paragraph("These figures are simulated: they come from a model, not from hardware.") : "";
  for (const std::string& line : result.heading) html += paragraph(line);
  for (const Table& table : result.tables) {
    if (!table.in_terminal) continue;
    const std::size_t shown = std::min(table.rows.size(), most_rows);
    html += html_table({table.key, table.columns, {table.rows.data(), table.rows.data() + shown}, table.title});
    if (shown < table.rows.size()) html += paragraph(fmt::format("The first {} of {} rows.", shown, table.rows.size()));
  }
  for (const std::string& note : result.notes) html += paragraph(note);
  return html;
}

}  // namespace pmukit
