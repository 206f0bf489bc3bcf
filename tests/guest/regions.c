// Marks a region many times, and prints how many calls of read(2) that took.
#include <pmukit/pmukit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long reads(void) {
  char text[512] = "";
  FILE* file = fopen("/proc/thread-self/io", "r");
  if (file == NULL || fread(text, 1, sizeof text - 1, file) == 0) abort();
  fclose(file);
  return strtol(strstr(text, "syscr:") + strlen("syscr:"), NULL, 10);
}

static void marked_work(void) {
  pmukit_region_begin("work");
  for (volatile int i = 0; i < 200000; ++i) continue;
  pmukit_region_end("work");
}

int main(void) {
  marked_work();  // The first opens the events.
  const long before = reads();
  for (int i = 0; i < 100; ++i) marked_work();
  fprintf(stderr, "%ld reads\n", reads() - before);
  return 0;
}
