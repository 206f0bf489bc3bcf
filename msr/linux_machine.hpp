#pragma once

#include <memory>
#include <string>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// The machine that we run on, through its device files: those under `root` if it is not empty.
[[nodiscard]] std::unique_ptr<Machine> open_linux_machine(const std::string& root = "");

/// The device file behind a register.
[[nodiscard]] std::string device_path(const Register& reg, MsrDriver driver);

}  // namespace pmukit
