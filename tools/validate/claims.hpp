#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/tools/validate/verdict.hpp"
#include "pmukit/tools/workloads/assembly.hpp"

namespace pmukit {

[[nodiscard]] std::span<const DataFile> validate_data();

enum class Condition { prefetchers_off, huge_pages, single_thread, one_core, registers };
/// As claims spell them, in that order.
[[nodiscard]] const std::vector<std::string>& condition_names();
/// A part of the load-latency recipe that a question leaves out.
enum class Omission { none, pebs_enable, low_bit, high_bit, aux_event, memory_group };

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
    Bound bound = Bound::exactly;
  };
  /// One event of a sum.
  struct Term {
    std::vector<std::string> spellings;  ///< The first that a source has is meant.
    int sign = 1;
  };
  struct Answer {
    std::string text;
    double from = 0, to = 0;
  };

  Form form = Form::count;
  std::string name;   ///< The same on every machine.
  std::string event;  ///< Events and `$roles`, joined by `+` and ` - `.
  std::string other;
  std::vector<Count> counts;
  double tolerance = 0.01;
  std::vector<Condition> conditions;
  bool same_pass = false;
  bool less_idle = false;
  bool indicative = false;  ///< Its verdict does not fail the validation.
  bool required = false;    ///< It was asked for, so an event that this CPU lacks is bad input.
  bool if_listed = false;   ///< Where one of its events is not listed, it is no claim at all.
  bool derived = false;     ///< It follows from the event list, and nobody chose its kernels.
  std::string basis = "stated";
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

  /// Patterns of event names, each with the kernels that make such events count. The first that matches is meant.
  std::vector<std::pair<std::string, std::vector<std::string>>> exercises;

  /// The events of a sum; nothing if this core has no event for one of its roles.
  [[nodiscard]] std::optional<std::vector<Claim::Term>> terms_of(std::string_view sum) const;
  [[nodiscard]] std::vector<std::string> kernels_that_exercise(const std::string& event) const;
};

/// The terms of `A + B | C - D`, with roles as they stand. A minus has spaces around it, since names have hyphens.
[[nodiscard]] std::vector<Claim::Term> split_sum(std::string_view sum);

/// The built-in files, those of claims/ in the configuration, then `files`. If there are `files`, only their claims are
/// kept.
[[nodiscard]] ClaimSet load_claims(const Lineage& core, std::span<const std::string> files);

}  // namespace pmukit
