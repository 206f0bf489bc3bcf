// Two smart pointers to the same objects: one reaches its object through a handle, the other holds the pointer itself.
// Build with: g++ -O2 -g smart_pointers.cpp -o smart_pointers
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

struct alignas(64) Object {
  long value;
};

struct alignas(64) Handle {
  Object* object;
  long references;
};

struct HandlePointer {
  Handle* handle;
  Object* operator->() const {
    if (handle->object == nullptr) std::abort();
    return handle->object;
  }
};

struct DirectPointer {
  Object* object;
  Handle* handle;
  Object* operator->() const {
    if (object == nullptr) std::abort();
    return object;
  }
};

[[gnu::noinline]] long sum_through_handles(const std::vector<HandlePointer>& pointers) {
  long sum = 0;
  for (const HandlePointer& pointer : pointers) {
    sum += pointer->value;
  }
  return sum;
}

[[gnu::noinline]] long sum_directly(const std::vector<DirectPointer>& pointers) {
  long sum = 0;
  for (const DirectPointer& pointer : pointers) {
    sum += pointer->value;
  }
  return sum;
}

// Objects and handles live in one shared mapping, as in a memory-mapped store.
struct Store {
  static constexpr int size = 1 << 20;
  Object objects[size];
  Handle handles[size];
};

// Drops this process's page tables for the store, as if it had just opened it. The data stays.
void reopen(Store* store) { madvise(store, sizeof(Store), MADV_DONTNEED); }

int main() {
  void* memory = mmap(nullptr, sizeof(Store), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) return EXIT_FAILURE;
  auto* store = static_cast<Store*>(memory);
  std::vector<DirectPointer> direct(Store::size);
  std::vector<HandlePointer> indirect(Store::size);
  for (int i = 0; i < Store::size; ++i) {
    store->objects[i] = {i};
    store->handles[i] = {&store->objects[i], 2};
    direct[i] = {&store->objects[i], &store->handles[i]};
  }
  std::shuffle(direct.begin(), direct.end(), std::mt19937(1));
  for (int i = 0; i < Store::size; ++i) indirect[i] = {direct[i].handle};

  long difference = 0;
  for (int pass = 0; pass < 20; ++pass) {
    reopen(store);
    difference += sum_through_handles(indirect);
    reopen(store);
    difference -= sum_directly(direct);
  }
  std::puts(difference == 0 ? "the sums agree" : "the sums differ");
}
