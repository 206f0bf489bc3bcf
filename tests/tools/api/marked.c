/* Marks regions in the way that its argument names. Each page that it touches is one page fault. */
#include <errno.h>
#include <pmukit/pmukit.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define BEGIN pmukit_region_begin
#define END pmukit_region_end

__attribute__((no_sanitize_address)) static void touch(size_t pages) {
  char* memory = mmap(NULL, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
  for (size_t page = 0; page < pages; ++page) ((volatile char*)memory)[page * 4096] = 1;
  munmap(memory, pages * 4096);
}

static void region(const char* name, size_t pages) {
  BEGIN(name);
  touch(pages);
  END(name);
}

static void* worker(void* pages) {
  region("work", (size_t)pages);
  return NULL;
}

static void threads(size_t rounds) {
  pthread_t started[3];
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < 3; ++i) pthread_create(&started[i], NULL, worker, (void*)(rounds == 1 ? 1000 * (i + 1) : 1));
    for (size_t i = 0; i < 3; ++i) pthread_join(started[i], NULL);
  }
}

static void nested(void) {
  touch(5000);
  BEGIN("outer");
  touch(1000);
  for (int i = 0; i < 3; ++i) region("inner", 200);
  END("outer");
  region("inner", 400);
}

static void forked(void) {
  BEGIN("parent");
  const pid_t child = fork();
  if (child == 0) region("child", 2000);
  END("parent");
  if (child == 0) _exit(0);
  wait(NULL);
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  errno = EDOM;
  if (strcmp(way, "status") == 0) return BEGIN("a") != 0 || END("a") != 0 || errno != EDOM;
  if (strcmp(way, "nested") == 0) nested();
  if (strcmp(way, "threads") == 0) threads(1);
  if (strcmp(way, "many-threads") == 0) threads(200);
  if (strcmp(way, "fork") == 0) forked();
  if (strcmp(way, "recursion") == 0) BEGIN("f"), region("f", 300), region("f", 300), END("f");
  if (strcmp(way, "killed") == 0) region("done", 300), BEGIN("open"), raise(SIGKILL);
  if (strcmp(way, "crossed") == 0) region("done", 300), BEGIN("a"), BEGIN("b"), END("a"), END("b");
  if (strcmp(way, "unbegun") == 0) END("a");
  if (strcmp(way, "sleep") == 0) usleep(100000), BEGIN("nap"), usleep(100000), END("nap"), usleep(100000);
  for (int i = 0; strcmp(way, "deep") == 0 && i < 100; ++i) BEGIN(i % 2 == 0 ? "even" : "odd");
  for (int i = 2; i < argc; ++i) region(argv[i], 1);
  return 0;
}
