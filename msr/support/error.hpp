#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace pmukit {

/// Whose fault it is. The values are the exit statuses of the command line.
enum class Fault { bad_input = 2, refused = 3, invalid = 4 };

/// Says what was asked, why it failed, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// Someone else has what was asked for. Another route to the same counters would only disturb them.
class Busy : public Error {
 public:
  explicit Busy(const std::string& message) : Error(Fault::refused, message) {}
};

[[noreturn]] void raise_error(Fault fault, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... arguments) {
  raise_error(Fault::bad_input, format, fmt::make_format_args(arguments...));
}

/// The machine will not do it: permission, busy, unsupported.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  raise_error(Fault::refused, format, fmt::make_format_args(arguments...));
}

/// The system's words for an errno value.
[[nodiscard]] std::string error_text(int error);

}  // namespace pmukit
