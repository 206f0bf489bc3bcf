#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/validate/claims.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {
namespace {

/// Calls `visit` with the spellings, a name and perhaps a code, of each event that the claims need on a model.
void each_claimed_event(const std::string& name, const CatalogueOptions& options,
                        const std::function<void(const Catalogue&, const std::vector<std::string>&)>& visit) {
  const CpuModel model = parse_model(name);
  const auto boxes = box_encoder(model);
  for (const CoreType type : core_types(model)) {
    const Catalogue catalogue(model, type, describe_core(model, type), boxes.get(), options);
    const ClaimSet claims = load_claims(Lineage(model, type), {});
    std::set<std::vector<std::string>> terms;
    for (const Claim& claim : claims.claims) {
      for (const std::string& sum : {claim.event, claim.other}) {
        for (const Claim::Term& term : claims.terms_of(sum).value_or(std::vector<Claim::Term>())) {
          if (!claim.if_listed) terms.insert(term.spellings);
        }
      }
    }
    for (const std::vector<std::string>& spellings : terms) {
      BOOST_TEST_CONTEXT(name << ": " << spellings.front()) {
        if (!software_event(spellings.front())) BOOST_CHECK_NO_THROW(visit(catalogue, spellings));
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE(roles)

BOOST_AUTO_TEST_CASE(every_claim_resolves_on_every_model_with_no_download) {
  for (const std::string& name : model_names()) {
    each_claimed_event(name, {}, [](const Catalogue& catalogue, const auto& spellings) {
      BOOST_TEST(catalogue.resolve(spellings.back()).size() == 1U);
    });
  }
}

BOOST_AUTO_TEST_CASE(names_and_codes_are_those_of_intels_lists, *testing::needs_data()) {
  for (const char* name : {"nehalem-ep", "westmere-ep", "sandybridge-ep", "haswell-ep", "broadwell-ep", "skylake-sp",
                           "icelake-sp", "sapphirerapids", "graniterapids", "alderlake"}) {
    each_claimed_event(
        name, {.perfmon_folder = testing::data_path("perfmon")}, [](const Catalogue& catalogue, const auto& spellings) {
          const Event named = catalogue.resolve(spellings.front()).at(0);
          const bool is_intels_name = named.unit == core_unit && spellings.front().find('.') != std::string_view::npos;
          BOOST_TEST((named.source == "intel" || !is_intels_name));
          BOOST_TEST(named.encoding.config == catalogue.resolve(spellings.back()).at(0).encoding.config);
        });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
