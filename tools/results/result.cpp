#include "pmukit/tools/results/result.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

constexpr int json_schema = 1;

/// Most cells of a large table are numbers, which need no string of their own.
struct CsvCell {
  std::string& line;
  const Value& value;

  template <typename T>
  void operator()(const T& held) const {
    if constexpr (std::is_arithmetic_v<T>) {
      std::array<char, 32> digits;
      line.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), held));
    } else if constexpr (std::is_same_v<T, std::string>) {
      append_csv_text(line, held);
    } else {
      append_csv_text(line, value.text());
    }
  }
};

std::string terminal_text(const Result& result, bool with_heading) {
  std::string text;
  if (with_heading) {
    if (result.simulated) text += "SIMULATED: these figures come from a model, not from hardware.\n";
    for (const std::string& line : result.heading) text += line + "\n";
  }
  for (const Table& table : result.tables) {
    if (!table.in_terminal || table.rows.empty()) continue;
    if (!text.empty() || !with_heading) text += '\n';
    text += terminal_table(table);
  }
  return text;
}

}  // namespace

std::size_t Table::column(std::string_view name) const {
  const auto found = std::find_if(columns.begin(), columns.end(), [&](const Column& c) { return c.name == name; });
  if (found == columns.end()) throw std::out_of_range("no column " + std::string(name) + " in " + key);
  return found - columns.begin();
}

const Table& Result::table(std::string_view key) const {
  const auto found = std::find_if(tables.begin(), tables.end(), [&](const Table& t) { return t.key == key; });
  if (found == tables.end()) throw std::out_of_range("no table " + std::string(key));
  return *found;
}

Format parse_format(std::string_view text) {
  return static_cast<Format>(parse_choice(text, "--format", {"table", "csv", "json"}));
}

void append_csv_text(std::string& line, std::string_view text) {
  const auto needs_quotes = [](char c) { return c == ',' || c == '"' || c == '\r' || c == '\n'; };
  const bool formula = !text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos;
  if (!formula && std::none_of(text.begin(), text.end(), needs_quotes)) {
    line += text;
    return;
  }
  line += formula ? "\"'" : "\"";
  for (const char c : text) line.append(c == '"' ? 2 : 1, c);
  line += '"';
}

// Tables share one header, the union of their columns.
void ResultWriter::write_csv(const Result& result) {
  std::string text;
  if (!started_) {
    for (const Table& table : result.tables) {
      for (const Column& column : table.columns) {
        if (table.in_csv && std::count(csv_columns_.begin(), csv_columns_.end(), column.name) == 0) {
          if (!csv_columns_.empty()) text += ',';
          append_csv_text(text, csv_columns_.emplace_back(column.name));
        }
      }
    }
    text += result.simulated ? ",simulated\n" : "\n";
  }
  for (const Table& table : result.tables) {
    if (!table.in_csv) continue;
    std::vector<std::size_t> sources;
    for (const std::string& name : csv_columns_) {
      const auto named = [&](const Column& column) { return column.name == name; };
      sources.push_back(std::find_if(table.columns.begin(), table.columns.end(), named) - table.columns.begin());
    }
    for (const auto& row : table.rows) {
      for (std::size_t i = 0; i < sources.size(); ++i) {
        if (i > 0) text += ',';
        if (sources[i] < row.size()) std::visit(CsvCell{text, row[sources[i]]}, row[sources[i]].get());
      }
      text += result.simulated ? ",true\n" : "\n";
    }
  }
  sink_(text);
}

void ResultWriter::write_json_rows(const Table& table, std::string& text) {
  Value::Map object;
  for (const auto& row : table.rows) {
    object.clear();
    for (std::size_t i = 0; i < row.size(); ++i) object.emplace_back(table.columns[i].name, row[i]);
    text += (std::exchange(first_row_, false) ? "\n  " : ",\n  ") + to_json(object);
  }
}

void ResultWriter::stream(const Result& part) {
  if (format_ == Format::table) sink_(terminal_text(part, !started_));
  if (format_ == Format::csv) write_csv(part);
  if (format_ == Format::json) {
    std::string text =
        started_ ? "" : "{\"schema\":" + to_json(json_schema) + ",\n" + to_json(part.tables.at(0).key) + ":[";
    for (const Table& table : part.tables) {
      if (!table.key.empty()) write_json_rows(table, text);
    }
    sink_(text);
  }
  started_ = true;
}

void ResultWriter::finish(const Result& result) {
  if (format_ != Format::json) return stream(result);
  std::string text = started_ ? "]" : "{\"schema\":" + to_json(json_schema);
  if (result.simulated) text += ",\n\"simulated\":true";
  for (const auto& [key, value] : result.facts) text += ",\n" + to_json(key) + ":" + to_json(value);
  for (const Table& table : result.tables) {
    if (table.key.empty()) continue;
    text += ",\n" + to_json(table.key) + ":[";
    first_row_ = true;
    write_json_rows(table, text);
    text += ']';
  }
  sink_(text + ",\n\"notes\":" + to_json(Value::list_of(result.notes)) + "}\n");
}

std::string render(const Result& result, Format format) {
  std::string text;
  ResultWriter(format, [&](std::string_view bytes) { text += bytes; }).finish(result);
  return text;
}

}  // namespace pmukit
