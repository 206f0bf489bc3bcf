#include "pmukit/tools/cli/catalogue_options.hpp"

namespace pmukit::cli {

Options catalogue_options() {
  return {{"events", "FILE", "a TOML file of your own events", true},
          {"perfmon", "DIR", "Intel's event lists; also $PMUKIT_PERFMON"}};
}

CatalogueOptions catalogue_from(const Arguments& arguments) {
  return {.event_files = arguments.all("events"), .perfmon_folder = arguments.text("perfmon")};
}

}  // namespace pmukit::cli
