#include "pmukit/pebs/shared_library.hpp"

#include <dlfcn.h>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {

SharedLibrary::SharedLibrary(const std::string& soname, const char* purpose)
    : handle_(dlopen(soname.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) refuse("{} needs {}, which must be installed: {}", purpose, soname, dlerror());
}

void* SharedLibrary::find(const char* name) const {
  void* function = dlsym(handle_, name);
  if (function == nullptr) refuse("a library is too old: {}", dlerror());
  return function;
}

}  // namespace pmukit
