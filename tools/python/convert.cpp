#include "pmukit/tools/python/convert.hpp"

#include <pybind11/numpy.h>

#include <map>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/sample_columns.hpp"
#include "pmukit/tools/results/html.hpp"

namespace pmukit::python {
namespace {

using py::literals::operator""_a;

struct ToPython {
  py::object operator()(std::monostate /*null*/) const { return py::none(); }
  py::object operator()(const std::string& text) const { return decoded(text); }
  py::object operator()(const auto& scalar) const { return py::cast(scalar); }
  py::object operator()(const Value::List& values) const {
    py::list list;
    for (const Value& value : values) list.append(std::visit(*this, value.get()));
    return list;
  }
  py::object operator()(const Value::Map& values) const {
    py::dict dict;
    for (const auto& [key, value] : values) dict[decoded(key)] = std::visit(*this, value.get());
    return dict;
  }
};

py::object python_value(const Value& value) { return std::visit(ToPython(), value.get()); }

const Table* table_named(const Tables& tables, const std::string& key) {
  for (const Table& table : tables.result.tables) {
    if (!key.empty() && table.key == key) return &table;
  }
  return nullptr;
}

py::list column_names(const Table& table) {
  py::list names;
  for (const Column& column : table.columns) names.append(decoded(column.name));
  return names;
}

py::list records(const Table& table) {
  const py::list names = column_names(table);
  py::list rows;
  for (const auto& row : table.rows) {
    py::dict record;
    for (std::size_t i = 0; i < row.size(); ++i) record[names[i]] = python_value(row[i]);
    rows.append(record);
  }
  return rows;
}

py::object table_or_fact(const Tables& tables, const std::string& key) {
  if (const Table* table = table_named(tables, key)) return records(*table);
  for (const auto& [name, value] : tables.result.facts) {
    if (name == key) return python_value(value);
  }
  throw py::key_error(key);
}

std::vector<std::string> table_keys(const Tables& tables) {
  std::vector<std::string> keys;
  for (const Table& table : tables.result.tables) {
    if (!table.key.empty()) keys.push_back(table.key);
  }
  return keys;
}

py::object table_frame(const Tables& tables, const std::optional<std::string>& key) {
  const Table* table = table_named(tables, key.value_or(tables.main));
  if (table == nullptr) throw py::key_error(key.value_or(tables.main));
  return py::module_::import("pandas").attr("DataFrame")(records(*table), "columns"_a = column_names(*table));
}

py::object samples_frame(const py::object& samples) {
  const auto pandas = py::module_::import("pandas");
  py::dict columns = samples.attr("copy")();
  for (const auto& [name, labels] : py::dict(samples.attr("labels"))) {
    // Different things may have one name, and categories may not.
    const py::object named = pandas.attr("Categorical")(labels);
    columns[name] = named.attr("take")(columns[name]);
  }
  return pandas.attr("DataFrame")(columns, "copy"_a = false);
}

void bind_errors(py::module_& module) {
  const auto define = [&](const char* name, const py::handle& bases) {
    module.attr(name) = py::reinterpret_steal<py::object>(
        PyErr_NewException(fmt::format("pmukit.{}", name).c_str(), bases.ptr(), nullptr));
    return py::object(module.attr(name));
  };
  const py::object base = define("Error", PyExc_Exception);
  define("BadInput", py::make_tuple(base, py::handle(PyExc_ValueError)));
  define("Refused", base);
  define("Invalid", base);
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Error& error) {
      const char* name = error.fault() == Fault::bad_input ? "BadInput"
                         : error.fault() == Fault::refused ? "Refused"
                                                           : "Invalid";
      PyErr_SetObject(py::module_::import("pmukit").attr(name).ptr(), decoded(error.what()).ptr());
    }
  });
}

template <typename T>
void take_keyword(T& member, const py::handle& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    member = list_of(value);
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    member = texts_of(value);
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    for (const std::string& pid : texts_of(value))
      member.push_back(static_cast<int>(parse_number(pid, "pids", 1, INT32_MAX)));
  } else {
    member = value.cast<T>();
  }
}

}  // namespace

