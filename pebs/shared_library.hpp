#pragma once

#include <string>

namespace pmukit {

/// A library that is loaded when a job first needs it, so that other commands start without it. It stays loaded.
class SharedLibrary {
 public:
  /// Refuses, naming `purpose`, if the library is not installed.
  SharedLibrary(const std::string& soname, const char* purpose);
  [[nodiscard]] void* find(const char* name) const;

 private:
  void* handle_;
};

}  // namespace pmukit

/// A member that calls the function of the same name in the struct's `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PMUKIT_IMPORT(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(#name))
