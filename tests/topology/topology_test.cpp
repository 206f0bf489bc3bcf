#include "pmukit/topology/topology.hpp"

#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>
#include <set>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

using testing::fails;
using Ids = std::vector<int>;

const std::string cpu_files = "/sys/devices/system/cpu/";

/// A simulated machine whose CPUs can be out of reach, renumbered, or given other leaves.
class ProbedMachine : public sim::SimMachine {
 public:
  using SimMachine::SimMachine;

  bool with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) override {
    if (cpu >= reachable) return false;
    ++visits;
    const sim::SimCpu& real = spec().cpus.at(renumber(cpu));
    visit([&](std::uint32_t leaf, std::uint32_t subleaf) {
      ++leaves;
      CpuidLeaf answer = spec().cpuid(real, leaf, subleaf);
      alter(leaf, subleaf, answer);
      return answer;
    });
    return true;
  }

  void write_cpuinfo() {
    for (const sim::SimCpu& cpu : spec().cpus) {
      files()["/proc/cpuinfo"] +=
          fmt::format("processor\t: {}\napicid\t\t: {}\ninitial apicid\t: 0\n\n", cpu.id, cpu.apic_id);
    }
  }

  int reachable = max_cpus;
  int visits = 0;
  int leaves = 0;
  std::function<CpuId(CpuId)> renumber = [](CpuId cpu) { return cpu; };
  std::function<void(std::uint32_t, std::uint32_t, CpuidLeaf&)> alter = [](auto, auto, auto&) {};
};

void check_matches_spec(const Topology& topology, const sim::Spec& spec) {
  BOOST_REQUIRE(topology.cpus.size() == spec.cpus.size());
  const auto same = [](const Cpu& found, const sim::SimCpu& real) {
    return found.apic_id == real.apic_id && found.package == real.package && found.core == real.core &&
           found.thread == real.thread && found.node == real.package;
  };
  BOOST_TEST(std::equal(topology.cpus.begin(), topology.cpus.end(), spec.cpus.begin(), same));
}

Topology topology_of(const char* name) {
  ProbedMachine machine(name);
  return probe_topology(machine);
}

BOOST_AUTO_TEST_CASE(offline_cpus_differ_from_missing_ones) {
  ProbedMachine machine("nehalem-ep,sockets=1");
  machine.files()[cpu_files + "online"] = "0,2,4,6";
  const Topology topology = probe_topology(machine);
  BOOST_TEST(topology.online() == (Ids{0, 2, 4, 6}));
  BOOST_TEST(topology.offline == (Ids{1, 3, 5, 7}));
  BOOST_TEST(topology.siblings(2) == Ids{6});
  BOOST_TEST(fails(Fault::bad_input, {"CPU 1 is offline"}, [&] { std::ignore = parse_cpu_list("0-2", topology); }));
  BOOST_TEST(fails(Fault::bad_input, {"CPU 9 does not exist"}, [&] { std::ignore = parse_cpu_list("9", topology); }));
}

BOOST_AUTO_TEST_CASE(structure_is_not_guessed_from_numbering) {
  ProbedMachine machine("haswell-ep,smt=off");
  machine.renumber = [](CpuId cpu) { return (cpu * 7 + 5) % 24; };
  const Topology topology = probe_topology(machine);
  BOOST_TEST(topology.packages() == (Ids{0, 1}));
  BOOST_TEST(topology.cpus_of_package(1).size() == 12U);
  BOOST_TEST(topology.core_count() == 24U);
  BOOST_TEST(!topology.smt());
  BOOST_TEST(topology.cpu(1).package == 1);
  BOOST_TEST(topology.sharers(1, Sharing::package) == "socket1");
}

BOOST_AUTO_TEST_CASE(a_cpuset_is_not_taken_for_offlining) {
  ProbedMachine machine("icelake-sp,cores=32");
  machine.reachable = 2;
  machine.write_cpuinfo();
  const Topology topology = probe_topology(machine);
  check_matches_spec(topology, machine.spec());
  BOOST_TEST(topology.cpus.size() == 128U);
  BOOST_TEST(topology.cache_bytes(127, 2) == 1280U << 10);
  BOOST_TEST(topology.caches.size() == 64U * 3 + 2);
}

