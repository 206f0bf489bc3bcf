#include <fmt/core.h>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/uncore/bench.hpp"
#include "pmukit/tools/inspect/topology_result.hpp"
#include "pmukit/uncore/allowlist.hpp"
#include "pmukit/uncore/kernel_pmus.hpp"

namespace pmukit::testing {
namespace {

using Values = std::vector<std::uint64_t>;
const auto within_rounding = boost::test_tools::tolerance(1e-4);

constexpr const char* channel_reads = "uncore_imc/event=0x4,umask=0x3/";
constexpr const char* slice_misses = "uncore_cbox/event=0x35,umask=0x3,filter_opc=0x182/";
constexpr PciAddress home_agent0 = on_bus_7f(0x12, 1);

// The order of writes.

BOOST_AUTO_TEST_CASE(haswell_home_agent_is_frozen_programmed_reset_and_released) {
  BoxBench bench("haswell-ep");
  bench.count("uncore_ha_0/event=0x3e,umask=0x3/,uncore_ha_0/event=0x0/");
  // The counters get their start values by their high halves, and the box runs for a moment to try its clock.
  const Values expected{0x700,    0x20000000, 0xf4,     0x10000, 0xf4,    0x10100, 0xd8,   0x400000, 0xd8,
                        0x40033e, 0xdc,       0x400000, 0xf4,    0x10102, 0xa4,    0x4000, 0xac,     0x4000,
                        0xf4,     0x10000,    0xf4,     0x10100, 0xf4,    0x10000, 0xf4,   0x10100};
  Values made;
  for (const Access& write : std::span(bench.writes).first(13))
    made.insert(made.end(), {write.reg.address, write.value});
  BOOST_TEST(made == expected);
  BOOST_TEST(bench.writes[1].reg.device == home_agent0);
}

BOOST_AUTO_TEST_CASE(sapphire_rapids_has_no_enable_bit_and_other_freeze_bits) {
  BoxBench bench("sapphirerapids");
  bench.count("uncore_cha_1/event=0x35,umask=0xc816fe01/");
  BOOST_TEST(bench.written(msr(0, 0x2ff0)) == Values{0});
  BOOST_TEST(bench.written(msr(0, 0x2010)) == (Values{0x1, 0x101, 0x201, 0, 0x1, 0, 0x1, 0, 0}));
  BOOST_TEST(bench.written(msr(0, 0x2012)) == (Values{0xc816fe00000135, 0}));
  BOOST_TEST(bench.value("total") == streamed_lines / 20, within_rounding);
}

BOOST_AUTO_TEST_CASE(nehalem_starts_and_stops_with_its_global_control) {
  BoxBench bench("westmere-ep");
  bench.count("uncore/event=0x2c,umask=0x7/,uncore/event=0xff/");
  BOOST_TEST(bench.written(msr(0, 0x391)) == (Values{0, 0x100000001, 0}));
  BOOST_TEST(bench.written(msr(0, 0x395)).front() == 1U);
  BOOST_TEST(bench.value("total", 1) > 0);
}

BOOST_AUTO_TEST_CASE(client_boxes_need_the_global_enable) {
  BoxBench bench("alderlake");
  bench.count("uncore_arb/event=0x81,umask=0x1/,uncore_clock/clockticks/");
  BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
  BOOST_TEST(bench.value("socket0/clock0", 1) > 0);
  BOOST_TEST(bench.left_changed() == "");
}

BOOST_AUTO_TEST_CASE(a_global_freeze_that_someone_left_is_lifted) {
  BoxBench bench("haswell-ep");
  bench.poke(msr(0, 0x700), 1ULL << 31);
  bench.count(channel_reads);
  BOOST_TEST(bench.value("total") == streamed_lines);
}

// The traps.

BOOST_AUTO_TEST_CASE(sbo_control_gains_one_bit_per_write) {
  BoxBench bench("haswell-ep");
  Access all_at_once{msr(0, 0x720), true, 0x10003};
  BOOST_TEST(bench.access_directly(all_at_once) == EIO);
  bench.count("uncore_sbox/event=0x1b,umask=0x3/");
  const Values writes = bench.written(msr(0, 0x73e));
  BOOST_TEST(Values(writes.begin(), writes.begin() + 3) == (Values{0x1, 0x3, 0x10003}));
  BOOST_TEST(bench.value("total") == streamed_lines / 4);
}

BOOST_AUTO_TEST_CASE(missing_sbos_are_not_touched) {
  BoxBench small_die("haswell-ep");
  small_die.poke(pci_config(on_bus_7f(0x1e, 3), 0x94), 0);
  small_die.count("uncore_sbox/event=0x0/,uncore_sbox_3/event=0x0/");
  BOOST_TEST(small_die.status("socket0/sbox1") == "ok");
  BOOST_TEST(small_die.status("total", 1) == "absent");
  BOOST_TEST(small_die.written(msr(0, 0x734)).empty());

  // Without CAPID4 they are tried, and fault.
  BoxBench none("broadwell-ep");
  none.hide(on_bus_7f(0x1e, 3));
  none.count("uncore_sbox/event=0x0/");
  BOOST_TEST(none.status("socket0/sbox3") == "absent");
  BOOST_TEST(none.noted("no box sbox to count on"));
  BOOST_TEST(none.writes.empty());
}

BOOST_AUTO_TEST_CASE(a_carry_between_the_halves_of_a_pci_counter_does_no_harm) {
  BoxBench bench("haswell-ep");
  bench.request.where.subject.duration = 3 * second;
  bench.request.interval = 500 * millisecond;
  std::vector<double> intervals;
  bench.request.on_interval = [&](const Result& part) {
    intervals.push_back(part.tables[0].rows[0][3].number().value_or(0));
  };
  // Near the end, wait before each read of the low half until it has just wrapped.
  bool carried = false;
  bench.before_access = [&](const Access& access) {
    if (access.reg != pci_config(home_agent0, 0xa0) || carried || bench.peek(access.reg) < 0xe0000000) return;
    bench.sleep_until(bench.now() + static_cast<Nanoseconds>((1ULL << 32) - bench.peek(access.reg)) / 2 + 10);
    carried = true;
  };
  bench.count("uncore_ha_0/event=0x0/", "");
  BOOST_TEST(carried);
  BOOST_TEST(bench.value("total") == 6e9, within_rounding);
  for (const double count : intervals) BOOST_TEST(count < 1.3e9);
}

BOOST_AUTO_TEST_CASE(wide_controls_are_eight_bytes_apart_and_get_their_high_half_first) {
  BoxBench bench("icelake-sp");
  const PciAddress link = 0x7e00 | 2 << 3 | 1;
  bench.poke(pci_config(link, 0x35c), 0x55);  // Left by an earlier event.
  bench.count("uncore_upi_0/event=0x4,umask=0x1aa/,uncore_upi_0/event=0x1/");
  BOOST_TEST(bench.written(pci_config(link, 0x354)).front() == 0x1U);
  BOOST_TEST(bench.written(pci_config(link, 0x350)).at(1) == 0x40aa04U);
  BOOST_TEST(bench.written(pci_config(link, 0x35c)) == (Values{0, 0x55}));
  const auto first = [&](std::uint32_t offset) {
    return std::find_if(bench.writes.begin(), bench.writes.end(),
                        [&](auto& one) { return one.reg == pci_config(link, offset); });
  };
  BOOST_TEST((first(0x354) < first(0x350)));
  BOOST_TEST(bench.value("total", 1) > 0);
}

BOOST_AUTO_TEST_CASE(hidden_functions_are_absent_and_stay_out_of_sums) {
  BoxBench bench("haswell-ep");
  bench.hide(on_bus_7f(8, 2));
  bench.hide(on_bus_7f(9, 2));
  bench.hide(on_bus_7f(0x14, 1));
  bench.count(fmt::format("uncore_qpi/event=0x14/,{}", channel_reads));
  BOOST_TEST(bench.status("total") == "absent");
  BOOST_TEST(bench.status("socket0/imc1", 1) == "absent");
  BOOST_TEST(bench.value("total", 1) == streamed_lines * 3 / 4);
  BOOST_TEST(!bench.result.invalid);
}

BOOST_AUTO_TEST_CASE(a_link_that_takes_no_write_is_absent) {
  BoxBench bench("skylake-sp");
  bench.count("uncore_upi/event=0x1/");
  BOOST_TEST(bench.status("socket0/upi2") == "absent");
  BOOST_TEST(bench.value("total") == 2 * bench.value("socket0/upi0"), within_rounding);
  BOOST_TEST(bench.left_changed() == "");
}

BOOST_AUTO_TEST_CASE(the_phantom_channel_is_absent_and_real_ones_may_have_gaps) {
  for (const Route route : {Route::msr, Route::perf}) {
    BoxBench one_controller("broadwell-ep"), two_controllers("haswell-ep");
    one_controller.request.where.access = two_controllers.request.where.access = route;
    one_controller.count(channel_reads);
    BOOST_TEST(one_controller.status("socket0/imc4") == "absent");
    two_controllers.count(channel_reads);
    BOOST_TEST(two_controllers.status("socket0/imc2") == "absent");
    BOOST_TEST(two_controllers.value("socket0/imc4") == streamed_lines / 4);
  }
  BoxBench ice_lake("icelake-sp");
  ice_lake.poke(pci_config(0x7e01, 0xe4), 0);
  ice_lake.count("uncore_imc/cas_count_read/");
  BOOST_TEST(ice_lake.value("socket0/imc3") == streamed_lines / 8);
  BOOST_TEST(ice_lake.status("socket0/imc9") == "absent");
}

BOOST_AUTO_TEST_CASE(configuration_space_without_privilege_gives_a_diagnosis_and_no_zeros) {
  BoxBench bench("haswell-ep,root=off");
  BOOST_TEST(fails(Fault::refused, {"0000:7f:10.5", "Run as root"}, [&] { bench.count(channel_reads); }));
}

BOOST_AUTO_TEST_CASE(events_share_a_pass_only_if_their_filters_agree) {
  BoxBench bench("haswell-ep");
  bench.request.method = Method::rerun;
  bench.count(
      fmt::format("{},uncore_cbox/event=0x35,umask=0x3,opc=RFO/,uncore_cbox/event=0x34,umask=0x3/", slice_misses));
  BOOST_TEST(bench.written(msr(0, 0xe06)).at(0) == 0x18200000U);
  BOOST_TEST(bench.written(msr(0, 0xe06)).at(1) == 0x18000000U);
  BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
  BOOST_TEST(bench.value("total", 2) == streamed_lines, within_rounding);
}

BOOST_AUTO_TEST_CASE(all_slices_count_even_those_of_offline_cores) {
  BoxBench bench("haswell-ep,smt=off");
  for (int cpu = 3; cpu < 12; ++cpu)
    BOOST_REQUIRE(bench.write_file(fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu), "0") == 0);
  bench.count(slice_misses);
  BOOST_TEST(bench.value("socket0/cbox11") == streamed_lines / 12, within_rounding);
  BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
}

BOOST_AUTO_TEST_CASE(each_socket_is_counted_once_through_a_cpu_that_is_not_measured) {
  BoxBench bench("haswell-ep");
  bench.request.where.cpus = "24,12,13";
  bench.count(slice_misses);
  BOOST_TEST(bench.value("socket0") == streamed_lines, within_rounding);
  BOOST_TEST(bench.value("socket1") == 2 * streamed_lines, within_rounding);
  for (const Access& write : bench.writes) BOOST_TEST((write.reg.device == 1 || write.reg.device == 14));
}

BOOST_AUTO_TEST_CASE(counters_survive_their_wraps) {
  BoxBench bench("sandybridge-ep,sockets=1,watchdog=off");
  bench.request.where.subject.duration = 10'000 * second;  // 44 bits last 8,796 s at 2 GHz.
  bench.count("uncore_cbox_0/event=0x0/,power/energy-pkg/", "");
  BOOST_TEST(bench.value("total") == 2e13, within_rounding);
  BOOST_TEST(bench.value("total", 1) == 30 * 10'000.0, within_rounding);
}

// Finding boxes.

BOOST_AUTO_TEST_CASE(buses_belong_to_the_sockets_that_the_ubox_names) {
  BoxBench bench("haswell-ep");
  bench.poke(pci_config(on_bus_7f(0x10, 5), 0x40), 6);
  bench.poke(pci_config(0xff00 | 0x10 << 3 | 5, 0x40), 7);
  bench.count("uncore_ha_0/event=0x0/,uncore_irp/event=0x0/");
  BOOST_TEST(!bench.written(pci_config(home_agent0 | 0x8000, 0xd8)).empty());
  BOOST_TEST(!bench.written(pci_config(0x8000 | 5 << 3 | 6, 0xd8)).empty());
  BOOST_TEST(bench.written(pci_config(home_agent0, 0xd8)).empty());
}

BOOST_AUTO_TEST_CASE(numa_nodes_stand_in_for_a_hidden_ubox) {
  BoxBench bench("haswell-ep");
  bench.hide(on_bus_7f(0x10, 5));
  bench.count(channel_reads);
  BOOST_TEST(bench.value("socket0") == streamed_lines);
  bench.files()["/sys/bus/pci/devices/0000:7f:14.0/numa_node"] = "-1";
  BOOST_TEST(fails(Fault::refused, {"to which socket", "0000:7f:14.0"}, [&] { bench.count(channel_reads); }));
}

BOOST_AUTO_TEST_CASE(many_sockets_and_the_jumps_of_ice_lake) {
  BoxBench many("skylake-sp,sockets=10,cores=2");
  many.request.where.cpus = "S9:0";
  many.count(channel_reads);
  BOOST_TEST(many.value("socket9") == streamed_lines, within_rounding);
  BoxBench large("icelake-sp,cores=40");
  large.count("uncore_cha/event=0x35,umask=0xc817fe01/");
  BOOST_TEST(large.value("socket0/cha39") == streamed_lines / 40, within_rounding);
  BOOST_TEST(large.value("total") == streamed_lines, within_rounding);
}

BOOST_AUTO_TEST_CASE(the_known_faults_of_the_discovery_table_are_mended) {
  BoxBench bench("sapphirerapids");
  bench.count("uncore_cha/event=0x1/,uncore_upi/event=0x1/,uncore_iio_free_running/ioclk/");
  BOOST_TEST(bench.status("socket0/cha19") == "ok");
  BOOST_CHECK_THROW(std::ignore = bench.status("socket0/cha20"), std::out_of_range);
  BOOST_TEST(bench.value("socket0/upi2", 1) > 0);
  BOOST_TEST(bench.value("total", 2) == 3 * bench.value("socket0/iio_free_running3", 2),
             boost::test_tools::tolerance(1e-2));
}

BOOST_AUTO_TEST_CASE(without_the_discovery_table_only_known_addresses_serve) {
  BoxBench bench("sapphirerapids");
  bench.hide(0x6a04);
  bench.count("uncore_cha/event=0x35,umask=0xc817fe01/");
  BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
  BOOST_TEST(bench.noted("stand in for the discovery table"));
  Host host(bench, &bench, {});
  BOOST_TEST(topology_result(host, true).notes.back().ends_with("left out for socket 0"));
  BOOST_TEST(fails(Fault::refused, {"discovery table", "imc"}, [&] { bench.count("uncore_imc/cas_count_read/"); }));
}

// Passes.

BOOST_AUTO_TEST_CASE(occupancy_gets_counter_0_in_any_order_and_a_second_one_another_pass) {
  BoxBench bench("skylake-sp");
  bench.count("uncore_cha/event=0x35,umask=0x21/,uncore_cha/event=0x0/,uncore_cha/event=0x36,umask=0x21/");
  BOOST_TEST(bench.written(msr(0, 0xe01)).at(1) == 0x402136U);
  BOOST_TEST(bench.status("total", 2) == "ok");
  bench.count("uncore_cha/event=0x36,umask=0x21/,uncore_cha/event=0x36,umask=0x21,opc=DRd/", "stream:4G");
  BOOST_TEST(bench.status("total", 1) == "estimated");
  BOOST_TEST(bench.value("total", 1) == bench.value("total"), boost::test_tools::tolerance(0.02));
}

BOOST_AUTO_TEST_CASE(events_of_different_boxes_do_not_compete) {
  BoxBench bench("skylake-sp");
  std::string events = "uncore_imc/event=0x0/";
  for (int channel = 0; channel < 6; ++channel) events += fmt::format(",uncore_imc_{}/cas_count_read/", channel);
  bench.count(events);
  BOOST_TEST(bench.status("total", 6) == "ok");
}

BOOST_AUTO_TEST_CASE(a_threshold_on_counter_0_needs_an_occupancy_event) {
  BoxBench bench("haswell-ep");
  const std::string watcher = "uncore_cbox_0/event=0x1f,thresh=1/";
  BOOST_TEST(fails(Fault::bad_input, {"occupancy event"}, [&] { bench.count(watcher); }));
  bench.count(watcher + ",uncore_cbox_0/event=0x36,umask=0xa/");
  BOOST_TEST(bench.written(msr(0, 0xe02)).at(1) == 0x140001fU);
}

BOOST_AUTO_TEST_CASE(a_threshold_on_counter_0_stays_with_its_own_occupancy_event) {
  BoxBench bench("sapphirerapids,sockets=1,cores=2");
  const std::string watcher = "uncore_cha_0/event=0x1f,thresh=1/";
  const std::string two = "uncore_cha_0/event=0x11,umask=0x1/,uncore_cha_0/config=0xc817fe00000136/,";
  BOOST_TEST(fails(Fault::bad_input, {"occupancy event"}, [&] { bench.count(two + watcher); }));
}

BOOST_AUTO_TEST_CASE(one_thread_id_sees_all_of_a_cpus_misses) {
  BoxBench bench("sandybridge-ep");
  int matches = 0;
  for (int id = 0; id < 16; ++id) {
    bench.count(fmt::format("uncore_cbox_0/event=0x35,umask=0xa,tid={}/", id));
    if (bench.value("total") == 0) continue;
    ++matches;
    BOOST_TEST(bench.value("total") == streamed_lines / 8);
    BOOST_TEST(id != 4);  // That is its APIC ID.
  }
  BOOST_TEST(matches == 1);
}

// Others' state.

BOOST_AUTO_TEST_CASE(old_values_come_back_and_no_box_stays_frozen) {
  BoxBench bench("haswell-ep");
  const std::map<Register, std::uint64_t> old{{msr(0, 0xe05), 0x40003},
                                              {msr(0, 0xe16), 0x18000001},
                                              {msr(0, 0xe01), 0x1234},
                                              {msr(0, 0xe0b), 77},
                                              {msr(0, 0x724), 0x31b},
                                              {pci_config(home_agent0, 0xf4), 0x10000},
                                              {pci_config(home_agent0, 0xbc), 0x12}};
  for (const auto& [reg, value] : old) bench.poke(reg, value);
  bench.count(fmt::format("{},uncore_sbox/event=0x0/,uncore_ha/event=0x0/,uncore_ubox/event=0xff/", slice_misses));
  for (const auto& [reg, value] : old) BOOST_TEST(bench.peek(reg) == value, to_string(reg));
  BOOST_TEST(bench.left_changed() == "");
}

BOOST_AUTO_TEST_CASE(someone_elses_counter_is_shown_and_never_stopped) {
  BoxBench bench("haswell-ep");
  bench.poke(pci_config(home_agent0, 0xd8), 0x400301);
  bench.count("uncore_ha/event=0x1,umask=0x3/");
  BOOST_TEST(bench.value("total") == streamed_lines);
  BOOST_TEST(bench.noted("socket0/ha0 CTL0 (pci 0000:7f:12.1 0xd8) = 0x400301 (event=0x1 umask=0x3 enable)"));
  for (const std::uint32_t offset : {0xf4, 0xd8, 0xa0})
    BOOST_TEST(bench.written(pci_config(home_agent0, offset)).empty());
  BOOST_TEST(bench.peek(pci_config(home_agent0, 0xa0)) == streamed_lines / 2);
  BOOST_TEST(bench.left_changed() == "");
}

BOOST_AUTO_TEST_CASE(a_box_without_room_is_refused_with_nothing_written) {
  const auto refused = [](const char* model, const std::map<Register, std::uint64_t>& theirs, const std::string& events,
                          const char* shown) {
    BoxBench bench(model);
    bench.request.where.access = Route::automatic;
    for (const auto& [reg, value] : theirs) bench.poke(reg, value);
    BOOST_TEST(fails(Fault::refused, {"someone else", shown}, [&] { bench.count("uncore_pcu/event=0x1/," + events); }));
    BOOST_TEST(bench.writes.empty());
  };
  refused("haswell-ep", {{msr(0, 0xe34), 0x400334}}, fmt::format("uncore_qpi/event=0x14/,{}", slice_misses),
          "socket0/cbox3 CTL3");
  refused("haswell-ep", {{msr(0, 0xe01), 0x400000}, {msr(0, 0xe00), 0x10100}}, "uncore_cbox/event=0x0/", "frozen");
  refused("sapphirerapids", {{msr(0, 0x2002), 0x1}}, "uncore_cha/event=0x36,umask=0xc817fe01/", "event=0x1");
}

BOOST_AUTO_TEST_CASE(a_filter_that_changes_during_the_run_spoils_its_events_only) {
  BoxBench bench("haswell-ep");
  bench.before_access = [&](const Access& access) {
    if (bench.now() > 10 * millisecond && access.write) bench.poke(msr(0, 0xe26), 0x18000000);
  };
  bench.count(fmt::format("{},uncore_cbox/event=0x0/", slice_misses));
  BOOST_TEST(bench.status("socket0/cbox2") == "disturbed");
  BOOST_TEST(bench.status("total") == "disturbed");
  BOOST_TEST(bench.status("total", 1) == "ok");
}

// Other routes.

BOOST_AUTO_TEST_CASE(perf_refuses_what_the_kernel_would_drop) {
  const auto refused = [](const char* model, const char* event, const char* dropped) {
    BoxBench bench(model);
    bench.request.where.access = Route::perf;
    BOOST_TEST(fails(Fault::refused, {"through perf", dropped}, [&] { bench.count(event); }));
  };
  refused("sandybridge-ep", "uncore_pcu/event=0x103/", "event_ext");
  refused("haswell-ep", "uncore_pcu/event=0xc,band1=20/", "band1=0x14");
  refused("haswell-ep", "uncore_cbox/event=0x34,umask=0x41,nid=1/", "nid");
  refused("haswell-ep", "uncore_ha/event=0x20,umask=0x2,opc=3/", "opc=0x3");
  refused("haswell-ep", "uncore_irp/event=0x0/", "one half");
  refused("icelake-sp", "uncore_upi/event=0x4,umask=0x1aa/", "umask_ext");
  refused("sapphirerapids", "uncore_ubox/event=0x1/", "no PMU uncore_ubox");
}

BOOST_AUTO_TEST_CASE(perf_skips_a_channel_only_where_the_kernel_numbers_with_gaps) {
  struct KernelWithChannels : BoxBench {
    using BoxBench::BoxBench;

    std::vector<std::string> list(const std::string& /*folder*/) override {
      std::vector<std::string> names(channels);
      for (int index = 0; index < channels; ++index) names[index] = fmt::format("uncore_imc_{}", index);
      return names;
    }
    std::optional<std::string> read_file(const std::string& /*path*/) override { return "1"; }

    int channels = 0;
  } kernel("icelake-sp");
  const Uncore uncore = describe_uncore(parse_model("icelake-sp"));
  for (const int channels : {8, 12}) {
    kernel.channels = channels;
    BOOST_TEST(kernel_boxes(kernel, *uncore.find("imc")).size() == 8);
  }
}

BOOST_AUTO_TEST_CASE(perf_gets_the_filters_and_writes_no_register) {
  BoxBench bench("skylake-sp");
  bench.request.where.access = Route::perf;
  bench.count("uncore_cha/event=0x35,umask=0x21/,uncore_cha/event=0x34,umask=0x3/,uncore_ubox/clockticks/");
  BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
  BOOST_TEST(bench.value("total", 1) == streamed_lines, within_rounding);
  BOOST_TEST(bench.value("socket0/ubox0", 2) > 0);
  BOOST_TEST(bench.writes.empty());
  std::erase_if(bench.files(), [](const auto& file) { return file.first.find("/uncore_") != std::string::npos; });
  BOOST_TEST(fails(Fault::refused, {"intel_uncore"}, [&] { bench.count(channel_reads); }));
}

BOOST_AUTO_TEST_CASE(the_allowlist_is_enough_for_msr_safe) {
  for (const auto& [model, events] : std::map<std::string, std::string>{
           {"westmere-ep", "uncore/event=0x2c,umask=0x7/,uncore/event=0xff/"},
           {"haswell-ep",
            fmt::format("{},uncore_sbox/event=0x0/,uncore_ubox/event=0xff/,power/energy-ram/", slice_misses)},
           {"sapphirerapids", "uncore_cha/event=0x35,umask=0xc817fe01/,uncore_iio_free_running/ioclk/"}}) {
    BoxBench bench(model);
    for (const AllowedMsr& allowed : uncore_msrs(probe_topology(bench).model)) {
      bench.files()["/dev/cpu/msr_allowlist"] += fmt::format("{:#x} {:#x}\n", allowed.address, allowed.write_mask);
    }
    bench.request.where.access = Route::msr_safe;
    bench.count(events);
    BOOST_TEST(bench.value("total") == streamed_lines, within_rounding);
    BOOST_TEST(!bench.result.invalid);
  }
}

}  // namespace
}  // namespace pmukit::testing
