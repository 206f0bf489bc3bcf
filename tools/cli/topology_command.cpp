#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/inspect/topology_result.hpp"

namespace pmukit::cli {
namespace {

Options topology_options() {
  return Options{{"uncore", nullptr, "list the uncore boxes with their addresses"},
                 {"cpuid-dump", "DIR", "replay a machine from the files of hwloc-gather-cpuid"},
                 {"trace", "FILE", "log every access to FILE"}} +
         machine_options() + output_options();
}

int run_topology(const Arguments& arguments) {
  Output output(arguments);
  if (!arguments.has("cpuid-dump")) {
    CommandHost host(arguments);
    return host.finish(output, topology_result(*host, arguments.has("uncore")));
  }
  for (const char* option : {"uncore", "machine", "root", "trace"}) {
    if (arguments.has(option)) bad_input("--cpuid-dump holds nothing but CPUID, so it cannot go with --{}", option);
  }
  return output.finish(cpuid_dump_result(arguments.text("cpuid-dump")));
}

const Registration topology_registration({"topology", "Show packages, cores, threads, caches and uncore boxes", nullptr,
                                          false, topology_options,
                                          "pmukit topology\n"
                                          "sudo pmukit topology --uncore\n"
                                          "pmukit topology --machine sim:haswell-ep --uncore",
                                          run_topology});

}  // namespace
}  // namespace pmukit::cli
