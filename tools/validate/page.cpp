// A validation, or a comparison of two, as one HTML file with no script.
#include <algorithm>
#include <map>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/html.hpp"
#include "pmukit/tools/results/terminal.hpp"
#include "pmukit/tools/validate/claims.hpp"
#include "pmukit/tools/validate/stored_values.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit {
namespace {

/// A row of a table, by the names of its columns.
using Record = Value;
using Records = std::vector<Record>;

std::string shown_text(const Value& value) { return value.is_null() ? "" : html_text(show_value(value, Show::plain)); }

bool is_mismatch(const Value& verdict) {
  return !verdict.is_null() && verdict.text() != to_string(Verdict::matches) &&
         verdict.text() != to_string(Verdict::conditions_not_met);
}

std::string verdict_html(const Value& verdict) {
  const char* style = is_mismatch(verdict) ? "bad" : verdict.text() == to_string(Verdict::matches) ? "good" : "quiet";
  return fmt::format("<span class=\"{}\">{}</span>", style, shown_text(verdict));
}

/// The first few, and the rest behind a click.
std::string folded(const std::vector<std::string>& items) {
  const std::span all(items);
  const std::size_t open = items.size() <= 5 ? items.size() : 4;
  std::string first = join(all.first(open), "");
  if (open == items.size()) return first;
  return fmt::format("{}<details><summary>{} more</summary>{}</details>", first, items.size() - open,
                     join(all.subspan(open), ""));
}

std::string rates_html(const Value& rates) {
  std::multimap<double, std::string, std::greater<>> kernels;
  for (const auto& [kernel, rate] : members_of(rates)) {
    if (rate.number() > 0.0) kernels.emplace(rate.number().value_or(0), kernel);
  }
  std::vector<std::string> bars;
  bars.reserve(kernels.size());
  for (const auto& [rate, kernel] : kernels) {
    bars.push_back(fmt::format(R"(<div class="rate" style="--share:{:.0f}%"><span>{}</span>{}</div>)",
                               100 * rate / kernels.begin()->first, html_text(kernel), shown_text(rate)));
  }
  return folded(bars);
}

std::string relatives_html(const Record& event) {
  std::string html;
  for (const auto& [key, sign] : {std::pair("sums", "="), {"cannot_tell_from", "&asymp;"}}) {
    std::vector<std::string> items;
    for (const Value& other : items_of(event[key]))
      items.push_back(fmt::format("<div class=\"name\">{} {}</div>", sign, shown_text(other)));
    html += folded(items);
  }
  return html;
}

std::string event_row(const Record& event) {
  const std::string errata =
      event["errata"].text().empty() ? "" : " <span class=\"bad\">Errata: " + shown_text(event["errata"]) + "</span>";
  return fmt::format(
      "<tr><td class=\"name\">{}<div class=\"quiet\">{}</div></td><td>{}<br>{}</td><td>{}<span "
      "class=\"quiet\">{}</span></td>"
      "<td>{}</td><td>{}{}</td></tr>\n",
      shown_text(event["event"]), shown_text(event["code"]), shown_text(event["status"]),
      verdict_html(event["verdict"]), rates_html(event["rates"]), shown_text(event["detail"]), relatives_html(event),
      shown_text(event["description"]), errata);
}

std::string cell_html(const Record& record, const std::string& column) {
  const Value& value = record[column];
  if (column.starts_with("verdict")) return "<td class=\"word\">" + verdict_html(value) + "</td>";
  if (column.starts_with("rates_")) return "<td>" + rates_html(value) + "</td>";
  const bool is_bound = column == "expected" && !value.is_null() && record["bound"].text() != "=";
  const char* style = value.number()                            ? "number"
                      : column.starts_with("event")             ? "name"
                      : column == "kernel" || column == "basis" ? "word"
                                                                : "";
  return fmt::format("<td class=\"{}\">{}{}</td>", style, is_bound ? shown_text(record["bound"]) + " " : "",
                     shown_text(value));
}

/// Columns that are empty in every row are left out.
std::string records_html(const Records& records, std::vector<std::string> columns) {
  std::erase_if(columns, [&](const std::string& column) {
    return std::all_of(records.begin(), records.end(), [&](const Record& one) { return one[column].text().empty(); });
  });
  std::string html = "<table><thead><tr>";
  for (std::string column : columns) {
    const bool numeric =
        std::any_of(records.begin(), records.end(), [&](const Record& one) { return one[column].number(); });
    std::replace(column.begin(), column.end(), '_', ' ');
    html += fmt::format("<th{}>{}</th>", numeric ? " class=\"number\"" : "", column);
  }
  html += "</tr></thead><tbody>\n";
  for (const Record& record : records) {
    html += "<tr>";
    for (const std::string& column : columns) html += cell_html(record, column);
    html += "</tr>\n";
  }
  return html + "</tbody></table>\n";
}

class ValidationPage {
 public:
  explicit ValidationPage(const Result& result) : result_(result), facts_(result.facts) {}

