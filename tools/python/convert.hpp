#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <vector>

#include "pmukit/pmukit.hpp"

namespace pmukit {
struct SampleColumns;
}

namespace pmukit::python {

namespace py = pybind11;

/// A result, and the table that iterating over it gives.
struct Tables {
  Result result;
  std::string main;
};

/// Adds the classes Result and Samples, and the exceptions.
void bind_results(py::module_& module);
/// Adds Counter, count() and Region.
void bind_counter(py::module_& module);
/// Adds record(), and the functions that read profiles.
void bind_profiles(py::module_& module);

/// A string or path, or a number as its digits.
[[nodiscard]] std::string text_of(const py::handle& object);
/// One such, or any iterable of them. None gives none.
[[nodiscard]] std::vector<std::string> texts_of(const py::handle& object);
/// The same, joined by commas.
[[nodiscard]] std::string list_of(const py::handle& object);
/// A TypeError for a keyword that is no member.
[[nodiscard]] Setup setup_of(const py::kwargs& keywords);

/// Symbols and paths need not be UTF-8.
[[nodiscard]] py::object decoded(std::string_view text);
[[nodiscard]] py::object samples_of(const SampleColumns& read);

/// Lets other threads run meanwhile. Ctrl-C, which the library passes on, takes the place of the error that it caused.
template <typename Call>
auto unlocked(const Call& call) {
  try {
    const py::gil_scoped_release release;
    return call();
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    throw;
  }
}

}  // namespace pmukit::python
