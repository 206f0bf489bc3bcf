#include <pybind11/functional.h>

#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/tools/chart/gnuplot.hpp"
#include "pmukit/tools/chart/latency_charts.hpp"
#include "pmukit/tools/chart/line_chart.hpp"
#include "pmukit/tools/events/events.hpp"
#include "pmukit/tools/inspect/topology_result.hpp"
#include "pmukit/tools/measure/cluster/merge.hpp"
#include "pmukit/tools/measure/experiment/run.hpp"
#include "pmukit/tools/measure/experiment/run_lines.hpp"
#include "pmukit/tools/python/convert.hpp"
#include "pmukit/tools/results/comparison.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit::python {
namespace {

using py::literals::operator""_a;
using Object = const py::object&;

/// What the callable returns is dropped.
Work work_of(Object callable) {
  if (callable.is_none()) return {};
  if (PyCallable_Check(callable.ptr()) == 0)
    throw py::type_error("work must be callable; a command goes in command=[...]");
  return [&callable] {
    const py::gil_scoped_acquire lock;
    callable();
  };
}

/// The chart of `plot=`, if there is one. Made before the work, it stops a run whose chart could not be written.
class Drawing {
 public:
  explicit Drawing(Object path) {
    if (!path.is_none()) file_.emplace(text_of(path));
  }
  void write(const std::function<Chart()>& make) {
    if (file_) file_->write(make());
  }

