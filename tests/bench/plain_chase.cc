// A pointer chase that shares no code with pmukit: plain_chase BYTES 4K|2M prints nanoseconds per load.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <numeric>
#include <random>
#include <string>
#include <vector>

struct alignas(64) Line {
  const Line* next;
};

int main(int /*argc*/, char** argv) {
  constexpr std::size_t huge_page = 2 << 20;
  const std::size_t bytes = std::stoull(argv[1]);
  const std::size_t mapped = (bytes + huge_page - 1) / huge_page * huge_page;
  auto* lines = static_cast<Line*>(std::aligned_alloc(huge_page, mapped));
  madvise(lines, mapped, std::string(argv[2]) == "2M" ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  std::vector<unsigned> order(bytes / sizeof(Line));
  std::iota(order.begin(), order.end(), 0);
  for (const unsigned line : order) lines[line].next = nullptr;
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  for (std::size_t i = 0; i < order.size(); ++i) lines[order[i]].next = &lines[order[(i + 1) % order.size()]];

  const Line* at = &lines[order[0]];
  double loads = 0;
  const std::clock_t start = std::clock();
  for (; std::clock() - start < CLOCKS_PER_SEC / 2; loads += 1e6) {
    for (int i = 0; i < 1'000'000; ++i) at = at->next;
  }
  std::printf("%f\n", 1e9 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / loads);
  return at == nullptr ? 1 : 0;
}