void bind_results(py::module_& module) {
  bind_errors(module);
  py::class_<Tables>(module, "Result", "Tables and facts, under the keys that the command's JSON has.")
      .def("__getitem__", table_or_fact, "key"_a)
      .def("__iter__", [](const Tables& self) { return py::iter(table_or_fact(self, self.main)); })
      .def("__len__", [](const Tables& self) { return self.result.table(self.main).rows.size(); })
      .def("__repr__", [](const Tables& self) { return decoded(render(self.result, Format::table)); })
      .def("_repr_html_", [](const Tables& self) { return html_result(self.result); })
      .def("to_pandas", table_frame, "table"_a = py::none())
      .def("to_json", [](const Tables& self) { return render(self.result, Format::json); })
      .def("to_csv", [](const Tables& self) { return decoded(render(self.result, Format::csv)); })
      .def_property_readonly("tables", table_keys)
      .def_property_readonly("facts", [](const Tables& self) { return python_value(self.result.facts); })
      .def_property_readonly("notes",
                             [](const Tables& self) { return python_value(Value::list_of(self.result.notes)); })
      .def_property_readonly("simulated", [](const Tables& self) { return self.result.simulated; })
      .def_property_readonly("invalid", [](const Tables& self) { return self.result.invalid; });

  // A dict, since that is what DataFrame() takes as columns.
  const auto builtins = py::module_::import("builtins");
  const py::object samples =
      builtins.attr("type")("Samples", py::make_tuple(builtins.attr("dict")), py::dict("__module__"_a = "pmukit"));
  samples.attr("to_pandas") = py::cpp_function(samples_frame, py::name("to_pandas"), py::is_method(samples));
  module.attr("Samples") = samples;
}

py::object decoded(std::string_view text) {
  return py::reinterpret_steal<py::object>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

std::string text_of(const py::handle& object) {
  if (PyIndex_Check(object.ptr()) != 0) return py::str(object);
  std::string text = py::bytes(py::module_::import("os").attr("fsencode")(object));
  if (text.find('\0') != std::string::npos) throw py::value_error("embedded null byte");
  return text;
}

std::vector<std::string> texts_of(const py::handle& object) {
  if (object.is_none()) return {};
  if (py::isinstance<py::str>(object) || py::isinstance<py::bytes>(object) || !py::isinstance<py::iterable>(object))
    return {text_of(object)};
  std::vector<std::string> texts;
  for (const py::handle item : object) texts.push_back(text_of(item));
  return texts;
}

std::string list_of(const py::handle& object) { return join(texts_of(object), ","); }

Setup setup_of(const py::kwargs& keywords) {
  using Member = std::variant<std::string Setup::*, std::vector<std::string> Setup::*, std::optional<double> Setup::*,
                              int Setup::*, std::uint64_t Setup::*, bool Setup::*, std::vector<int> Setup::*>;
  const std::map<std::string, Member> members{{"machine", &Setup::machine},
                                              {"root", &Setup::root},
                                              {"cpus", &Setup::cpus},
                                              {"access", &Setup::access},
                                              {"isolate", &Setup::isolate},
                                              {"groups", &Setup::groups},
                                              {"metrics", &Setup::metrics},
                                              {"topdown", &Setup::topdown},
                                              {"parameters", &Setup::parameters},
                                              {"command", &Setup::command},
                                              {"workload", &Setup::workload},
                                              {"duration", &Setup::duration},
                                              {"method", &Setup::method},
                                              {"repeat", &Setup::repeat},
                                              {"slice", &Setup::slice},
                                              {"seed", &Setup::seed},
                                              {"keep_watchdog", &Setup::keep_watchdog},
                                              {"event_files", &Setup::event_files},
                                              {"perfmon", &Setup::perfmon},
                                              {"hold", &Setup::hold},
                                              {"msr", &Setup::msr},
                                              {"load", &Setup::load},
                                              {"load_rate", &Setup::load_rate},
                                              {"asm", &Setup::assembly},
                                              {"init", &Setup::init},
                                              {"pids", &Setup::pids}};
  Setup setup;
  for (const auto& keyword : keywords) {
    const std::string name = py::str(keyword.first);
    const auto member = members.find(name);
    if (member == members.end()) throw py::type_error(fmt::format("unexpected keyword argument '{}'", name));
    try {
      if (!keyword.second.is_none())
        std::visit([&](auto field) { take_keyword(setup.*field, keyword.second); }, member->second);
    } catch (const py::cast_error&) {
      throw py::type_error(fmt::format("{} cannot be {}", name, std::string(py::repr(keyword.second))));
    }
  }
  return setup;
}

// The arrays share the library's memory.
py::object samples_of(const SampleColumns& read) {
  py::object samples = py::module_::import("pmukit").attr("Samples")();
  py::dict labels;
  for (const SampleColumn& column : read.columns) {
    const py::capsule owner(new std::shared_ptr<void>(column.data),
                            [](void* held) { delete static_cast<std::shared_ptr<void>*>(held); });
    samples[decoded(column.name)] = py::array(py::dtype(fmt::format("u{}", column.item_bytes)), {column.size},
                                              {column.item_bytes}, column.data.get(), owner);
    if (!column.labels.empty()) labels[decoded(column.name)] = python_value(Value::list_of(column.labels));
  }
  samples.attr("labels") = labels;
  samples.attr("notes") = python_value(Value::list_of(read.notes));
  samples.attr("simulated") = read.simulated;
  return samples;
}

}  // namespace pmukit::python
