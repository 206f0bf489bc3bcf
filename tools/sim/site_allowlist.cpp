#include "pmukit/tools/sim/site_allowlist.hpp"

#include <fmt/core.h>

#include <cstdint>

namespace pmukit::sim {

std::string site_allowlist() {
  struct Entries {
    std::uint32_t first, last;
    std::uint64_t write_mask;
  };
  constexpr Entries all[] = {{0x10, 0x10, 0},
                             {0xc1, 0xc8, 0},
                             {0xe7, 0xe8, 0},
                             {0x186, 0x18d, 0xffffffff},
                             {0x1a6, 0x1a7, 0x3fffff8fff},
                             {0x309, 0x30b, 0},
                             {0x345, 0x345, 0},
                             {0x38d, 0x38d, 0xbbb},
                             {0x38e, 0x38e, 0},
                             {0x38f, 0x38f, 0x700000003},
                             {0x390, 0x390, 0xc000000700000003},
                             {0x3f1, 0x3f1, 0xf0000000f},
                             {0x3f6, 0x3f6, 0xffff},
                             {0x606, 0x606, 0},
                             {0x611, 0x611, 0},
                             {0x619, 0x619, 0}};
  std::string text;
  for (const Entries& some : all) {
    for (std::uint32_t address = some.first; address <= some.last; ++address)
      text += fmt::format("{:#010x} {:#018x}\n", address, some.write_mask);
  }
  return text;
}

}  // namespace pmukit::sim
