// The allocator's functions, as a recorded program finds them. Each calls the next library's and tells the recorder:
// of a new object before the program can touch it, and of a freed one before another thread can be given its place.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "pmukit/tools/record/hooks/telling.hpp"

/// Where the return address of the function that says it lies.
#define CALLER (static_cast<const std::uint64_t*>(__builtin_frame_address(0)) + 1)

namespace {

using Kind = pmukit::AllocationEvent::Kind;

/// What an allocator does on its own behalf, such as mapping an arena, makes no object of the program's.
thread_local int hooks_entered;
thread_local bool looking_up;

class Hook {
 public:
  explicit Hook(const std::uint64_t* caller = nullptr) : caller_(caller), outermost_(hooks_entered++ == 0) {}
  Hook(const Hook&) = delete;
  ~Hook() { --hooks_entered; }

  void* made(void* object, std::size_t bytes) const {
    if (outermost_ && object != nullptr && object != MAP_FAILED && bytes != 0)
      pmukit::hooks::tell(Kind::made, object, bytes, caller_);
    return object;
  }
  void freed(void* object) const {
    if (outermost_ && object != nullptr) pmukit::hooks::tell(Kind::freed, object);
  }
  void unmapped(void* start, std::size_t bytes) const {
    const std::size_t page = getpagesize();
    if (outermost_) pmukit::hooks::tell(Kind::unmapped, start, (bytes + page - 1) / page * page);
  }

 private:
  const std::uint64_t* caller_;
  bool outermost_;
};

/// The function of that name in the next library.
template <auto& function>
auto* next(const char* name) {
  static std::atomic<void*> found;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    looking_up = true;
    found = dlsym(RTLD_NEXT, name);
    looking_up = false;
  }
  return reinterpret_cast<decltype(&function)>(found.load(std::memory_order_relaxed));
}

void* make_for_new(const std::uint64_t* caller, std::size_t size, std::size_t alignment) {
  const Hook hook(caller);
  void* object = nullptr;
  const std::size_t bytes = std::max<std::size_t>(size, 1);
  if (alignment <= alignof(std::max_align_t)) return hook.made(malloc(bytes), size);
  return posix_memalign(&object, alignment, bytes) == 0 ? hook.made(object, size) : nullptr;
}

/// Without memory, the C++ library's own operator calls the handler and throws. A plug-in may have loaded it privately.
template <typename... Arguments>
void* library_new(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_NEXT, name);
  for (const char* library : {"libstdc++.so.6", "libc++.so.1"}) {
    void* loaded = function == nullptr ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (loaded != nullptr) function = dlsym(loaded, name);
  }
  if (function == nullptr) abort();
  return reinterpret_cast<void* (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

extern "C" {

void* malloc(size_t size) noexcept { return Hook(CALLER).made(next<malloc>("malloc")(size), size); }

// Before glibc 2.34, dlsym asks for zeroed memory, and does without if it gets none.
void* calloc(size_t nmemb, size_t size) noexcept {
  return looking_up ? nullptr : Hook(CALLER).made(next<calloc>("calloc")(nmemb, size), nmemb * size);
}

void* realloc(void* ptr, size_t size) noexcept {
  const Hook hook(CALLER);
  hook.freed(ptr);
  void* moved = next<realloc>("realloc")(ptr, size);
  if (moved == nullptr && size != 0 && ptr != nullptr) hook.made(ptr, malloc_usable_size(ptr));
  return hook.made(moved, size);
}

void free(void* ptr) noexcept {
  if (ptr == nullptr) return;
  const Hook hook;
  hook.freed(ptr);
  next<free>("free")(ptr);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return Hook(CALLER).made(next<aligned_alloc>("aligned_alloc")(alignment, size), size);
}

void* memalign(size_t alignment, size_t size) noexcept {
  return Hook(CALLER).made(next<memalign>("memalign")(alignment, size), size);
}

void* valloc(size_t size) noexcept { return Hook(CALLER).made(next<valloc>("valloc")(size), size); }

int posix_memalign(void** memptr, size_t alignment, size_t size) noexcept {
  const Hook hook(CALLER);
  const int error = next<posix_memalign>("posix_memalign")(memptr, alignment, size);
  if (error == 0) hook.made(*memptr, size);
  return error;
}

void* mmap(void* addr, size_t len, int prot, int flags, int fd, off_t offset) noexcept {
  return Hook(CALLER).made(next<mmap>("mmap")(addr, len, prot, flags, fd, offset), len);
}

void* mmap64(void* addr, size_t len, int prot, int flags, int fd, off64_t offset) noexcept {
  return Hook(CALLER).made(next<mmap64>("mmap64")(addr, len, prot, flags, fd, offset), len);
}

int munmap(void* addr, size_t len) noexcept {
  const Hook hook;
  hook.unmapped(addr, len);
  return next<munmap>("munmap")(addr, len);
}

void* mremap(void* addr, size_t old_len, size_t new_len, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* wanted = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const Hook hook(CALLER);
  hook.unmapped(addr, old_len);
  void* moved = next<mremap>("mremap")(addr, old_len, new_len, flags, wanted);
  if (moved == MAP_FAILED) hook.made(addr, old_len);
  return hook.made(moved, new_len);
}

}  // extern "C"

// Allocators such as jemalloc have operators of their own, which call no malloc. These do, and otherwise call each
// other as the standard's do, so that a program which replaces some of them still sees every call.
void* operator new(std::size_t size) {
  void* object = make_for_new(CALLER, size, 1);
  return object != nullptr ? object : library_new("_Znwm", size);
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  void* object = make_for_new(CALLER, size, static_cast<std::size_t>(alignment));
  return object != nullptr ? object : library_new("_ZnwmSt11align_val_t", size, alignment);
}

void* operator new[](std::size_t size) { return operator new(size); }
void* operator new[](std::size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
void operator delete(void* object) noexcept { free(object); }
void operator delete(void* object, std::align_val_t /*alignment*/) noexcept { free(object); }
void operator delete(void* object, std::size_t /*size*/) noexcept { operator delete(object); }
void operator delete(void* object, std::size_t /*size*/, std::align_val_t alignment) noexcept {
  operator delete(object, alignment);
}
void operator delete[](void* object) noexcept { operator delete(object); }
void operator delete[](void* object, std::align_val_t alignment) noexcept { operator delete(object, alignment); }
void operator delete[](void* object, std::size_t /*size*/) noexcept { operator delete[](object); }
void operator delete[](void* object, std::size_t /*size*/, std::align_val_t alignment) noexcept {
  operator delete[](object, alignment);
}
