#include "pmukit/msr/support/error.hpp"

#include <system_error>

namespace pmukit {

void raise_error(Fault fault, fmt::string_view format, fmt::format_args arguments) {
  throw Error(fault, fmt::vformat(format, arguments));
}

std::string error_text(int error) { return std::generic_category().message(error); }

}  // namespace pmukit
