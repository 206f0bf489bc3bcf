#include <fmt/core.h>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/uncore/bench.hpp"

namespace pmukit::testing {

BOOST_AUTO_TEST_SUITE(hidden_boxes)

BOOST_AUTO_TEST_CASE(a_hidden_channel_that_has_memory_leaves_the_sum_incomplete) {
  BoxBench bench("haswell-ep,sockets=1,cores=4");
  const auto add_module = [&](int channel, int slot) {
    bench.files()[fmt::format("/sys/devices/system/edac/mc/mc0/dimm{}/dimm_label", channel * 3 + slot)] =
        fmt::format("CPU_SrcID#0_Ha#0_Chan#{}_DIMM#{}", channel, slot);
  };
  bench.hide(on_bus_7f(0x14, 1));
  for (const int channel : {0, 2, 3}) {
    add_module(channel, 0);
    add_module(channel, 1);
  }
  bench.count("uncore_imc/cas_count_read/");
  BOOST_TEST(bench.status("total") == "ok");
  add_module(1, 0);
  bench.count("uncore_imc/cas_count_read/");
  BOOST_TEST(bench.status("total") == "incomplete");
  BOOST_TEST(bench.noted("memory on 4 channels"));
}

BOOST_AUTO_TEST_CASE(a_link_whose_filters_are_hidden_leaves_the_sum_incomplete) {
  BoxBench bench("haswell-ep,sockets=1,cores=4");
  bench.hide(on_bus_7f(9, 6));
  bench.count("uncore_qpi/event=0x138,match0=0x1c00,mask0=0x1f80/");
  BOOST_TEST(bench.status("socket0/qpi1") == "incomplete");
  BOOST_TEST(bench.result.invalid);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pmukit::testing
