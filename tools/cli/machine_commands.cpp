#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/inspect/doctor.hpp"
#include "pmukit/tools/inspect/upkeep.hpp"

namespace pmukit::cli {
namespace {

Options doctor_options() {
  return Options{{"probe", nullptr, "run each kind of job for a moment, not just its checks; this taints the kernel"},
                 {"allowlist", nullptr, "print the allowlist that msr-safe needs for pmukit"},
                 {"trace", "FILE", "log every access to FILE"}} +
         machine_options() + output_options();
}

int run_doctor(const Arguments& arguments) {
  Output output(arguments);
  CommandHost host(arguments);
  if (!arguments.has("allowlist")) return host.finish(output, examine_machine(*host, arguments.has("probe")));
  output.write(msr_safe_allowlist(*host));
  output.commit();
  return 0;
}

Options restore_options() { return machine_options() + trace_options() + output_options(); }

int run_restore(const Arguments& arguments) {
  Output output(arguments);
  CommandHost host(arguments);
  return host.finish(output, restore_machine(*host));
}

Options isolate_options() { return measure_options() + output_options(); }

int run_isolate(const Arguments& arguments) {
  Output output(arguments);
  CommandHost host(arguments);
  return host.finish(output, run_isolated(*host, measure_options_from(arguments, output)));
}

const Registration doctor_registration({"doctor", "List what this machine allows, with remedies", nullptr, false,
                                        doctor_options,
                                        "sudo pmukit doctor\n"
                                        "pmukit doctor --allowlist -o allowlist.txt",
                                        run_doctor});
const Registration restore_registration({"restore", "Put back what a killed run has left changed", nullptr, false,
                                         restore_options, "sudo pmukit restore", run_restore});
const Registration isolate_registration({"isolate", "Run a command with siblings, other cores or prefetchers off",
                                         nullptr, true, isolate_options,
                                         "sudo pmukit isolate --isolate single-thread,no-prefetch -C 2 -- ./bench",
                                         run_isolate, "isolate cpus hold msr load dry-run"});

}  // namespace
}  // namespace pmukit::cli
