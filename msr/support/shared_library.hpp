#pragma once

#include <dlfcn.h>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {

/// A library that is opened on demand and stays open.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) refuse("cannot load {}: {}. Install it", name, dlerror());
  }

  template <typename Function>
  [[nodiscard]] Function* function(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) refuse("cannot load {}: {}", name, dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace pmukit

/// Declares a member that points to the function of that name in the member `library`.
#define PMUKIT_IMPORT(name) decltype(&::name) const name = library.function<decltype(::name)>(#name)  // NOLINT
