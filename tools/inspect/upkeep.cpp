#include "pmukit/tools/inspect/upkeep.hpp"

#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

Result run_isolated(Host& host, const MeasureOptions& where) {
  if (!parse_isolation(where.isolate).any() && !where.conditions.any())
    bad_input("say how to isolate: --isolate single-thread, one-core or no-prefetch; or give --hold, --msr or --load");
  Result result = measure(host, where, place(host, where), {}, [](Engine& engine) {
    const auto subject = engine.launch();
    engine.admit({});
    Instrument nothing;
    return Result{.command_status = engine.run({}, *subject, nothing).outcome.status};
  });
  result.heading.erase(result.heading.begin());  // Nothing was counted.
  return result;
}

Result restore_machine(Host& host) {
  const Recovery recovery = recover(host.bus());
  if (!recovery.complete && !host.bus().dry_run()) refuse("{}", join(recovery.notes, "\n"));
  Result result{
      .facts = {{"restored", recovery.restored}}, .heading = recovery.notes, .simulated = host.machine().simulated()};
  if (result.heading.empty()) result.heading = {"nothing to restore"};
  result.facts.emplace_back("findings", Value::list_of(result.heading));
  for (const std::string& line : result.heading) host.bus().comment(line);
  return result;
}

}  // namespace pmukit
