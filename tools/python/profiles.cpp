#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/tools/chart/profile_charts.hpp"
#include "pmukit/tools/profile/annotate.hpp"
#include "pmukit/tools/profile/folded.hpp"
#include "pmukit/tools/profile/sample_columns.hpp"
#include "pmukit/tools/python/convert.hpp"
#include "pmukit/tools/record/uncore_sampling.hpp"

namespace pmukit::python {
namespace {

using py::literals::operator""_a;
using OptionalNumber = std::optional<std::uint64_t>;

/// The keywords that all readers of profiles take.
struct ReadingKeywords {
  std::vector<std::string> binaries;
  SampleChoice choice;

  explicit ReadingKeywords(const py::kwargs& keywords) {
    for (const auto& [key, value] : keywords) {
      const std::string name = py::str(key);
      if (name == "binaries") {
        binaries = texts_of(value);
      } else if (name == "events") {
        choice.events = texts_of(value);
      } else if (name == "where") {
        choice.where = texts_of(value);
      } else if (name == "time") {
        choice.time = list_of(value);
      } else if (name == "min_latency") {
        choice.min_latency = value.is_none() ? 0 : parse_number(text_of(value), "min_latency");
      } else {
        throw py::type_error(fmt::format("unexpected keyword argument '{}'", name));
      }
    }
  }
};

Tables call_record(const py::object& events, const py::object& output, OptionalNumber load_latency, bool stores,
                   bool data, const py::object& uncore, bool user_only, OptionalNumber frequency, OptionalNumber period,
                   const py::object& call_graph, bool allocations, std::size_t buffer, const py::kwargs& keywords) {
  const Setup setup = setup_of(keywords);
  RecordRequest request{.where = measure_options_of(setup),
                        .output = text_of(output),
                        .events = texts_of(events),
                        .load_latency = load_latency,
                        .stores = stores,
                        .data = data,
                        .frequency = frequency,
                        .period = period,
                        .buffer_bytes = buffer,
                        .call_graph = CallGraph::parse(list_of(call_graph)),
                        .allocations = allocations};
  const std::vector<std::string> polled = texts_of(uncore);
  Host host(host_options_of(setup, !user_only));
  const auto run = [&] { return polled.empty() ? record(host, request) : record_with_uncore(host, request, polled); };
  return {unlocked([&] { return passing_signals_on(run); }), "events"};
}

Tables call_report(const py::object& paths, const py::object& by, std::size_t top, const std::string& sort,
                   bool inclusive, const py::kwargs& keywords) {
  const ReadingKeywords reading(keywords);
  const ReportOptions options{
      .by = texts_of(by), .top = top, .sort = sort, .choice = reading.choice, .inclusive = inclusive};
  return {unlocked([&, files = texts_of(paths)] { return report(files, options, reading.binaries); }), "rows"};
}

Tables call_annotate(const py::object& paths, const std::string& function, const py::kwargs& keywords) {
  return {unlocked([&, files = texts_of(paths), reading = ReadingKeywords(keywords)] {
            Profiles profiles(files, reading.binaries);
            return annotate(profiles, function, reading.choice);
          }),
          "rows"};
}

py::object call_folded(const py::object& paths, const py::object& by, const std::string& sort,
                       const py::kwargs& keywords) {
  std::string text;
  const Result result =
      unlocked([&, files = texts_of(paths), keys = texts_of(by), reading = ReadingKeywords(keywords)] {
        Profiles profiles(files, reading.binaries);
        return write_folded(profiles, {keys, 0, sort, reading.choice}, [&](std::string_view bytes) { text += bytes; });
      });
  for (const std::string& note : result.notes) py::module_::import("warnings").attr("warn")(decoded(note));
  return decoded(text);
}

py::object call_page(const py::object& paths, const py::object& by, std::size_t top, const py::kwargs& keywords) {
  return decoded(unlocked([&, files = texts_of(paths), keys = texts_of(by), reading = ReadingKeywords(keywords)] {
    Profiles profiles(files, reading.binaries);
    return html_report(profiles, {.by = keys, .top = top, .choice = reading.choice});
  }));
}

py::object call_samples(const py::object& path, const py::object& by, const py::kwargs& keywords) {
  return samples_of(unlocked([file = text_of(path), keys = texts_of(by), reading = ReadingKeywords(keywords)] {
    return read_sample_columns(file, keys, reading.binaries, reading.choice);
  }));
}

}  // namespace

void bind_profiles(py::module_& module) {
  const py::none none;
  module.def("record", call_record, "events"_a = none, py::kw_only(), "output"_a = "perf.data", "load_latency"_a = none,
             "stores"_a = false, "data"_a = false, "uncore"_a = none, "user_only"_a = false, "frequency"_a = none,
             "period"_a = none, "call_graph"_a = none, "allocations"_a = false, "buffer"_a = 0, "As `pmukit record`.");
  module.def("report", call_report, "paths"_a, py::kw_only(), "by"_a = "function", "top"_a = 0, "sort"_a = "share",
             "inclusive"_a = false, "As `pmukit report`.");
  module.def("annotate", call_annotate, "paths"_a, "function"_a, "As `pmukit report --annotate`.");
  module.def("folded", call_folded, "paths"_a, py::kw_only(), "by"_a = none, "sort"_a = "share",
             "As `pmukit report --format folded`.");
  module.def("page", call_page, "paths"_a, py::kw_only(), "by"_a = "function", "top"_a = ReportOptions().top,
             "The text that `pmukit report --html` writes.");
  module.def("samples", call_samples, "path"_a, py::kw_only(), "by"_a = none,
             "Every sample of a profile, as NumPy columns.");
}

}  // namespace pmukit::python