 private:
  std::optional<PlotFile> file_;
};

Tables get_topology(bool uncore, const py::kwargs& keywords) {
  Host host(host_options_of(setup_of(keywords)));
  return {topology_result(host, uncore), "cpus"};
}

Tables get_encodings(Object events, const std::optional<std::string>& model, const std::string& core_type,
                     const py::kwargs& keywords) {
  const HostOptions options = host_options_of(setup_of(keywords));
  if (model) return {encode_events({*model, core_type, options.catalogue}, texts_of(events)), "events"};
  Host host(options);
  return {encode_events({host, core_type}, texts_of(events)), "events"};
}

Tables call_stat(Object events, Object work, const py::kwargs& keywords) {
  return {unlocked([call = work_of(work), list = list_of(events), setup = setup_of(keywords)] {
            return stat(call, list, setup);
          }),
          "totals"};
}

Tables call_stat_from(Object path, Object model, const py::kwargs& keywords) {
  return {unlocked([file = text_of(path), name = list_of(model), setup = setup_of(keywords)] {
            return stat_from(file, setup, name);
          }),
          "metrics"};
}

Tables call_sweep(Object work, Object thresholds, const std::string& event, const std::string& over, Object plot,
                  const py::kwargs& keywords) {
  const Work call = work_of(work);
  const Setup setup = setup_of(keywords);
  const std::string list = list_of(thresholds);
  if (!list.empty() && !over.empty()) bad_input("give thresholds or over, not both");
  Drawing drawing(plot);
  Result result = unlocked(
      [&] { return event.empty() && over.empty() ? sweep(call, list, setup) : sweep_over(call, event, over, setup); });
  drawing.write([&] { return sweep_chart(result); });
  return {std::move(result), "points"};
}

Tables call_validate(Object events, Object kernels, Object claims, std::optional<double> expect,
                     std::optional<double> tolerance, const std::string& scan, bool all, Object html,
                     const py::kwargs& keywords) {
  const Setup setup = setup_of(keywords);
  ValidateRequest request{measure_options_of(setup), texts_of(events), texts_of(kernels), texts_of(claims)};
  request.assembly = std::exchange(request.where.subject.assembly, std::nullopt);
  request.expect = expect;
  request.tolerance = tolerance;
  request.scan = scan;
  request.all = all;
  std::optional<OutputFile> page;
  if (!html.is_none()) page.emplace(text_of(html));
  Host host(host_options_of(setup, false));
  Result result = unlocked([&] { return passing_signals_on([&] { return validate(host, request); }); });
  if (page) {
    page->write(validation_page(result));
    page->commit();
  }
  return {std::move(result), all ? "listed_events" : scan.empty() ? "results" : "scan"};
}

Tables get_claims(const std::string& model, Object events, const std::string& core_type, const py::kwargs& keywords) {
  const CatalogueOptions catalogue = host_options_of(setup_of(keywords), false).catalogue;
  return {list_claims({model, core_type, catalogue}, catalogue, {.events = texts_of(events)}), "claims"};
}

Tables call_run(Object path, Object output, Object machine, std::optional<std::uint64_t> seed, Object plot,
                const std::string& plot_x, Object plot_y) {
  const ExperimentRequest request{text_of(path), list_of(output), {.machine = list_of(machine)}, seed};
  const PlotChoice choice{plot_x, texts_of(plot_y)};
  Drawing drawing(plot);
  Result result = unlocked([&] { return passing_signals_on([&] { return run_experiment(request); }); });
  drawing.write([&] { return line_chart(experiment_lines(result, choice)); });
  return {std::move(result), "results"};
}

/// Each is a file or a Result; a dict gives them names.
Tables call_compare(Object given, Object plot) {
  if (py::isinstance<py::str>(given)) throw py::type_error("compare takes a list or dict of results or files");
  const bool is_named = py::isinstance<py::dict>(given);
  std::vector<StoredResult> results;
  for (const py::handle key : given) {
    const py::object one = is_named ? py::object(given[key]) : py::reinterpret_borrow<py::object>(key);
    const bool is_result = py::isinstance<Tables>(one);
    const std::string label = is_result && !is_named ? fmt::format("result {}", results.size() + 1) : text_of(key);
    results.emplace_back(
        label, parse_json(is_result ? render(one.cast<const Tables&>().result, Format::json) : read_file(text_of(one)),
                          label));
  }
  Drawing drawing(plot);
  Result result = compare(results);
  drawing.write([&] { return line_chart(comparison_lines(results)); });
  return {std::move(result), "differences"};
}

Tables call_merge(Object paths) {
  Result result = unlocked([files = texts_of(paths)] { return merge(files); });
  std::string main = result.tables.at(0).key;
  return {std::move(result), std::move(main)};
}

void bind_commands(py::module_& module) {
  const py::none none;
  module.def("topology", get_topology, py::kw_only(), "uncore"_a = false, "As `pmukit topology`.");
  module.def("encode", get_encodings, "events"_a, py::kw_only(), "model"_a = none, "core_type"_a = "",
             "As `pmukit events encode`.");
  module.def("stat", call_stat, "events"_a = none, "work"_a = none, "As `pmukit stat`, also of a callable.");
  module.def("stat_from", call_stat_from, "path"_a, py::kw_only(), "model"_a = none, "As `pmukit stat --from`.");
  module.def("sweep", call_sweep, "work"_a = none, "thresholds"_a = none, py::kw_only(), "event"_a = "", "over"_a = "",
             "plot"_a = none, "As `pmukit sweep`, also of a callable.");
  module.def("validate", call_validate, "events"_a = none, py::kw_only(), "kernels"_a = none, "claims"_a = none,
             "expect"_a = none, "tolerance"_a = none, "scan"_a = "", "all"_a = false, "html"_a = none,
             "As `pmukit validate`.");
  module.def("claims", get_claims, "model"_a, "events"_a = none, py::kw_only(), "core_type"_a = "",
             "As `pmukit validate --list-claims --model`.");
  module.def("run", call_run, "path"_a, py::kw_only(), "output"_a = none, "machine"_a = none, "seed"_a = none,
             "plot"_a = none, "plot_x"_a = "", "plot_y"_a = none, "As `pmukit run`.");
  module.def("compare", call_compare, "results"_a, py::kw_only(), "plot"_a = none,
             "As `pmukit compare`, also of Results.");
  module.def("merge", call_merge, "paths"_a, "As `pmukit merge`.");
}

}  // namespace
}  // namespace pmukit::python

PYBIND11_MODULE(pmukit, module) {
  module.doc() = "Intel performance counters, register by register.";
  module.attr("__version__") = PMUKIT_VERSION;
  pmukit::python::bind_results(module);
  pmukit::python::bind_counter(module);
  pmukit::python::bind_commands(module);
  pmukit::python::bind_profiles(module);
}
