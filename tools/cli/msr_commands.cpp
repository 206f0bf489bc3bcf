#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/inspect/registers.hpp"

namespace pmukit::cli {
namespace {

constexpr Option msr_access_option{"access", "ROUTE", "auto (the default), msr or msr-safe"};

Options msr_read_options() {
  return Options{{"cpus,C", "CPUS", "read on these CPUs; by default on all"},
                 msr_access_option,
                 {"trace", "FILE", "log every access to FILE"}} +
         machine_options() + output_options();
}

int run_msr_read(const Arguments& arguments) {
  Output output(arguments);
  CommandHost host(arguments);
  return host.finish(output, read_registers(*host, arguments.operands, measure_options_from(arguments, output)));
}

Options msr_write_options() {
  return Options{{"cpus,C", "CPUS", "write on these CPUs, and pin the command to them"},
                 {"force", nullptr, "also write reserved bits, and registers that pmukit does not know"},
                 {"as-root", nullptr, "under sudo, run the command as root"},
                 msr_access_option} +
         machine_options() + trace_options() + output_options();
}

int run_msr_write(const Arguments& arguments) {
  Output output(arguments);
  CommandHost host(arguments);
  return host.finish(output, write_registers(*host, arguments.operands, measure_options_from(arguments, output),
                                             arguments.has("force")));
}

int run_msr_decode(const Arguments& arguments) {
  return Output(arguments).finish(decode_registers(arguments.operands));
}

const Registration msr_read_registration({"msr read", "Read MSRs by name or address, and PCI and MMIO registers",
                                          "REG...", false, msr_read_options,
                                          "sudo pmukit msr read -C 0-3 PERFEVTSEL0 0x3f6\n"
                                          "sudo pmukit msr read pci:0000:7f:12.1:0xd8 mmio:0xfedcd858/64",
                                          run_msr_read});
const Registration msr_write_registration(
    {"msr write", "Write registers for good, or for as long as a command runs", "REG=VALUE...", true, msr_write_options,
     "sudo pmukit msr write -C 2 PERFEVTSEL0=event=0xc0,usr,enable\n"
     "sudo pmukit msr write -C 0 UNCORE_RATIO_LIMIT.max_ratio=24 '0x620[14:8]=24'\n"
     "sudo pmukit msr write -C 2 0x1a4=0xf -- ./bench",
     run_msr_write});
const Registration msr_decode_registration({"msr decode", "Show the fields of a register's value", "REG=VALUE...",
                                            false, output_options, "pmukit msr decode 0x189=0x4301cd", run_msr_decode});

}  // namespace
}  // namespace pmukit::cli
