/* pmukit stat --regions -e task-clock,page-faults -- ./regions */
#include <pmukit/pmukit.h>
#include <stdio.h>

enum { size = 1 << 20 };
static double values[size];

int main(void) {
  double sum = 0;
  pmukit_region_begin("solve");

  pmukit_region_begin("fill");
  for (int i = 0; i < size; ++i) values[i] = i;
  pmukit_region_end("fill");

  for (int pass = 0; pass < 3; ++pass) {
    pmukit_region_begin("sum");
    for (int i = 0; i < size; ++i) sum += values[i];
    pmukit_region_end("sum");
  }

  pmukit_region_end("solve");
  printf("%.0f\n", sum);
  return 0;
}
