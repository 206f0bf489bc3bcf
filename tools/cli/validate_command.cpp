#include <algorithm>
#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/cli/catalogue_options.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/cli/progress_bar.hpp"
#include "pmukit/tools/events/events.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit::cli {
namespace {

Options validate_options() {
  Options shared = measure_options();
  std::erase_if(shared, [](const Option& option) {
    return option.name == std::string_view("workload") || option.name == std::string_view("duration");
  });
  return Options{
             {"event,e", "EVENTS", "only the claims about these events; a name may have * and ?", true},
             {"all", nullptr,
              "also give every listed event a row, with its rate on each kernel; with -o, the same command resumes"},
             {"html", "FILE", "also write a page that needs no other file"},
             {"kernel", "NAMES", "only these kernels, as NAME[:SIZE]; an event with no claim on one is just measured",
              true},
             {"claims", "FILE", "only the claims of this TOML file", true},
             {"expect", "N", "claim that the events count N in each iteration of --kernel or --asm"},
             {"tolerance", "SHARE", "how far a count may be off; 0.01 for --expect, else as each claim says"},
             {"timeout", "SECONDS", "when a run of --asm counts as hung; 5 by default"},
             {"scan", "FIELDS", "find the raw codes that count: event=0x01..0xff,umask=0x01"},
             {"compare", nullptr, "show what differs between two JSON reports"},
             {"list-claims", nullptr, "list the claims, each with its basis, and measure nothing"},
             {"model", "MODEL", "for --list-claims, such as sapphirerapids; by default the machine's"},
             {"core-type", "TYPE", "for --list-claims: p (the default) or e, on hybrid parts"},
             {"list-kernels", nullptr, "list the built-in kernels"}} +
         shared + output_options();
}

/// The file of --html. It is made before the work, so that a bad path stops a run that has not begun.
class PageFile {
 public:
  explicit PageFile(const Arguments& arguments) {
    if (!arguments.has("html")) return;
    if (arguments.has("list-claims") || arguments.has("list-kernels")) bad_input("--html shows a run, or --compare");
    if (!arguments.has("dry-run")) file_.emplace(arguments.text("html"));
  }

  void write(const Result& result) {
    if (!file_) return;
    file_->write(validation_page(result));
    file_->commit();
  }

 private:
  std::optional<OutputFile> file_;
};

Result run_comparison(const Arguments& arguments) {
  if (arguments.operands.size() != 2) bad_input("--compare takes two JSON reports, not {}", arguments.operands.size());
  for (const auto& [option, values] : arguments.options) {
    if (option != "compare" && option != "format" && option != "output" && option != "html")
      bad_input("--compare measures nothing, so it takes no --{}", option);
  }
  return compare_validations(arguments.operands[0], arguments.operands[1]);
}

Result run_listing(const Arguments& arguments, const ValidateRequest& request) {
  const CatalogueOptions catalogue = catalogue_from(arguments);
  const std::string type = arguments.text("core-type");
  if (arguments.has("cpus")) bad_input("--list-claims runs on no CPU; choose a type of core with --core-type");
  if (!arguments.has("model")) return list_claims({*CommandHost(arguments), type}, catalogue, request);
  if (arguments.has("machine") || arguments.has("root"))
    bad_input("--model needs no machine; give either it, or --machine and --root");
  return list_claims({arguments.text("model"), type, catalogue}, catalogue, request);
}

/// Beside the report, unless that goes to a pipe or a device.
std::string resume_file_for(const std::string& report) {
  std::error_code ignored;
  const auto status = std::filesystem::status(report, ignored);
  const bool is_file = !exists(status) || is_regular_file(status);
  return report.empty() || !is_file || report.starts_with("/dev/") ? "" : report + ".unfinished";
}

ValidateRequest validate_request_from(const Arguments& arguments, const Output& output) {
  if (!arguments.operands.empty())
    bad_input("'{}' stands alone; give events with -e, and reports with --compare", arguments.operands[0]);
  if (arguments.has("scan") && arguments.text("scan").empty()) bad_input("--scan needs event=LIST");
  for (const char* option : {"model", "core-type"}) {
    if (arguments.has(option) && !arguments.has("list-claims")) bad_input("--{} goes with --list-claims", option);
  }
  ValidateRequest request{.where = measure_options_from(arguments, output),
                          .events = arguments.all("event"),
                          .kernels = arguments.all("kernel"),
                          .claim_files = arguments.all("claims"),
                          .expect = arguments.real("expect", 0, 1e12),
                          .tolerance = arguments.real("tolerance", 0, 1),
                          .scan = arguments.text("scan"),
                          .all = arguments.has("all")};
  request.assembly = std::exchange(request.where.subject.assembly, std::nullopt);
  if (arguments.has("timeout"))
    request.timeout = parse_time(arguments.text("timeout"), "--timeout", second, 0.01, 86'400);
  if (request.all)
    request.resume_file = resume_file_for(output.path().empty() ? arguments.text("html") : output.path());
  return request;
}

int run_validate(const Arguments& arguments) {
  Output output(arguments);
  PageFile page(arguments);
  if (arguments.has("compare")) {
    const Result result = run_comparison(arguments);
    page.write(result);
    return output.finish(result);
  }
  ValidateRequest request = validate_request_from(arguments, output);
  if (arguments.has("list-claims")) return output.finish(run_listing(arguments, request));
  CommandHost host(arguments, /*kernel_by_default=*/false);
  if (arguments.has("list-kernels")) return host.finish(output, list_kernels(*host));
  ProgressBar progress;
  request.on_progress = [&](std::size_t done, std::size_t total) { progress.show(done, total); };
  Result result = validate(*host, request);
  progress.end_line();
  // A mismatch is what a validation is there to find. Its report is whole, and replaces an earlier one as any other.
  const bool differs = std::exchange(result.invalid, false);
  const int status = host.finish(output, result);
  page.write(result);
  return differs && status == 0 ? static_cast<int>(Fault::invalid) : status;
}

const Registration validate_registration(
    {"validate", "Judge events against kernels whose counts are known", "[A.json B.json]", false, validate_options,
     "sudo pmukit validate -e 'L2_RQSTS.*'\n"
     "sudo pmukit validate --all -o report.json --html report.html\n"
     "sudo pmukit validate -e r01d1 --asm 'mov rax,[rax]' --init 'mov rax,r14; mov [rax],rax' --expect 1\n"
     "sudo pmukit validate --scan event=0x01..0xff,umask=0x01\n"
     "pmukit validate --list-claims --model sapphirerapids\n"
     "pmukit validate --machine sim:haswell-ep -e DTLB_LOAD_MISSES.WALK_COMPLETED",
     run_validate, "event all kernel asm expect cpus machine html output"});

}  // namespace
}  // namespace pmukit::cli
