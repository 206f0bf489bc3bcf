#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit {

/// The claims of one type of core that a request asks for. It needs no machine.
class ChosenChecks {
 public:
  ChosenChecks(const CpuModel& model, const EventNames& names, const ValidateRequest& request);
  ChosenChecks(const ChosenChecks&) = delete;

  /// With no events and no kernels named, which is when the open questions are asked too.
  [[nodiscard]] bool are_all() const { return request_.events.empty() && kernels.empty(); }

  ClaimSet claims;
  std::vector<Event> events;         ///< Those asked for.
  std::vector<std::string> kernels;  ///< Likewise.
  std::vector<Check> checks;         ///< They point into `claims`.
  std::vector<std::string> notes;

 private:
  void add_kernel(const std::string& name);
  void add_derived_claims();
  void keep_what_was_asked();
  void measure_the_unclaimed();
  void tell_of_the_unclaimed();

  const EventNames& names_;
  const ValidateRequest& request_;
  ClaimSet measurements_;  ///< Events on kernels, with nothing expected.
};

}  // namespace pmukit
