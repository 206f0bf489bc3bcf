#include "pmukit/tools/results/terminal.hpp"
#include "pmukit/msr/support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace pmukit {
namespace {

constexpr double bar_characters = 40;

std::string with_separators(std::string digits) {
  const std::size_t first = digits.starts_with('-') ? 1 : 0;
  for (std::size_t end = std::min(digits.find('.'), digits.size()); end > first + 3; end -= 3)
    digits.insert(end - 3, ",");
  return digits;
}

std::string bar_of(const Value& share) {
  const double length = std::round(std::min(std::abs(share.number().value_or(0)), 1.0) * bar_characters);
  return std::string(static_cast<std::size_t>(length), share.number() < 0.0 ? '-' : '#');  // NOLINT: braces would list
}

bool is_shown(const Table& table, std::size_t column) {
  const Show show = table.columns[column].show;
  if (show != Show::sparse && show != Show::sparse_count) return show != Show::hidden;
  return std::any_of(table.rows.begin(), table.rows.end(), [&](const auto& row) {
    const std::string text = row[column].text();
    return !text.empty() && text != "ok";
  });
}

}  // namespace

std::string show_value(const Value& value, Show show) {
  if (value.is_null()) return "-";
  if (show == Show::percent && value.number()) return fmt::format("{:.2f}%", value.number().value_or(0) * 100);
  const auto* real = std::get_if<double>(&value.get());
  std::string text = real == nullptr          ? value.text()
                     : std::abs(*real) < 1000 ? fmt::format("{:.4g}", *real)
                                              : fmt::format("{:.1f}", *real);
  if ((show == Show::count || show == Show::sparse_count) && value.number() && text.find('e') == std::string::npos)
    return with_separators(text);
  return printable(std::move(text));
}

std::string terminal_table(const Table& table) {
  std::vector<std::string> lines(table.rows.size() + 1);
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    if (!is_shown(table, column)) continue;
    std::vector<std::string> cells{show_value(table.columns[column].name, Show::plain)};
    std::size_t width = cells[0].size();
    bool numeric = false;
    for (const auto& row : table.rows) {
      width = std::max(width, cells.emplace_back(show_value(row[column], table.columns[column].show)).size());
      numeric = numeric || row[column].number();
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      lines[i] += numeric ? fmt::format("{:>{}}  ", cells[i], width) : fmt::format("{:<{}}  ", cells[i], width);
    }
  }
  std::string text = table.title.empty() ? "" : table.title + "\n";
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0 && !table.bar.empty()) lines[i] += bar_of(table.rows[i - 1][table.column(table.bar)]);
    text.append(lines[i], 0, lines[i].find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

}  // namespace pmukit
