#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/kernel_cpu.hpp"
#include "pmukit/tools/validate/likeness.hpp"
#include "pmukit/tools/validate/steps.hpp"

namespace pmukit {

/// What one event counted on the kernels, with nothing expected of it.
struct SurveyedEvent {
  Event event;
  Rates rates;
  bool counted_any = false;  ///< Even if too little for a rate.
  std::string lost;          ///< Why it has no rate on some kernel.

  [[nodiscard]] bool was_measured() const;
  [[nodiscard]] bool has_a_rate() const;
};

struct SurveyFindings {
  std::vector<std::string> kernels;
  std::vector<SurveyedEvent> events;
  std::vector<std::string> notes;
  Nanoseconds shortest_run = 0;
};

/// Measures the rate of every event on every kernel that may bear on it.
class EventSurvey {
 public:
  enum class Kernels {
    as_they_bear,  ///< What is counted outside the core is tried only on kernels that leave it, and on `loop`.
    all_on_all,
  };

  /// Announces its steps.
  EventSurvey(KernelCpu& cpu, Steps& steps, std::vector<Event> events, std::span<const Workload> kernels,
              Kernels which);

  [[nodiscard]] SurveyFindings run() &&;

 private:
  /// One kernel under the events of the core, or under those of boxes.
  struct Step {
    std::string name;
    std::size_t kernel = 0;
    std::vector<std::size_t> events;
  };

  void choose_shortest_run();
  [[nodiscard]] Value measure(const Step& step);
  void measure_some(KernelRunner& runner, std::span<const std::size_t> some, Value::List& findings);
  void take_findings(const Step& step, const Value& findings);

  KernelCpu& cpu_;
  Steps& steps_;
  std::span<const Workload> kernels_;
  SurveyFindings found_;
  std::vector<std::size_t> first_with_its_bits_;  ///< Only that one is measured.
  std::vector<Step> plan_;
};

/// The table "listed_events", with the verdicts of the checks in which each takes part, and one for the terminal.
void report_survey(const SurveyFindings& found, std::span<const Check> checks, Result& result);

}  // namespace pmukit
