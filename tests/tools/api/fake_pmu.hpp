#pragma once

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "pmukit/msr/linux_machine.hpp"
#include "pmukit/tools/measure/engine/thread_counters.hpp"

namespace pmukit::testing {

/// Stands in for the kernel's control page and for rdpmc, which faults on a counter that no CPU has.
class FakePmu {
 public:
  static constexpr std::uint32_t counter = 0x7ff;
  static inline std::function<std::uint64_t()> on_rdpmc;

  FakePmu() : file_(memfd_create("page", 0)) {
    std::ignore = ftruncate(file_.get(), 4096);
    page = static_cast<perf_event_mmap_page*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0));
    page->index = counter + 1;
    page->cap_user_rdpmc = 1;
    page->pmc_width = 48;
    on_rdpmc = [] { return 0; };
    struct sigaction action {};
    action.sa_sigaction = emulate;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &before_);
  }
  FakePmu(const FakePmu&) = delete;
  ~FakePmu() {
    sigaction(SIGSEGV, &before_, nullptr);
    munmap(page, 4096);
  }

  [[nodiscard]] std::vector<PerfDescriptor> events(std::size_t count) const {
    std::vector<PerfDescriptor> all;
    while (all.size() < count) all.emplace_back(*machine_, dup(file_.get()));
    return all;
  }
  /// A read(2) of an event moves the offset of the file behind it.
  [[nodiscard]] long system_calls() const { return lseek(file_.get(), 0, SEEK_CUR) / 8; }
  void make_reads_fail() const { lseek(file_.get(), 0, SEEK_END); }

  perf_event_mmap_page* page;

 private:
  static void emulate(int /*signal*/, siginfo_t* /*info*/, void* context) {
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const auto* code = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
    if (code[0] != 0x0f || code[1] != 0x33 || static_cast<std::uint32_t>(registers[REG_RCX]) != counter) abort();
    const std::uint64_t value = on_rdpmc();
    registers[REG_RAX] = static_cast<greg_t>(value & UINT32_MAX);
    registers[REG_RDX] = static_cast<greg_t>(value >> 32);
    registers[REG_RIP] += 2;
  }

  Descriptor file_;
  std::unique_ptr<Machine> machine_ = open_linux_machine("");
  struct sigaction before_ {};
};

}  // namespace pmukit::testing
