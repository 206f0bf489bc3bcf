#pragma once

#include <string>

namespace pmukit {

/// The path of the library that follows a program's allocations. It is written to a folder of this user's in $TMPDIR,
/// and stays there: a program that outlives its recording still loads it at each exec.
[[nodiscard]] std::string install_hooks_library();

}  // namespace pmukit
