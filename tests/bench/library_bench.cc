// Prints the seconds that a million begin-and-end pairs of the named kind take.
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <pmukit/pmukit.hpp>

template <typename Pair>
static void time_pairs(int pairs, Pair pair) {
  pair();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < pairs; ++i) pair();
  std::printf("%.9f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() * 1e6 / pairs);
}

int main(int /*argc*/, char** argv) {
  const std::string_view kind = argv[1];
  const int pairs = std::stoi(argv[2]);
  if (kind == "region") time_pairs(pairs, [] { pmukit::Region region("work"); });
  if (kind == "counter") {
    pmukit::EventCounter counter("page-faults:u");
    time_pairs(pairs, [&] { counter.start(), counter.stop(); });
  }
  if (kind == "ioctl") {  // As the example in perf_event_open(2) counts a stretch of code.
    perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_PAGE_FAULTS};
    attr.disabled = attr.exclude_kernel = 1;
    const int event = static_cast<int>(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0));
    time_pairs(pairs, [&] {
      for (const auto request : {PERF_EVENT_IOC_RESET, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE})
        ioctl(event, request, 0);
      if (long long count = 0; read(event, &count, sizeof count) != sizeof count) std::abort();
    });
  }
  if (void* likwid = kind == "likwid" ? dlopen("liblikwid.so.5", RTLD_LAZY) : nullptr) {
    const auto begin = reinterpret_cast<int (*)(const char*)>(dlsym(likwid, "likwid_markerStartRegion"));
    const auto end = reinterpret_cast<int (*)(const char*)>(dlsym(likwid, "likwid_markerStopRegion"));
    time_pairs(pairs, [&] { begin("work"), end("work"); });
  }
}
