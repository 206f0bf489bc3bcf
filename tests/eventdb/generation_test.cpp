#include "pmukit/eventdb/generation.hpp"

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/scheduler.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;

namespace {

CorePmu core_of(const char* model, const char* type = "", const std::optional<CoreCounters>& counters = {}) {
  const CpuModel parsed = parse_model(model);
  return describe_core(parsed, parse_core_type(type, parsed), counters);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(generations)

BOOST_AUTO_TEST_CASE(every_name_leads_back_to_its_own_file_and_counts_cycles) {
  for (const std::string& name : model_names()) {
    const CpuModel model = parse_model(name);
    BOOST_TEST(model_name(model) == name);
    for (const CoreType type : core_types(model)) {
      const CorePmu core = describe_core(model, type);
      const auto events = Catalogue(model, type, core, nullptr, {}).resolve("{cycles,instructions,branch-misses}:u");
      BOOST_TEST(schedule(events, {core.counters.general, core.counters.fixed, {}, &core}).passes.size() == 1U);
    }
  }
}

BOOST_AUTO_TEST_CASE(ids_find_their_generation) {
  const std::pair<const char*, const char*> cases[] = {{"GenuineIntel-6-3F", "haswell-ep"},
                                                       {"genuineintel-6-55-4", "skylake-sp"},
                                                       {"GenuineIntel-6-55-B", "cascadelake"},
                                                       {"GenuineIntel-6-BE", "gracemont"},
                                                       {"GenuineIntel-19-8", "architectural"},
                                                       {"GenuineIntel-19-1", "diamondrapids"},
                                                       {"GenuineIntel-6-F", "architectural"},
                                                       {"AuthenticAMD-25-1", "zen"},
                                                       {"AuthenticAMD-16-2", "amd"},
                                                       {"CentaurHauls-7-3B", "other"},
                                                       {"HSX", "haswell-ep"}};
  for (const auto& [id, name] : cases) BOOST_TEST(core_of(id).generation == name);
  BOOST_TEST(!core_of("zen").direct);
  BOOST_TEST(core_of("arrowlake-h", "lp").perf_name == "cpu_lowpower");
  BOOST_TEST(testing::fails(Fault::bad_input, {"haswel'", "haswell-ep"}, [] { core_of("haswel"); }));
  BOOST_TEST(testing::fails(Fault::bad_input, {"one type"}, [] { core_of("haswell", "e"); }));
}

BOOST_AUTO_TEST_CASE(load_latency_takes_the_documented_counter) {
  struct Case {
    const char* model;
    const char* type;
    std::uint64_t code;
    int counter;
    bool high_bit;
    bool aux;
  };
  const Case cases[] = {{"nehalem-ep", "", 0x100b, 3, true, false},   {"westmere-ep", "", 0x100b, 3, true, false},
                        {"sandybridge", "", 0x1cd, 3, true, false},   {"broadwell-ep", "", 0x1cd, 3, true, false},
                        {"cascadelake", "", 0x1cd, 2, true, false},   {"icelake-sp", "", 0x1cd, 1, false, false},
                        {"emeraldrapids", "", 0x1cd, 1, false, true}, {"graniterapids", "", 0x1cd, 1, false, false},
                        {"raptorlake", "p", 0x1cd, 1, false, true},   {"raptorlake", "e", 0x5d0, 0, false, false},
                        {"meteorlake", "p", 0x1cd, 1, false, false},  {"lunarlake", "p", 0x1cd, 2, false, false}};
  for (const Case& c : cases) {
    const CpuModel model = parse_model(c.model);
    const CoreType type = parse_core_type(c.type, model);
    const CorePmu core = describe_core(model, type);
    const Event event = Catalogue(model, type, core, nullptr, {}).load_latency(32);
    const Pass pass = schedule({&event, 1}, {core.counters.general, core.counters.fixed, {}, &core}).passes.at(0);
    BOOST_TEST(pass.at(0).encoding.config == c.code);
    BOOST_TEST(pass.at(0).encoding.extra.at(0).address == 0x3f6U);
    BOOST_TEST(pass.at(0).encoding.extra.at(0).value == 32U);
    BOOST_TEST(pass.at(0).counter == c.counter);
    BOOST_TEST(core.latency->needs_high_enable_bit == c.high_bit);
    BOOST_TEST(pass.size() == (c.aux ? 2U : 1U));
    if (c.aux) BOOST_TEST(pass.at(1).encoding.config == 0x8203U);
  }
}

BOOST_AUTO_TEST_CASE(cpuid_decides_counters_and_errata) {
  const CoreCounters common{.version = 5, .general = 0x3f, .fixed = 0x7};
  BOOST_TEST(core_of("raptorlake", "p", common).counters.general == 0xffU);
  BOOST_TEST(core_of("raptorlake", "p", common).counters.fixed == 0xfU);
  BOOST_TEST(core_of("raptorlake", "e", common).counters.general == 0x3fU);
  BOOST_TEST(core_of("sapphirerapids", "", common).counters.general == 0x3fU);
  BOOST_TEST(core_of("skylake").unusable == 0U);
  BOOST_TEST(core_of("skylake", "", CoreCounters{.version = 4, .general = 0xf, .tsx_force_abort = true}).unusable ==
             8U);
  BOOST_TEST(core_of("broadwell-ep", "", CoreCounters{.version = 3, .general = 0xff}).needs_kernel_bit == 0xf0U);
  BOOST_TEST(core_of("haswell-ep").corrupts_sibling.size() == 1U);
  BOOST_TEST(core_of("broadwell-ep").corrupts_sibling.empty());
  BOOST_TEST(core_of("sandybridge-ep").remedies.size() == 4U);
  BOOST_TEST(core_of("sandybridge").remedies.empty());
}

BOOST_AUTO_TEST_CASE(a_dropped_file_adds_a_cpu) {
  const testing::TemporaryFolder config;
  config.write("cpus/mine.toml", "base = 'lioncove'\nmodels = ['GenuineIntel-19-01']\n[counters]\ngeneral = '0-11'\n");
  config.write("cpus/variant.toml", "base = 'haswell'\n");
  setenv("PMUKIT_CONFIG", config.path().c_str(), 1);
  BOOST_TEST(core_of("GenuineIntel-19-1").counters.general == 0xfffU);
  BOOST_TEST(core_of("mine").latency->preferred_counter == 2);
  BOOST_TEST(core_of("GenuineIntel-6-3C").generation == "haswell");
  BOOST_TEST(testing::fails(Fault::bad_input, {"unknown model"}, [] { core_of("variant"); }));
  config.write("cpus/mine.toml", "base = 'lioncove'\nmodels = ['GenuineIntel-19-01']\nprefetch = 1\n");
  BOOST_TEST(testing::fails(Fault::bad_input, {"mine.toml:3", "prefetch"}, [] { core_of("mine"); }));
  setenv("PMUKIT_CONFIG", "/nonexistent", 1);
}

BOOST_AUTO_TEST_SUITE_END()
