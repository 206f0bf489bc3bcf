// Proof that boxes ran, on hardware whose freeze bits read as 0, as the manuals say they may.
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/uncore/bench.hpp"

namespace pmukit::testing {
namespace {

constexpr const char* one_channel_event = "uncore_imc/event=0x4,umask=0x3/";
constexpr const char* four_channel_events =
    "uncore_imc/event=0x4,umask=0x3/,uncore_imc/event=0x4,umask=0xc/,uncore_imc/event=0x4,umask=0xf/,"
    "uncore_imc/event=0x1,umask=0x1/";
constexpr Register channel0_control = pci_config(on_bus_7f(0x14, 0), 0xf4);
constexpr std::uint64_t running_box = 0x10000, frozen_box = 0x10100;

class Meddled : public BoxBench {
 public:
  explicit Meddled(const char* model = "haswell-ep,sockets=1,cores=2") : BoxBench(model) {}

  int access(Access& access, MsrDriver driver) override {
    if (access.write && loses && loses(access)) return 0;
    const int error = BoxBench::access(access, driver);
    if (!access.write && access.reg.space == Space::pci && access.reg.address == 0xf4) access.value &= ~hidden_bits;
    return error;
  }
  void sleep_until(Nanoseconds time) override {
    while (!deeds.empty() && deeds.begin()->first <= time) {
      const auto deed = deeds.extract(deeds.begin());
      BoxBench::sleep_until(deed.key());
      poke(deed.mapped().first, deed.mapped().second);
    }
    BoxBench::sleep_until(time);
  }
  std::string status_after_100_ms(const char* events) {
    request.where.subject.duration = 100 * millisecond;
    request.where.cpus = "1";
    count(events, "");
    return status("total");
  }

  std::map<Nanoseconds, std::pair<Register, std::uint64_t>> deeds;
  std::function<bool(const Access&)> loses;
  std::uint64_t hidden_bits = 0x100;
};

BOOST_AUTO_TEST_CASE(a_box_that_someone_freezes_or_resets_has_no_reading) {
  const std::pair<Register, std::uint64_t> deeds[] = {
      {channel0_control, frozen_box}, {msr(0, 0x700), 1ULL << 31}, {channel0_control, running_box | 0x2}};
  for (const char* events : {one_channel_event, four_channel_events}) {
    BOOST_TEST(Meddled().status_after_100_ms(events) == "ok");
    for (const auto& deed : deeds) {
      for (const Nanoseconds time : {10 * millisecond, 95 * millisecond}) {
        Meddled bench;
        bench.deeds[time] = deed;
        BOOST_TEST(bench.status_after_100_ms(events) == "disturbed", events << ", " << deed.second << " at " << time);
        if (deed.first == channel0_control) BOOST_TEST(bench.status("socket0/imc1") == "ok");
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_box_that_was_frozen_for_a_while_falls_behind_the_others) {
  Meddled bench;
  bench.deeds = {{30 * millisecond, {channel0_control, frozen_box}},
                 {50 * millisecond, {channel0_control, running_box}}};
  BOOST_TEST(bench.status_after_100_ms(one_channel_event) == "disturbed");
  BOOST_TEST(bench.status("socket0/imc1") == "ok");
}

BOOST_AUTO_TEST_CASE(the_box_with_only_a_fixed_clock_shows_a_freeze_of_all_boxes) {
  Meddled bench;
  bench.deeds[50 * millisecond] = {msr(0, 0x700), 1ULL << 31};
  BOOST_TEST(bench.status_after_100_ms("uncore_ubox/event=0xff/") == "disturbed");
}

BOOST_AUTO_TEST_CASE(a_release_that_is_lost_gives_no_zero) {
  Meddled bench;
  int releases = 0;  // The first prepares the box, and the second tries its clock.
  bench.loses = [&](const Access& write) {
    return write.reg == channel0_control && write.value == running_box && ++releases == 3;
  };
  BOOST_TEST(bench.status_after_100_ms(one_channel_event) == "disturbed");

  Meddled frozen;
  frozen.poke(msr(0, 0x700), 1ULL << 31);
  frozen.loses = [](const Access& write) { return write.reg.address == 0x700; };
  BOOST_TEST(frozen.status_after_100_ms(one_channel_event) == "not-running");
}

BOOST_AUTO_TEST_CASE(bit_17_of_a_links_control_need_not_read_back) {
  Meddled bench("ivybridge-ep,sockets=1,cores=2");
  bench.hidden_bits = 0x20100;
  BOOST_TEST(bench.status_after_100_ms("uncore_qpi/event=0x14/") == "ok");
  BOOST_TEST(!bench.noted("someone else"));
  BOOST_TEST(bench.left_changed() == "");
}

BOOST_AUTO_TEST_CASE(a_socket_whose_channels_are_all_hidden_leaves_the_total_incomplete) {
  BoxBench bench("haswell-ep,cores=2");
  for (const auto& [device, function] : {std::pair{0x14, 0}, {0x14, 1}, {0x17, 0}, {0x17, 1}})
    bench.hide(on_bus_7f(device, function));
  bench.request.where.cpus = "1,2";
  bench.count(one_channel_event, "stream:64M");
  BOOST_TEST(bench.status("socket1") == "ok");
  BOOST_TEST(bench.status("socket0") == "incomplete");
  BOOST_TEST(bench.status("total") == "incomplete");
  BOOST_TEST(bench.result.invalid);
}

}  // namespace
}  // namespace pmukit::testing
