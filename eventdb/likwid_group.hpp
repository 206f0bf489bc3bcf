#pragma once

#include <string>
#include <string_view>

#include "pmukit/eventdb/groups.hpp"

namespace pmukit {

/// Whether what was given for a group is the path of a file in likwid's format.
[[nodiscard]] bool is_likwid_group(std::string_view name);
/// Whether it is an event with its counter, which likwid also takes after -g.
[[nodiscard]] bool is_likwid_event(std::string_view name);
/// Reads the file. Its events count user mode unless they say KERNEL, as in likwid, and take any free counter.
[[nodiscard]] Group read_likwid_group(const std::string& path);

}  // namespace pmukit
