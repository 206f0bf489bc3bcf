/* Named regions of a program, for C and C++. They are counted under `pmukit stat --regions`; otherwise a call returns
   at once. Regions belong to the calling thread and nest. */
#ifndef PMUKIT_PMUKIT_H
#define PMUKIT_PMUKIT_H

#ifdef __cplusplus
extern "C" {
#endif

/* Both return 0, or -1 if this thread's regions cannot be counted; pmukit then says why. Neither changes errno.
   A name has 1 to 127 bytes. */
int pmukit_region_begin(const char* name);
/* `name` must be that of the innermost open region. */
int pmukit_region_end(const char* name);

/* The rest only saves the call once the first one has found that nobody counts. */
extern int pmukit_regions_off;
static inline int pmukit_region_mark(int (*mark)(const char*), const char* name) {
  return __atomic_load_n(&pmukit_regions_off, __ATOMIC_RELAXED) != 0 ? 0 : mark(name);
}
#define pmukit_region_begin(name) pmukit_region_mark(pmukit_region_begin, name)
#define pmukit_region_end(name) pmukit_region_mark(pmukit_region_end, name)

#ifdef __cplusplus
}
#endif

#endif
