// Makes and frees objects, works on the last 100,000 of them, and prints how long that took.
// Usage: allocations OBJECTS PASSES
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long objects = std::atol(argv[1]), passes = std::atol(argv[2]);
  const auto start = std::chrono::steady_clock::now();
  std::vector<volatile long*> live(objects < 100'000 ? objects : 100'000);
  for (long i = 0; i < objects; ++i) {
    volatile long*& slot = live[i % live.size()];
    std::free(const_cast<long*>(slot));
    slot = static_cast<long*>(std::malloc(64 + i % 7 * 64));
    *slot = i;
  }
  for (long pass = 0; pass < passes; ++pass) {
    for (volatile long* object : live) *object = *object * 3 + 1;
  }
  std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
