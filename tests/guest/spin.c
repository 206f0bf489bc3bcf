// spin [SECONDS] keeps a CPU busy in user mode, for one second unless told otherwise. Time for which the guest stood
// still does not count, so that a busy host makes a run longer and not thinner.
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void work(void) {
  for (volatile int i = 0; i < 200000; ++i) continue;
}

int main(int count, char** arguments) {
  const double longest_step = 0.01;
  for (double left = count > 1 ? strtod(arguments[1], NULL) : 1; left > 0;) {
    const double start = now();
    work();
    const double step = now() - start;
    left -= step < longest_step ? step : longest_step;
  }
  return 0;
}
