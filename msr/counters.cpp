#include "pmukit/msr/counters.hpp"

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

void Counters::follow(Counters& before, const Pacer& pacer) {
  for (const auto step : {&Counters::stop, &Counters::poll, &Counters::verify, &Counters::tear_down}) (before.*step)();
  for (const auto step : {&Counters::set_up, &Counters::prime, &Counters::start}) (this->*step)();
  if (pacer.counters != nullptr) pacer.counters->poll();
}

void Counters::report(const std::string& problem) {
  constexpr std::size_t enough = 4;  // The same fault tends to repeat on every CPU.
  add_once(problems_, problem, enough);
}

}  // namespace pmukit
