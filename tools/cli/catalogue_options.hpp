#pragma once

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/tools/cli/command.hpp"

namespace pmukit::cli {

/// --events and --perfmon.
[[nodiscard]] Options catalogue_options();
[[nodiscard]] CatalogueOptions catalogue_from(const Arguments& arguments);

}  // namespace pmukit::cli
