#include "pmukit/tools/measure/engine/assembler.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/child.hpp"

namespace pmukit {
namespace {

constexpr rlim_t max_object_bytes = 32 << 20;
constexpr Nanoseconds assembler_patience = 10 * second;

std::string path_of_file(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

std::string run_assembler(std::string_view source, std::string_view what, SubjectSpec user) {
  const Descriptor input = memory_file(std::string(source) + "\n"), object = memory_file(), messages = memory_file();
  user.command = {"as", "--64", "-msyntax=intel", "-mnaked-reg", "--fatal-warnings", "-o", path_of_file(object)};
  Child child([&](const auto& gate) {
    fcntl(object.get(), F_SETFD, 0);  // The assembler inherits it.
    dup2(input.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(messages.get(), stream);
    const rlimit size{max_object_bytes, max_object_bytes}, no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &size);
    setrlimit(RLIMIT_CORE, &no_core);
    exec_command(user, gate);
  });
  try {
    child.release(true);
  } catch (const Error& error) {
    refuse("{}.\nKernels in assembly need the GNU assembler; install binutils.", error.what());
  }
  if (!wait_for(child.ended(), assembler_patience)) bad_input("the assembler did not finish with {}", what);
  if (child.reap().status != 0) {
    constexpr std::size_t enough = 1000;
    const std::string said = read_file(path_of_file(messages)).substr(0, enough);
    bad_input("{} does not assemble:\n{}", what, said.empty() ? "its code is too large" : trim(said));
  }
  return read_file(path_of_file(object));
}

}  // namespace

Workload assemble_workload(Host& host, const AssemblyText& text, bool as_root) {
  Workload workload = AssembledKernel::workload_of(text, [&](std::string_view source, std::string_view what) {
    return run_assembler(source, what, {.as_root = as_root});
  });
  if (!host.bus().dry_run()) host.launcher().expect_real_processes("run your code: it has only the built-in kernels");
  workload.as_root = as_root;
  return workload;
}

}  // namespace pmukit
