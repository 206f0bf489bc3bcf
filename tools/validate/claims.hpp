#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/tools/validate/assembly.hpp"

namespace pmukit {

[[nodiscard]] std::span<const DataFile> validate_data();

enum class Condition { prefetchers_off, huge_pages, single_thread, one_core, registers };
/// A part of the load-latency recipe that a question leaves out.
enum class Omission { none, pebs_enable, low_bit, high_bit, aux_event };

/// What an event, or a sum of events, counts on some kernels.
struct Claim {
  enum class Form {
    count,          ///< So many in each iteration.
    relation,       ///< So many times what `other` counts.
    every_counter,  ///< The same on each counter.
    question,       ///< Nobody knows; it is measured in each iteration, or over `other`.
  };
  struct Count {
    std::string kernel;
    std::optional<double> expected;
  };
  struct Answer {
    std::string text;
    double from = 0, to = 0;
  };

  Form form = Form::count;
  std::string name;   ///< The same on every machine.
  std::string event;  ///< Events and `$roles`, joined by `+`.
  std::string other;
  std::vector<Count> counts;
  double tolerance = 0.01;
  std::vector<Condition> conditions;
  bool same_pass = false;
  bool less_idle = false;
  bool indicative = false;  ///< Its verdict does not fail the validation.
  bool required = false;    ///< It was asked for, so an event that this CPU lacks is bad input.
  std::string question;
  Omission without = Omission::none;
  std::vector<Answer> answers;
  std::string place;
};

/// The claims that apply to one type of core.
struct ClaimSet {
  std::vector<Claim> claims;
  std::map<std::string, std::string> roles;  ///< What `$loads` and the like stand for here.
  std::map<std::string, AssemblyText> kernels;

  /// The events of a sum, each as `NAME` or `NAME|FALLBACK`; nothing if this core has no event for one of its roles.
  [[nodiscard]] std::optional<std::vector<std::string>> terms_of(std::string_view sum) const;
};

/// The built-in files, those of claims/ in the configuration, then `files`. If there are `files`, only their claims are
/// kept.
[[nodiscard]] ClaimSet load_claims(const Lineage& core, std::span<const std::string> files);

}  // namespace pmukit
