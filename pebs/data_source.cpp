#include "pmukit/pebs/data_source.hpp"

#include <linux/perf_event.h>

#include <array>

#include "pmukit/msr/field.hpp"

namespace pmukit {
namespace {

constexpr Field level_flags{"lvl", PERF_MEM_LVL_SHIFT, 14};
constexpr Field level_number{"lvl_num", PERF_MEM_LVLNUM_SHIFT, 4};
constexpr Field remote_flag{"remote", PERF_MEM_REMOTE_SHIFT, 1};
constexpr Field snoop_flags{"snoop", PERF_MEM_SNOOP_SHIFT, 5};
constexpr Field snoop_extension{"snoopx", PERF_MEM_SNOOPX_SHIFT, 2};
constexpr Field tlb_flags{"dtlb", PERF_MEM_TLB_SHIFT, 7};
/// The first part of what other cores call L1. Lion Cove has one too, which Linux reports as L1.
constexpr std::uint64_t level_0_number = 0x7;

/// A level in both of the kernel's spellings: the old flags, and the number with its remote bit.
struct LevelSpelling {
  std::string_view name;
  std::uint64_t flags;
  std::uint64_t number;
  bool remote = false;
  bool miss = false;
};

// In the order of MemoryLevel. Older kernel headers have no names for some of the numbers.
constexpr std::array<LevelSpelling, memory_levels> level_spellings{{
    {"L1", PERF_MEM_LVL_L1, 0x1},
    {"LFB", PERF_MEM_LVL_LFB, 0xc},
    {"L1 miss", PERF_MEM_LVL_L1, 0x1, false, true},
    {"L2", PERF_MEM_LVL_L2, 0x2},
    {"L2 miss buffer", 0, 0x5},
    {"L2 miss", PERF_MEM_LVL_L2, 0x2, false, true},
    {"L3", PERF_MEM_LVL_L3, 0x3},
    {"L3 miss", PERF_MEM_LVL_L3, 0x3, false, true},
    {"L4", 0, 0x4},
    {"cache", 0, 0xb},
    {"memory-side cache", 0, 0x6},
    {"local DRAM", PERF_MEM_LVL_LOC_RAM, 0xd},
    {"remote cache", PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, 0xb, true},
    {"remote DRAM", PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, 0xd, true},
    {"local PMEM", 0, 0xe},
    {"remote PMEM", 0, 0xe, true},
    {"CXL", 0, 0x9},
    {"I/O", PERF_MEM_LVL_IO, 0xa},
    {"uncached", PERF_MEM_LVL_UNC, 0x8},
    {"unknown", 0, 0xf},
}};

template <typename Test>
std::optional<MemoryLevel> first_level(Test matches) {
  for (int level = 0; level < memory_levels; ++level) {
    if (matches(level_spellings[level])) return static_cast<MemoryLevel>(level);
  }
  return std::nullopt;
}

}  // namespace

std::string_view to_string(MemoryLevel level) { return level_spellings[static_cast<int>(level)].name; }

std::string_view to_string(Snoop snoop) {
  constexpr std::array names{"none", "miss", "hit", "forwarded", "HITM", "unknown"};
  return names[static_cast<int>(snoop)];
}

std::string_view to_string(TlbResult result) {
  constexpr std::array names{"hit", "miss", "unknown"};
  return names[static_cast<int>(result)];
}

// Neither spelling suffices alone: before Skylake remote DRAM has the number of L3, and from Skylake on it has no flag.
MemoryLevel DataSource::level() const {
  const std::uint64_t flags = level_flags.get(word);
  const bool miss = (flags & (PERF_MEM_LVL_MISS | PERF_MEM_LVL_HIT)) == PERF_MEM_LVL_MISS;
  const auto flagged = first_level([&](const auto& level) { return level.miss == miss && (level.flags & flags) != 0; });
  if (flagged) return *flagged;
  const std::uint64_t number = level_number.get(word);
  if (number == level_0_number && !miss) return MemoryLevel::l1;
  const bool remote = remote_flag.get(word) != 0;
  if (remote && !miss && number >= PERF_MEM_LVLNUM_L1 && number <= PERF_MEM_LVLNUM_L4) return MemoryLevel::remote_cache;
  const auto numbered = [&](const auto& level) { return level.miss == miss && level.number == number; };
  const auto exact = first_level([&](const auto& level) { return numbered(level) && level.remote == remote; });
  return exact ? *exact : first_level(numbered).value_or(MemoryLevel::unknown);
}

Snoop DataSource::snoop() const {
  const std::uint64_t flags = snoop_flags.get(word);
  if (modified_elsewhere()) return Snoop::modified;
  if (snoop_extension.get(word) != 0) return Snoop::forwarded;
  if ((flags & PERF_MEM_SNOOP_HIT) != 0) return Snoop::hit;
  if ((flags & PERF_MEM_SNOOP_MISS) != 0) return Snoop::miss;
  return (flags & PERF_MEM_SNOOP_NONE) != 0 ? Snoop::none : Snoop::unknown;
}

TlbResult DataSource::tlb() const {
  const std::uint64_t flags = tlb_flags.get(word);
  if ((flags & PERF_MEM_TLB_MISS) != 0) return TlbResult::miss;
  return (flags & PERF_MEM_TLB_HIT) != 0 ? TlbResult::hit : TlbResult::unknown;
}

DataSource DataSource::of(const Parts& parts) {
  constexpr std::array<std::uint64_t, 6> snoops{PERF_MEM_S(SNOOP, NONE), PERF_MEM_S(SNOOP, MISS),
                                                PERF_MEM_S(SNOOP, HIT),  PERF_MEM_S(SNOOPX, FWD),
                                                PERF_MEM_S(SNOOP, HITM), PERF_MEM_S(SNOOP, NA)};
  constexpr std::array<std::uint64_t, 3> tlbs{PERF_MEM_TLB_HIT | PERF_MEM_TLB_L1 | PERF_MEM_TLB_L2,
                                              PERF_MEM_TLB_MISS | PERF_MEM_TLB_L2, PERF_MEM_TLB_NA};
  const LevelSpelling& level = level_spellings[static_cast<int>(parts.level)];
  const std::uint64_t nearest_flag = level.flags & -level.flags;
  const std::uint64_t outcome = parts.level == MemoryLevel::unknown ? PERF_MEM_LVL_NA
                                : level.miss                        ? PERF_MEM_LVL_MISS
                                                                    : PERF_MEM_LVL_HIT;
  std::uint64_t bits = (parts.store ? store_bit : PERF_MEM_OP_LOAD) | snoops[static_cast<int>(parts.snoop)];
  bits = level_flags.set(bits, nearest_flag | outcome);
  bits = level_number.set(bits, level.number);
  bits = remote_flag.set(bits, level.remote ? 1 : 0);
  bits = tlb_flags.set(bits, tlbs[static_cast<int>(parts.tlb)]);
  if (parts.locked) bits |= locked_bit;
  if (parts.blocked_on_data) bits |= PERF_MEM_S(BLK, DATA);
  if (parts.blocked_on_address) bits |= PERF_MEM_S(BLK, ADDR);
  return {bits};
}

}  // namespace pmukit