  std::string html() && {
    const bool compares = !records_of("machines").empty();
    if (compares) {
      add_comparison();
    } else {
      add_validation();
    }
    const std::string title = compares ? "Two validations side by side" : "Validation of events on " + machine_name();
    const auto files = validate_data();
    const auto style =
        std::find_if(files.begin(), files.end(), [](const DataFile& file) { return file.path == "page.css"; });
    return fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" "
        "content=\"width=device-width\"><title>{0}</title>\n<style>\n{1}</style></head><body>\n<h1>{0}</"
        "h1>\n{2}<nav>{3}</nav>\n{4}"
        "</body></html>\n",
        html_text(title), style->text, top(), navigation_, body_);
  }

 private:
  [[nodiscard]] Records records_of(std::string_view key) const {
    Records records;
    for (const Table& table : result_.tables) {
      for (std::size_t row = 0; table.key == key && row < table.rows.size(); ++row) {
        Value::Map record;
        for (std::size_t i = 0; i < table.columns.size(); ++i)
          record.emplace_back(table.columns[i].name, table.rows[row][i]);
        records.emplace_back(std::move(record));
      }
    }
    return records;
  }

  [[nodiscard]] std::string machine_name() const {
    const Value& machine = facts_["machine"];
    return machine[machine["name"].text().empty() ? "model" : "name"].text();
  }

  [[nodiscard]] std::string top() const {
    std::string html;
    if (result_.simulated)
      html +=
          "<p class=\"simulated\">Simulated. Its matches were put there, and nothing on this page says anything of any "
          "silicon.</p>\n";
    html += "<dl>";
    const auto add = [&](std::string_view term, const std::string& text) {
      if (!text.empty()) html += fmt::format("<dt>{}</dt><dd>{}</dd>", term, html_text(text));
    };
    const auto pairs_text = [](const Value& map) {
      std::vector<std::string> parts;
      for (const auto& [key, value] : members_of(map)) {
        if (!value.text().empty() && key != "name" && key != "simulated")
          parts.push_back(key + " " + show_value(value, Show::plain));
      }
      return map.is_null() || !parts.empty() ? join(parts, ", ") : map.text();
    };
    for (std::size_t i = 0; i < result_.heading.size(); ++i) add(i == 0 ? "Summary" : "", result_.heading[i]);
    add("Machine", pairs_text(facts_["machine"]));
    add("Method", pairs_text(facts_["method"]));
    add("Version", pairs_text(facts_["version"]));
    add("Command", facts_["command_line"].text());
    html += "</dl>\n";
    std::string notes;
    for (const std::string& note : result_.notes) {
      if (!note.starts_with("this run is simulated")) notes += "<li>" + html_text(note) + "</li>";
    }
    return html + (notes.empty() ? "" : "<ul class=\"notes\">" + notes + "</ul>\n");
  }

  void start_section(std::string_view title, std::string_view explanation) {
    navigation_ += fmt::format("<a href=\"#s{}\">{}</a>", ++sections_, title);
    body_ += fmt::format("<h2 id=\"s{}\">{}</h2>\n<p>{}</p>\n", sections_, title, explanation);
  }

