#include "pmukit/msr/core_plan.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;

BOOST_AUTO_TEST_SUITE(core_pmu)

CoreCounters with_leaf_a(CpuidLeaf leaf_a, std::optional<CpuidLeaf> bitmaps = std::nullopt) {
  return enumerate_counters([&](std::uint32_t leaf, std::uint32_t subleaf) -> CpuidLeaf {
    if (leaf == 0) return {0x23};
    if (leaf == 7 && bitmaps) return {subleaf == 0 ? 2U : 0x100U};
    if (leaf == 0x23 && bitmaps) return subleaf == 0 ? CpuidLeaf{0xb, 3} : *bitmaps;
    return leaf == 0xa ? leaf_a : CpuidLeaf{};
  });
}

// The values of leaf 0xA are those of hwloc's dumps of real machines.
BOOST_AUTO_TEST_CASE(counters_are_as_cpuid_counts_them) {
  const CoreCounters x5550 = with_leaf_a({0x07300403, 0x44, 0, 0x603});
  BOOST_TEST((x5550.general == 0xf && x5550.fixed == 7 && x5550.any_thread && (x5550.absent_events & 0x7f) == 0x44));
  BOOST_TEST(with_leaf_a({0x07300803, 0, 0, 0x603}).general == 0xffU);
  const CoreCounters max9460 = with_leaf_a({0x08300805, 0, 0xf, 0x8604});
  BOOST_TEST((max9460.version == 5 && max9460.fixed == 0xf && max9460.fixed_width == 48 && !max9460.any_thread));
  BOOST_TEST(with_leaf_a({0x07280203, 0, 0, 0x503}).general_width == 40);
  BOOST_TEST(with_leaf_a({}).general == 0U);
  const CoreCounters skymont = with_leaf_a({0x07300806, 0, 7, 0x8603}, CpuidLeaf{0xff, 0x77});
  BOOST_TEST((skymont.fixed == 0x77 && skymont.umask2 && skymont.equal));
}

BOOST_AUTO_TEST_CASE(version_6_uses_the_new_addresses) {
  const CorePmu lion_cove{.counters = {.version = 6, .general = 0x3ff, .fixed = 0xf}};
  const Plan plan =
      plan_core(lion_cove, {{0, CounterKind::general, 9, {0xc4}}, {1, CounterKind::fixed, 3}}, {.cpu = 5});
  std::vector<std::uint64_t> flat;
  for (const Write& write : plan.set_up) flat.insert(flat.end(), {write.control.reg.address, write.value});
  BOOST_TEST(flat == (std::vector<std::uint64_t>{0x38f, 0, 0x1924, 0, 0x1925, 0x4300c4, 0x198c, 0, 0x38d, 0x3000}),
             boost::test_tools::per_element());
  BOOST_TEST(plan.start.at(0).value == 0x800000200U);
}

BOOST_AUTO_TEST_SUITE_END()
