#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/scope.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// How the terminal shows a column. CSV and JSON always hold the plain value.
enum class Show {
  plain,
  count,    ///< With separators between thousands.
  percent,  ///< A fraction of 1.
  sparse,   ///< Plain, but left out if it is null, empty or "ok" in every row.
  hidden,
  sparse_count,
};

struct Column {
  std::string name;
  Show show = Show::plain;
};

struct Table {
  std::string key;  ///< Its name in JSON; without one it is left out there.
  std::vector<Column> columns;
  std::vector<std::vector<Value>> rows;
  std::string title;  ///< A line above it in the terminal.
  std::string bar;    ///< The column of fractions that the terminal also draws as bars.
  bool in_terminal = true;
  bool in_csv = true;

  /// The index of a column that must exist.
  [[nodiscard]] std::size_t column(std::string_view name) const;
};

/// One number that a measurement is about: a count, a metric, or a point of a sweep.
struct Figure {
  std::string name;
  Scope scope = Scope::total();
  std::optional<long double> value;
  std::string unit;
  std::string status;
  std::optional<std::uint64_t> threshold;
  std::optional<double> share;
  std::optional<double> low, high;  ///< The 95% interval of the share, or without one of the value.
  bool is_metric = false;
};

/// What a command found, for any format and for Python.
struct Result {
  Value::Map facts;                  ///< JSON's keys beside the tables, such as "machine".
  std::vector<std::string> heading;  ///< The terminal's lines above the tables.
  std::vector<Table> tables;
  std::vector<std::string> notes;  ///< For standard error, and JSON's "notes".
  bool simulated = false;          ///< Every format then says so.
  bool invalid = false;            ///< Exit status 4.
  int command_status = 0;          ///< That of the measured command.
  std::vector<Figure> figures;     ///< What the tables show, for code that goes on with it. It is not rendered.

  /// A table that must exist.
  [[nodiscard]] const Table& table(std::string_view key) const;
};

enum class Format { table, csv, json };

[[nodiscard]] Format parse_format(std::string_view text);

/// Appends text as one CSV cell that no spreadsheet takes for a formula.
void append_csv_text(std::string& line, std::string_view text);

/// Writes a result, optionally after rows that come as they are measured and are not kept.
class ResultWriter {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  ResultWriter(Format format, Sink sink) : format_(format), sink_(std::move(sink)) {}

  /// Writes the rows of `part`'s tables now. All parts have the same tables and columns. In CSV the final result's
  /// rows follow under those columns; in JSON all streamed rows form one array, under the first table's key.
  void stream(const Result& part);
  void finish(const Result& result);

 private:
  void write_csv(const Result& result);
  void write_json_rows(const Table& table, std::string& text);

  Format format_;
  Sink sink_;
  bool started_ = false;
  bool first_row_ = true;
  std::vector<std::string> csv_columns_;
};

[[nodiscard]] std::string render(const Result& result, Format format);

}  // namespace pmukit
