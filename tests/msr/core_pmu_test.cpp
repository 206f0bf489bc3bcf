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

// The values are those of InstLatx64's dump of a Core Ultra 7 355.
BOOST_AUTO_TEST_CASE(panther_lake_tells_its_counters_and_its_pebs_in_leaf_0x23) {
  const auto enumerate = [](const std::array<CpuidLeaf, 6>& subleaves) {
    return enumerate_counters([&](std::uint32_t leaf, std::uint32_t subleaf) -> CpuidLeaf {
      if (leaf == 0) return {0x23};
      if (leaf == 7) return {subleaf == 0 ? 2U : 0x4cce09d7U};
      if (leaf == 0x23) return subleaves.at(subleaf);
      return leaf == 0xa ? CpuidLeaf{0x0d300806, 0x280, 7, 0x8603} : CpuidLeaf{};
    });
  };
  const CoreCounters p = enumerate({{{0x3b, 3}, {0x3ff, 0xf}, {}, {0x1dff}, {0, 0x60060378}, {0x3ff, 3, 0xf, 1}}});
  BOOST_TEST((p.general == 0x3ff && p.fixed == 0xf && p.architectural_pebs && p.reloadable == 0));
  const CoreCounters e =
      enumerate({{{0x3f, 3, 8}, {0xff, 0x77}, {0xfc, 3, 0xfc, 3}, {0x1f7f}, {0, 0x60060338}, {0xff, 3, 0x77, 1}}});
  BOOST_TEST((e.fixed == 0x77 && e.with_architectural_pebs == 0x77000000ff && e.reloadable == 0x3000000fc));
}

BOOST_AUTO_TEST_CASE(version_6_uses_the_new_addresses) {
  const CorePmu lion_cove{.counters = {.version = 6, .general = 0x3ff, .fixed = 0xf}};
  const Plan plan =
      plan_core(lion_cove, {{0, CounterKind::general, 9, {0xc4}}, {1, CounterKind::fixed, 3}}, {.cpu = 5});
  std::vector<std::uint64_t> flat;
  for (const Write& write : plan.set_up) flat.insert(flat.end(), {write.control.reg.address, write.value});
  const std::vector<std::uint64_t> expected{0x38f,    0,      0x1924,  bit(46), 0x1925,
                                            0x4300c4, 0x198c, bit(46), 0x38d,   0x3000};
  BOOST_TEST(flat == expected, boost::test_tools::per_element());
  BOOST_TEST(plan.start.at(0).value == 0x800000200U);
}

BOOST_AUTO_TEST_SUITE_END()