BOOST_AUTO_TEST_CASE(sysfs_places_cpus_that_cpuinfo_lacks) {
  ProbedMachine machine("haswell-ep");
  machine.reachable = 1;
  BOOST_TEST(fails(Fault::refused, {"CPU 1", "/proc/cpuinfo"}, [&] { std::ignore = probe_topology(machine); }));
  for (const sim::SimCpu& cpu : machine.spec().cpus) {
    const std::string folder = fmt::format("{}cpu{}/topology/", cpu_files, cpu.id);
    machine.files()[folder + "physical_package_id"] = std::to_string(cpu.package);
    machine.files()[folder + "core_id"] = std::to_string(cpu.core);
    machine.files()[folder + "thread_siblings_list"] = fmt::format("{},{}", cpu.id % 24, cpu.id % 24 + 24);
  }
  check_matches_spec(probe_topology(machine), machine.spec());
  machine.reachable = 0;
  BOOST_TEST(fails(Fault::refused, {"CPUID"}, [&] { std::ignore = probe_topology(machine); }));
}

BOOST_AUTO_TEST_CASE(a_sandbox_that_does_not_move_threads_is_seen_through) {
  ProbedMachine machine("haswell-ep");
  machine.renumber = [](CpuId) { return 3; };
  machine.write_cpuinfo();
  check_matches_spec(probe_topology(machine), machine.spec());
}

BOOST_AUTO_TEST_CASE(hybrid_cores_keep_their_type_and_caches_outside_the_cpuset) {
  ProbedMachine machine("alderlake");
  BOOST_TEST((probe_topology(machine).cpu(23).type == CoreType{CoreType::efficient, 1}));
  BOOST_TEST(probe_topology(machine).cache_bytes(23, 2) == 2048U << 10);
  machine.reachable = 2;
  machine.write_cpuinfo();
  for (const auto& [file, text] :
       {std::pair{"level", "2"}, {"type", "Unified"}, {"size", "2048K"}, {"shared_cpu_list", "20-23"}}) {
    machine.files()[cpu_files + "cpu20/cache/index0/" + file] = text;
  }
  const Topology topology = probe_topology(machine);
  BOOST_TEST((topology.cpu(15).type == CoreType{CoreType::performance, 1}));
  BOOST_TEST(topology.cpu(23).type.type == CoreType::efficient);
  BOOST_TEST(topology.cache_bytes(23, 2) == 2048U << 10);
}

BOOST_AUTO_TEST_CASE(the_largest_machine_takes_one_visit_and_about_one_leaf_per_cpu) {
  ProbedMachine machine("westmere-ep,sockets=16,cores=256");
  const Topology topology = probe_topology(machine);
  check_matches_spec(topology, machine.spec());
  BOOST_TEST(machine.visits == 8192);
  BOOST_TEST(machine.leaves < 8192 + 128);
  BOOST_TEST(parse_cpu_list("S15", topology).size() == 512U);
  machine.files()[cpu_files + "online"] = "0-8192";
  BOOST_TEST(fails(Fault::bad_input, {"8191"}, [&] { std::ignore = probe_topology(machine); }));
}

BOOST_AUTO_TEST_CASE(an_unknown_level_does_not_split_a_package) {
  ProbedMachine machine("haswell-ep");
  machine.alter = [](std::uint32_t leaf, std::uint32_t subleaf, CpuidLeaf& answer) {
    if (leaf == 0xb && subleaf == 1) answer.eax = 3;
    if (leaf == 0xb && subleaf == 2) answer = {5, 24, 9 << 8 | 2, answer.edx};
  };
  check_matches_spec(probe_topology(machine), machine.spec());
}

BOOST_AUTO_TEST_CASE(a_tree_needs_only_the_online_cpus) {
  ProbedMachine machine("nehalem-ep");
  machine.files().clear();
  BOOST_TEST(fails(Fault::refused, {"online"}, [&] { std::ignore = probe_topology(machine); }));
  machine.files()[cpu_files + "online"] = "0-15";
  const Topology topology = probe_topology(machine);
  BOOST_TEST(topology.packages() == (Ids{0, 1}));
  BOOST_TEST(topology.offline.empty());
  BOOST_TEST(topology.model.id() == "GenuineIntel-6-1A-5");
}

