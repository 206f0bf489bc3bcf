// The claims about uops and ports, held against LLVM's models of the cores.

#include <unistd.h>

#include <cstdio>
#include <map>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/tools/validate/stepper.hpp"
#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/stored_values.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {
namespace {

/// Before version 17 it took Skylake's model for Sapphire Rapids, and gave Ice Lake's stores Skylake's ports.
constexpr const char* llvm_mca = "/usr/bin/llvm-mca-19";

struct Prediction {
  std::map<int, double> ports;
  double uops = 0;
  double cycles = 0;
};

std::string output_of(const std::string& command) {
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  return read_to_end(fileno(pipe.get())).value_or("");
}

/// For one iteration. llvm-mca does not fuse dec with jnz, so it is given jnz alone.
Prediction predict(const std::string& cpu, const Kernel& kernel) {
  std::vector<std::string> text = testing::loop_text(kernel);
  text.erase(text.end() - 2);
  const testing::TemporaryFolder folder;
  const std::string path = folder.write("loop.s", ".intel_syntax noprefix\n" + join(text, "\n") + "\n");
  const double iterations = text.size() > 200 ? 1 : 100;
  const Value report = parse_json(
      output_of(fmt::format("{} -mtriple=x86_64 -mcpu={} -iterations={} -json {}", llvm_mca, cpu, iterations, path)),
      "llvm-mca's output");
  const Value& region = items_of(report["CodeRegions"])[0];
  Prediction found{.uops = region["SummaryView"]["TotaluOps"].number().value_or(0) / iterations,
                   .cycles = region["SummaryView"]["TotalCycles"].number().value_or(0) / iterations};
  const auto resources = items_of(report["TargetInfo"]["Resources"]);
  for (const Value& use : items_of(region["ResourcePressureView"]["ResourcePressureInfo"])) {
    // The row after the last instruction's is the sum.
    if (use["InstructionIndex"].number() != static_cast<double>(text.size())) continue;
    const std::string name = resources[static_cast<std::size_t>(use["ResourceIndex"].number().value_or(0))].text();
    const auto port =
        name.find("Port") == std::string::npos ? std::nullopt : to_number(name.substr(name.find("Port") + 4), 10);
    // LLVM 19 has ports 10 and 11 of Golden Cove the wrong way round (llvm-project#117468).
    const bool is_swapped = name.starts_with("SPR") && port >= 10U;
    if (port)
      found.ports[static_cast<int>(is_swapped ? 21 - *port : *port)] = use["ResourceUsage"].number().value_or(0);
  }
  return found;
}

double predicted_count(const std::string& event, const Prediction& prediction) {
  double on_all = 0, on_named = 0;
  const std::string numbers = event.substr(event.rfind("PORT_") + 5);
  for (const auto& [port, uops] : prediction.ports) {
    const auto named = split(numbers, '_');
    on_all += uops;
    on_named += std::count(named.begin(), named.end(), std::to_string(port)) > 0 ? uops : 0;
  }
  if (event.starts_with("UOPS_DISPATCHED")) return on_named;
  if (event.starts_with("UOPS_EXECUTED")) return on_all;
  if (event.starts_with("CPU_CLK")) return prediction.cycles;
  // The three sources of the front end deliver all uops between them, and the first stands for the three.
  if (event == "IDQ.MITE_UOPS" || event == "LSD.UOPS") return 0;
  return prediction.uops;
}

BOOST_AUTO_TEST_SUITE(ports)

BOOST_AUTO_TEST_CASE(every_claim_that_rests_on_llvm_mca_is_what_it_predicts,
                     *testing::needs_data() *
                         boost::unit_test::precondition([](auto) { return access(llvm_mca, X_OK) == 0; })) {
  const CatalogueOptions options{.perfmon_folder = testing::data_path("perfmon")};
  for (const auto& [name, cpu] : {std::pair("skylake-sp", "skylake-avx512"),
                                  {"icelake-sp", "icelake-server"},
                                  {"sapphirerapids", "sapphirerapids"}}) {
    const CpuModel model = parse_model(name);
    const Core core(model, core_types(model).at(0), std::nullopt, nullptr, options);
    ClaimSet claims = load_claims(Lineage(model), {});
    std::erase_if(claims.claims, [](const Claim& claim) { return claim.basis != "llvm-mca"; });
    std::map<std::string, Prediction> predictions;
    const std::vector<Check> checks = checks_of(EventNames(core, options), claims);
    BOOST_TEST(checks.size() >= 30U);
    for (const Check& check : checks) {
      const std::string& kernel = check.count.kernel;
      if (!predictions.contains(kernel)) predictions[kernel] = predict(cpu, kernel_named(kernel));
      double predicted = 0;
      for (const Summand& one : check.events) predicted += predicted_count(one.event.name, predictions[kernel]);
      const Evidence claimed = check.evidence();
      BOOST_TEST(std::abs(predicted - claimed.expected) <= claimed.allowed,
                 name << ": " << check.left << " on " << kernel << " is " << predicted << ", not " << claimed.expected);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
