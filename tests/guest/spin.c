// spin [SECONDS] keeps a CPU busy in user mode, for one second unless told otherwise.
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void work(void) {
  for (int round = 0; round < 10; ++round) {
    for (volatile int i = 0; i < 1000; ++i) continue;
    __builtin_ia32_pause();  // The emulator then gives the other CPUs their turn.
  }
}

int main(int count, char** arguments) {
  const double end = now() + (count > 1 ? strtod(arguments[1], NULL) : 1);
  while (now() < end) work();
  return 0;
}