BOOST_AUTO_TEST_CASE(cpu_lists) {
  const Topology servers = topology_of("nehalem-ep");
  for (const auto& [text, expected] : std::vector<std::pair<const char*, Ids>>{{"0-3,8", {0, 1, 2, 3, 8}},
                                                                               {" 8 , 1,1 ", {1, 8}},
                                                                               {"0-7:2", {0, 2, 4, 6}},
                                                                               {"S1", {4, 5, 6, 7, 12, 13, 14, 15}},
                                                                               {"s1:0-1,4", {4, 5, 12}},
                                                                               {"S0:1@S1:1", {1, 5}},
                                                                               {"S1:0@2", {2, 4}},
                                                                               {"S1:0-3:2", {4, 6}},
                                                                               {"apic:0x8", {4}},
                                                                               {"APIC:0-1", {0, 8}}}) {
    BOOST_TEST(parse_cpu_list(text, servers) == expected, text);
  }
  BOOST_TEST(parse_cpu_list("ALL", servers).size() == 16U);
  // Siblings are neighbours here, and a socket's first CPUs are still on different cores.
  BOOST_TEST(parse_cpu_list("S0:0-2", topology_of("alderlake")) == (Ids{0, 2, 4}));
  for (const auto& refused : std::vector<std::pair<const char*, const char*>>{{"", "empty"},
                                                                              {"3-1", "backwards"},
                                                                              {"0,,1", "not part of a CPU list"},
                                                                              {"-1", "not part of a CPU list"},
                                                                              {"1:2", "not part of a CPU list"},
                                                                              {"0-3:0", "step"},
                                                                              {"two", "'two'"},
                                                                              {"0-2000000000", "CPU 16 does not exist"},
                                                                              {"S2", "the sockets are 0-1"},
                                                                              {"S0:8", "S0:0-7"},
                                                                              {"apic:0x20", "APIC ID 0x20"}}) {
    BOOST_TEST(
        fails(Fault::bad_input, {refused.second}, [&] { std::ignore = parse_cpu_list(refused.first, servers); }));
  }
}

BOOST_AUTO_TEST_CASE(likwids_domains) {
  Topology clustered = topology_of("nehalem-ep");
  // Two cores to a node; CPU n + 8 is the sibling of CPU n.
  for (Cpu& cpu : clustered.cpus) cpu.node = cpu.id % 8 / 2;
  const std::vector<std::pair<const char*, Ids>> lists{{"N:0-4", {0, 1, 2, 3, 4}},
                                                       {"M1", {2, 3, 10, 11}},
                                                       {"M1:0-2", {2, 3, 10}},
                                                       {"C1:0", {4}},
                                                       {"D1:1", {5}},
                                                       {"L:N:1,3", {1, 3}},
                                                       {"L:8", {8}},
                                                       {"E:N:4", {0, 1, 8, 9}},
                                                       {"E:S1:3:1:2", {4, 5, 6}},
                                                       {"M:scatter:3", {0, 2, 4}},
                                                       {"S:balanced:4", {0, 4, 8, 12}},
                                                       {"S:cbalanced:4", {0, 1, 4, 5}},
                                                       {"M0:0@M3:0", {0, 6}}};
  for (const auto& [text, expected] : lists) BOOST_TEST(parse_cpu_list(text, clustered) == expected, text);
  BOOST_TEST(fails(Fault::bad_input, {"NUMA nodes are 0-3"}, [&] { std::ignore = parse_cpu_list("M4:0", clustered); }));
  BOOST_TEST(fails(Fault::bad_input, {"only 4 CPUs"}, [&] { std::ignore = parse_cpu_list("E:S0:5:1:2", clustered); }));
}

BOOST_AUTO_TEST_CASE(lists_survive_formatting_and_any_text_is_read_or_refused) {
  BOOST_TEST(format_list(Ids{0, 1, 2, 3, 8, 10, 11}) == "0-3,8,10-11");
  BOOST_TEST(rc::check([] {
    const auto chosen = *rc::gen::container<std::set<int>>(rc::gen::inRange(0, 200));
    const Ids numbers(chosen.begin(), chosen.end());
    RC_ASSERT(parse_kernel_list(format_list(numbers)) == numbers);
  }));
  const Topology topology = topology_of("nehalem-ep");
  BOOST_TEST(rc::check([&] {
    const std::vector<std::string> pieces{"0", "1", "7", "-", ",", ":", "@", "S", "apic", "all", "0x", " "};
    std::string text;
    for (int n = *rc::gen::inRange(0, 7); n > 0; --n) text += *rc::gen::elementOf(pieces);
    try {
      const Ids cpus = parse_cpu_list(text, topology);
      RC_ASSERT(!cpus.empty() && std::is_sorted(cpus.begin(), cpus.end()) && cpus.back() < 16);
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
    }
  }));
}

}  // namespace
}  // namespace pmukit
