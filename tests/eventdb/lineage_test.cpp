#include "pmukit/eventdb/lineage.hpp"

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/cpu_index.hpp"
#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"

using namespace pmukit;

namespace {

Lineage lineage_of(const char* name, const char* type = "") {
  const CpuModel model = parse_model(name);
  return {model, parse_core_type(type, model)};
}

bool table_applies(const char* table, const char* name, const char* type = "") {
  return lineage_of(name, type).applies(Toml::parse(table, "table.toml"));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(lineages)

BOOST_AUTO_TEST_CASE(the_index_says_what_the_files_say) {
  const DataFolder folder(eventdb_data(), "cpus");
  BOOST_TEST(built_in_cpus().size() == folder.names().size());
  for (const CpuEntry& entry : built_in_cpus()) {
    const Toml file = Toml::parse(folder.text(entry.name), std::string(entry.name));
    const auto stated = [&](std::string_view key) {
      std::vector<std::string> texts;
      for (const Toml& item : file.items(key)) texts.push_back((item.is_table() ? item.at("file") : item).text());
      return join(texts, " ");
    };
    BOOST_TEST(entry.base == stated("base"));
    BOOST_TEST(entry.models == stated("models"));
    BOOST_TEST(entry.aliases == stated("aliases"));
    BOOST_TEST(entry.cores == stated("cores"));
    BOOST_TEST(entry.events == stated("events"));
  }
}

BOOST_AUTO_TEST_CASE(names_cover_descendants_and_ids_cover_one_model) {
  BOOST_TEST(table_applies("models = ['goldencove']", "emeraldrapids"));
  BOOST_TEST(table_applies("models = ['GoldenCove']", "raptorlake", "p"));
  BOOST_TEST(!table_applies("models = ['goldencove']", "raptorlake", "e"));
  BOOST_TEST(table_applies("models = ['adl']", "raptorlake", "e"));
  BOOST_TEST(!table_applies("models = ['haswell-ep']", "haswell"));
  BOOST_TEST(table_applies("models = ['haswell-servers']", "broadwell-de"));
  BOOST_TEST(!table_applies("models = ['haswell-servers']", "broadwell"));
  BOOST_TEST(table_applies("models = ['GenuineIntel-6-8F']", "sapphirerapids"));
  BOOST_TEST(!table_applies("models = ['GenuineIntel-6-8F', 0x8f]", "emeraldrapids"));
  BOOST_TEST(table_applies("models = ['0x55:11']", "GenuineIntel-6-55-B"));
  BOOST_TEST(!table_applies("models = ['0x55:11']", "GenuineIntel-6-55-7"));
  BOOST_TEST(table_applies("models = [1]\nfamily = 19", "GenuineIntel-19-1"));
  BOOST_TEST(!table_applies("models = [1]", "GenuineIntel-19-1"));
  BOOST_TEST(!table_applies("models = ['haswell']\nexcept = ['hsx']", "haswell-ep"));
  BOOST_TEST(table_applies("", "zen"));
  BOOST_TEST(testing::fails(Fault::bad_input, {"table.toml:1", "haswel'"},
                            [] { table_applies("models = ['haswell', 'haswel']", "haswell"); }));
}

BOOST_AUTO_TEST_CASE(a_note_is_for_the_cores_that_its_section_names) {
  const auto speaks_of_l2 = [](const char* type) {
    return event_meaning("LONGEST_LAT_CACHE.MISS", lineage_of("lunarlake", type)).find("no L3") != std::string::npos;
  };
  BOOST_TEST(speaks_of_l2("e"));
  BOOST_TEST(!speaks_of_l2("p"));
}

BOOST_AUTO_TEST_SUITE_END()
