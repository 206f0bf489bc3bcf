#include "pmukit/tools/inspect/doctor.hpp"

#include "pmukit/tests/tools/measure/rig.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(doctor)

class WithoutDebugStore final : public sim::SimMachine {
 public:
  using SimMachine::SimMachine;

  bool with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) override {
    return SimMachine::with_cpuid(cpu, [&](const Cpuid& cpuid) {
      visit([&](std::uint32_t leaf, std::uint32_t subleaf) {
        CpuidLeaf answer = cpuid(leaf, subleaf);
        if (leaf == 1) answer.edx &= ~(1U << 21);
        return answer;
      });
    });
  }
};

BOOST_AUTO_TEST_CASE(without_the_ds_bit_pebs_is_said_to_be_missing) {
  WithoutDebugStore machine("skylake-sp,sockets=1,cores=2");
  Host host(machine, &machine, {});
  const Result result = examine_machine(host, /*probe=*/false);
  std::map<std::string, std::string> found;
  for (std::size_t row = 0; row < result.table("checks").rows.size(); ++row) {
    found[cell(result, "checks", row, "check").text()] =
        status(result, "checks", row) + ": " + cell(result, "checks", row, "finding").text();
  }
  BOOST_TEST(found["pmu"].find("PEBS is missing") != std::string::npos);
  BOOST_TEST(found["sweep CPUs"].starts_with("problem: load latency needs PEBS"));
  BOOST_TEST(found["count CPUs"] == "ok: through msr");
}

BOOST_AUTO_TEST_SUITE_END()
