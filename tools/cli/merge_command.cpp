#include "pmukit/tools/cli/output.hpp"
#include "pmukit/tools/measure/cluster/merge.hpp"

namespace pmukit::cli {
namespace {

int run_merge(const Arguments& arguments) {
  Output output(arguments);
  Result result = merge(arguments.operands);
  result.command_status = 0;  // A command that failed long ago is a note, not our failure.
  return output.finish(result);
}

const Registration merge_registration({"merge", "Join the results of many hosts or ranks", "FILE...", false,
                                       output_options,
                                       "mpirun pmukit stat -o 'out.%h.%r.json' -- ./app; pmukit merge out.*.json\n"
                                       "mpirun pmukit run sweep.toml; pmukit merge sweep.*.csv -o all.csv",
                                       run_merge});

}  // namespace
}  // namespace pmukit::cli