  void add_section(std::string_view title, std::string_view explanation, const Records& records,
                   const std::vector<std::string>& columns) {
    if (records.empty()) return;
    start_section(title, explanation);
    body_ += records_html(records, columns);
  }

  void add_listed_events() {
    std::map<std::pair<bool, std::string>, Records> by_unit;
    for (Record& event : records_of("listed_events")) {
      const std::string unit = event["unit"].text();
      by_unit[{unit != core_unit, unit.empty() ? "events that cannot be encoded" : unit}].push_back(std::move(event));
    }
    if (by_unit.empty()) return;
    start_section(
        "Listed events",
        "Counts per iteration of each kernel. An event is <i>silent</i> if no run counted it, and <i>faint</i> if "
        "none counted it often enough for a rate. Events outside the core are tried on the kernels that leave it. "
        "&asymp; marks an event that no kernel tells from this one, and = a sum that the counts support. Both hold "
        "for these kernels only.");
    for (const auto& [unit, events] : by_unit) {
      body_ += fmt::format(
          "<details{}><summary>{}: {} events</summary><table class=\"events\"><thead><tr><th>event</th><th>status</th>"
          "<th>answers to</th><th>sums and look-alikes</th><th>description in the list</th></tr></thead><tbody>\n",
          unit.first && by_unit.size() > 1 ? "" : " open", html_text(unit.second), events.size());
      for (const Record& event : events) body_ += event_row(event);
      body_ += "</tbody></table></details>\n";
    }
  }

  void add_kernels() {
    Records kernels;
    for (const Kernel& kernel : built_in_kernels())
      kernels.emplace_back(Value::Map{{"kernel", kernel.name}, {"one_iteration", kernel.summary}});
    add_section("Kernels", "Every iteration ends with dec and jnz, which the counts include.", kernels,
                {"kernel", "one_iteration"});
  }

  void add_validation() {
    const Records results = records_of("results");
    Records mismatches;
    std::copy_if(results.begin(), results.end(), std::back_inserter(mismatches),
                 [](const Record& one) { return is_mismatch(one["verdict"]); });
    add_section("Mismatches", "Where a count differs from its claim. That may refute the claim, and not the counter.",
                mismatches,
                {"event", "kernel", "expected", "measured", "verdict", "detail", "basis", "description", "errata"});
    add_listed_events();
    add_section("Scanned codes", "Raw codes, and the documented events that they resemble.", records_of("scan"),
                {"code", "status", "known_as", "resembles", "factor", "similarity", "detail"});
    add_section("Open questions", "What the manuals leave open.", records_of("open_questions"),
                {"question", "answer", "value", "error", "detail"});
    add_section(
        "All claims",
        "Counts per iteration with their 95% intervals: the slope over runs of five lengths, so that fixed overhead "
        "cancels. The basis says why a count is expected.",
        results, {"event", "kernel", "counter", "expected", "measured", "low", "high", "verdict", "basis", "detail"});
    add_kernels();
  }

  void add_comparison() {
    add_section("Machines", "Where a and b were measured.", records_of("machines"), {"property", "a", "b"});
    add_section("Claims that differ",
                "Their verdicts differ, or their counts do by more than tolerances and intervals.",
                records_of("differences"),
                {"claim", "kernel", "verdict_a", "verdict_b", "measured_a", "measured_b", "event_a", "event_b"});
    Records differing, agreeing;
    for (Record& event : records_of("listed_events"))
      (event["differs"].text() == "true" ? differing : agreeing).push_back(std::move(event));
    add_section(
        "Events that differ",
        "Counts per iteration, which on some kernel differ by more than a tenth and their intervals.", differing,
        {"event", "status_a", "status_b", "most_on", "rate_a", "rate_b", "rates_a", "rates_b", "description_b"});
    add_section("Events that agree", "They have the same status, and no kernel that both ran tells them apart.",
                agreeing, {"event", "status_a", "rates_a", "rates_b", "description_b"});
  }

  const Result& result_;
  Value facts_;
  std::string navigation_, body_;
  int sections_ = 0;
};

}  // namespace

std::string validation_page(const Result& result) { return ValidationPage(result).html(); }

}  // namespace pmukit
