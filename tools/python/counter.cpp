#include <exception>

#include "pmukit/tools/python/convert.hpp"

namespace pmukit::python {
namespace {

/// `Edge` gets the object, and the arguments of `__exit__`.
template <typename Class, void (*Edge)(Class&, py::handle), bool ReturnsSelf>
PyObject* call_edge(PyObject* self, PyObject* arguments) {
  try {
    Edge(py::cast<Class&>(py::handle(self)), arguments);
    return (ReturnsSelf ? py::handle(self) : py::handle(Py_None)).inc_ref().ptr();
  } catch (...) {
    // Only a function of pybind11's translates exceptions.
    const py::cpp_function raise([thrown = std::current_exception()] { std::rethrow_exception(thrown); });
    return PyObject_CallObject(raise.ptr(), nullptr);
  }
}

/// A method at an edge of what is counted. CPython calls it directly, since pybind11's dispatch would be counted too.
template <typename Class, void (*Edge)(Class&, py::handle), bool ReturnsSelf = false>
void def_edge(py::class_<Class>& type, const char* name, int convention = METH_NOARGS) {
  static PyMethodDef method{name, call_edge<Class, Edge, ReturnsSelf>, convention, nullptr};
  auto* const owner = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.attr(name) = py::reinterpret_steal<py::object>(PyDescr_NewMethod(owner, &method));
}

void start_counter(EventCounter& counter, py::handle /*none*/) { counter.start(); }
void stop_counter(EventCounter& counter, py::handle /*none*/) { counter.stop(); }

void leave_counter(EventCounter& counter, py::handle exception) {
  if (py::reinterpret_borrow<py::tuple>(exception)[0].is_none()) counter.stop();
  counter.close();
}

struct NamedRegion {
  std::string name;
};

void enter_region(NamedRegion& region, py::handle /*none*/) { pmukit_region_begin(region.name.c_str()); }
void leave_region(NamedRegion& region, py::handle /*exception*/) { pmukit_region_end(region.name.c_str()); }

}  // namespace

// The measuring thread never needs the interpreter, so these keep its lock: giving it up would be counted.
void bind_counter(py::module_& module) {
  py::class_<EventCounter> counter(module, "Counter", "Counts events from start() to stop(), or in a with block.");
  def_edge<EventCounter, start_counter>(counter, "start");
  def_edge<EventCounter, stop_counter>(counter, "stop");
  def_edge<EventCounter, start_counter, true>(counter, "__enter__");
  def_edge<EventCounter, leave_counter>(counter, "__exit__", METH_VARARGS);
  counter.def("close", &EventCounter::close)
      .def(
          "read",
          [](EventCounter& self) {
            return Tables{self.read(), "totals"};
          },
          "The counts so far; the counting goes on.")
      .def("__getitem__", &EventCounter::operator[], py::arg("name"))
      .def_property_readonly("result", [](EventCounter& self) {
        return Tables{self.result(), "totals"};
      });
  module.def(
      "count",
      [](const py::object& events, const py::kwargs& keywords) {
        return EventCounter(list_of(events), setup_of(keywords));
      },
      py::arg("events") = py::none(), "A Counter of this thread, or with cpus= of those CPUs.");

  py::class_<NamedRegion> region(module, "Region", "A with block that `pmukit stat --regions` counts.");
  region.def(py::init<std::string>(), py::arg("name"));
  def_edge<NamedRegion, enter_region>(region, "__enter__");
  def_edge<NamedRegion, leave_region>(region, "__exit__", METH_VARARGS);
}

}  // namespace pmukit::python
