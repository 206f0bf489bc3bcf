#include "pmukit/uncore/memory_channels.hpp"

#include <fmt/core.h>

#include <set>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

// The drivers of Intel's servers label a module "CPU_SrcID#0_MC#1_Chan#2_DIMM#0", with "Ha" for "MC" up to Broadwell.
// A site may give its own labels, which then say nothing.
std::map<int, int> channels_with_memory(Machine& machine) {
  constexpr std::string_view folder = "/sys/devices/system/edac/mc";
  constexpr std::string_view socket_prefix = "CPU_SrcID#";
  std::set<std::string> channels;
  std::map<int, int> counts;
  for (const std::string& controller : machine.list(std::string(folder))) {
    if (!controller.starts_with("mc")) continue;
    for (const std::string& module : machine.list(fmt::format("{}/{}", folder, controller))) {
      if (!module.starts_with("dimm")) continue;
      const std::string label =
          machine.read_file(fmt::format("{}/{}/{}/dimm_label", folder, controller, module)).value_or("");
      const std::size_t slot = label.find("_DIMM#");
      if (!label.starts_with(socket_prefix) || slot == std::string::npos) continue;
      const auto socket = to_number(split(std::string_view(label).substr(socket_prefix.size()), '_').front(), 10);
      if (socket && channels.insert(label.substr(0, slot)).second) ++counts[static_cast<int>(*socket)];
    }
  }
  return counts;
}

}  // namespace pmukit
