#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"
#include "pmukit/tools/workloads/assembly.hpp"

namespace pmukit {

class ModelEvents;

/// By default, every claim that applies to this CPU and the open questions.
struct ValidateRequest {
  MeasureOptions where;                  ///< At most one CPU, and no subject: the kernels are that.
  std::vector<std::string> events;       ///< Only the claims about these; each as one -e option gives it, or a pattern.
  std::vector<std::string> kernels;      ///< Only these, as NAME[:SIZE]; each may be a list with commas.
  std::vector<std::string> claim_files;  ///< Only the claims of these files.

  /// With `assembly` or `expect`, a claim of the caller's: `events` count so many on that text, or on `kernels`.
  std::optional<AssemblyText> assembly;
  std::optional<double> expect;
  std::optional<double> tolerance;
  Nanoseconds timeout = 5 * second;  ///< For one run of a user's kernel.

  std::string scan;  ///< Raw codes to scan instead, such as `event=0x01..0xff,umask=0x01`.

  bool all = false;  ///< Also measures each listed event, or each of `events`, on the kernels.
  /// Keeps what has been found until the run is complete. If the file is there, the run goes on from it.
  std::string resume_file;
  std::function<void(std::size_t done, std::size_t total)> on_progress;  ///< In units of about equal time.
};

/// Tables: "results" for each event and kernel, "summary" for each event, "open_questions", "events" with the
/// encodings, and for `all` "listed_events"; or "scan". The result is invalid if an event differs from its claim or a
/// kernel fails.
[[nodiscard]] Result validate(Host& host, const ValidateRequest& request);

/// The table "claims": what validate() would check on this model. It measures nothing.
[[nodiscard]] Result list_claims(const ModelEvents& events, const CatalogueOptions& options,
                                 const ValidateRequest& request);

/// What differs between two JSON reports of validate(): the tables "machines" and "differences", and for reports of all
/// events "listed_events", with the two side by side.
[[nodiscard]] Result compare_validations(const std::string& path_a, const std::string& path_b);

/// One HTML file, which needs no other, of what validate() or compare_validations() gave.
[[nodiscard]] std::string validation_page(const Result& result);

/// The table "kernels": each built-in one, with its size on this machine.
[[nodiscard]] Result list_kernels(Host& host);

}  // namespace pmukit
