#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/groups.hpp"
#include "pmukit/tools/cli/catalogue_options.hpp"
#include "pmukit/tools/cli/machine_options.hpp"
#include "pmukit/tools/events/events.hpp"

namespace pmukit::cli {
namespace {

constexpr Option model_option{"model", "MODEL", "haswell-ep or GenuineIntel-6-3F[-STEPPING]; by default the machine's"};
constexpr Option core_type_option{"core-type", "TYPE", "p (the default) or e, on hybrid parts"};

Options shared_events_options() {
  return Options{core_type_option} + catalogue_options() + machine_options() + output_options();
}
Options events_options() { return Options{model_option} + shared_events_options(); }

void check_one_model(const Arguments& arguments) {
  if (arguments.has("model") && (arguments.has("machine") || arguments.has("root"))) {
    bad_input("--model needs no machine; give either it, or --machine and --root");
  }
}

ModelEvents model_events(const Arguments& arguments) {
  check_one_model(arguments);
  if (arguments.has("model")) return {arguments.text("model"), arguments.text("core-type"), catalogue_from(arguments)};
  CommandHost host(arguments);
  return {*host, arguments.text("core-type")};
}

using Question = Result (*)(const ModelEvents&, const std::vector<std::string>&);

int answer(const Arguments& arguments, Question question) {
  Output output(arguments);
  return output.finish(question(model_events(arguments), arguments.operands));
}

template <Question question>
int answer_about_operands(const Arguments& arguments) {
  if (arguments.operands.empty()) bad_input("nothing to {}; --help has examples", arguments.typed.at(2));
  return answer(arguments, question);
}

Options events_list_options() {
  return Options{{"groups", nullptr, "list the groups of metrics instead"},
                 {"metrics", nullptr, "list Intel's metrics instead"}} +
         events_options();
}

int run_events_list(const Arguments& arguments) {
  if (arguments.has("groups") && arguments.has("metrics")) bad_input("give --groups or --metrics, not both");
  return answer(arguments, arguments.has("groups")    ? list_groups
                           : arguments.has("metrics") ? list_metrics
                                                      : list_events);
}

Options events_show_options() {
  return Options{{"group,g", "GROUP", "print a group's TOML instead, to copy and edit"}} + events_options();
}

int run_events_show(const Arguments& arguments) {
  if (!arguments.has("group")) return answer_about_operands<show_events>(arguments);
  if (!arguments.operands.empty() || arguments.has("format"))
    bad_input("--group prints TOML, so it takes no events and no --format");
  Output output(arguments);
  output.write(group_text(arguments.text("group")));
  output.commit();
  return 0;
}

Options events_diff_options() {
  return Options{{"model", "MODEL", "a model to compare; MODEL:e is the E core of a hybrid part", true},
                 {"sources", nullptr, "compare Intel's lists with libpfm4, on one model"}} +
         shared_events_options();
}

int run_events_diff(const Arguments& arguments) {
  if (arguments.has("sources")) {
    if (arguments.all("model").size() > 1) bad_input("--sources takes one model");
    return answer(arguments, diff_sources);
  }
  check_one_model(arguments);
  Output output(arguments);
  std::deque<ModelEvents> models;
  for (const std::string& text : arguments.all("model")) {
    const std::size_t colon = text.find(':');
    const std::string model = text.substr(0, colon);
    const std::string usual_type = parse_model(model).hybrid ? arguments.text("core-type") : "";
    models.emplace_back(model, colon != std::string::npos ? text.substr(colon + 1) : usual_type,
                        catalogue_from(arguments));
  }
  return output.finish(diff_models(models, arguments.operands));
}

Options events_fetch_options() {
  return Options{model_option,
                 {"from", "URL|DIR", "a copy of intel/perfmon; by default the one on GitHub"},
                 {"perfmon", "DIR", "where to put them; by default $PMUKIT_PERFMON or ~/.local/share/pmukit/perfmon"}} +
         machine_options() + output_options();
}

int run_events_fetch(const Arguments& arguments) {
  check_one_model(arguments);
  if (arguments.has("from") && arguments.text("from").empty()) bad_input("--from is empty");
  Output output(arguments);
  const CpuModel model =
      arguments.has("model") ? parse_model(arguments.text("model")) : CommandHost(arguments)->model();
  return output.finish(fetch_events(model, arguments.text("from"), arguments.text("perfmon")));
}

const Registration events_list_registration(
    {"events list", "List events, or groups of metrics", "[PATTERN]...", false, events_list_options,
     "pmukit events list --model haswell-ep 'UNC_H_RING*'\npmukit events list --model haswell-ep --groups",
     run_events_list});
const Registration events_show_registration(
    {"events show", "Show all that is known of events", "EVENT...", false, events_show_options,
     "pmukit events show --model skylake L1D.REPLACEMENT\npmukit events show --group MEM", run_events_show});
const Registration events_encode_registration(
    {"events encode", "Show the bits that events become", "EVENT...", false, events_options,
     "pmukit events encode --model sandybridge MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32 08H/04H",
     answer_about_operands<encode_events>});
const Registration events_decode_registration({"events decode", "Name the events in register values", "REG=VALUE...",
                                               false, events_options,
                                               "pmukit events decode --model sandybridge 0x189=0x4301cd "
                                               "0x3f6=0x20\npmukit events decode --model haswell-ep ha=0x40033e",
                                               answer_about_operands<decode_registers>});
const Registration events_explain_registration(
    {"events explain", "Say what names really count, and how they relate", "EVENT...", false, events_options,
     "pmukit events explain --model haswell-ep PAPI_L1_DCM L1-dcache-load-misses cache-misses",
     answer_about_operands<explain_events>});
const Registration events_diff_registration(
    {"events diff", "Show codes that change meaning, or where sources disagree", "[EVENT]...", false,
     events_diff_options,
     "pmukit events diff --model nehalem-ep --model westmere-ep --model skylake 08H/04H\npmukit events diff --sources "
     "--model haswell-ep --perfmon perfmon",
     run_events_diff});
const Registration events_fetch_registration(
    {"events fetch", "Get Intel's event lists and metrics for a model", nullptr, false, events_fetch_options,
     "pmukit events fetch\npmukit events fetch --model sapphirerapids --from /mnt/usb/perfmon", run_events_fetch});

}  // namespace
}  // namespace pmukit::cli
