#include "pmukit/tests/uncore/bench.hpp"

#include <algorithm>

#include "pmukit/tests/support/testing.hpp"

namespace pmukit::testing {

int BoxBench::access(Access& access, MsrDriver driver) {
  if (before_access) before_access(access);
  Access old{.reg = access.reg};
  if (access_directly(old) == 0) first_values_.emplace(access.reg, old.value);
  if (access.write) writes.push_back({access.reg, true, access.value});
  return SimMachine::access(access, driver);
}

void BoxBench::count(const std::string& events, const std::string& workload) {
  Host host(*this, this, {});
  request.events = {events};
  request.where.subject.workload = workload;
  result = stat(host, request);
}

const std::vector<Value>& BoxBench::row(const std::string& scope, std::size_t event) const {
  const std::string name = result.table("totals").rows.at(event)[0].text();
  for (const char* table : {"readings", "sockets", "totals"}) {
    for (const auto& cells : result.table(table).rows) {
      if (cells[0].text() == name && cells[1].text() == scope) return cells;
    }
  }
  throw std::out_of_range("no reading of " + name + " for " + scope);
}

double BoxBench::value(const std::string& scope, std::size_t event) const {
  BOOST_REQUIRE_MESSAGE(row(scope, event)[2].number(), scope << " is " << status(scope, event));
  return row(scope, event)[2].number().value_or(0);
}

std::string BoxBench::status(const std::string& scope, std::size_t event) const { return row(scope, event)[3].text(); }

bool BoxBench::noted(const std::string& fragment) const {
  return std::any_of(result.notes.begin(), result.notes.end(),
                     [&](const std::string& note) { return note.find(fragment) != std::string::npos; });
}

void BoxBench::poke(const Register& reg, std::uint64_t value) {
  Access write{reg, true, value};
  BOOST_REQUIRE(access_directly(write) == 0);
}

std::uint64_t BoxBench::peek(const Register& reg) {
  Access read{reg};
  BOOST_REQUIRE(access_directly(read) == 0);
  return read.value;
}

void BoxBench::hide(PciAddress function) {
  BOOST_REQUIRE(std::erase_if(files(), [&](const auto& file) {
                  return file.first.find(pci_name(function)) != std::string::npos;
                }) > 0);
}

std::vector<std::uint64_t> BoxBench::written(const Register& reg) const {
  std::vector<std::uint64_t> values;
  for (const Access& write : writes) {
    if (write.reg == reg) values.push_back(write.value);
  }
  return values;
}

std::string BoxBench::left_changed() {
  std::string changed;
  for (const auto& [reg, value] : first_values_) {
    if (!written(reg).empty() && peek(reg) != value) changed += to_string(reg) + "; ";
  }
  return changed;
}

}  // namespace pmukit::testing
