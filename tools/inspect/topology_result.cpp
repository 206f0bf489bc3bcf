#include "pmukit/tools/inspect/topology_result.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/uncore/finder.hpp"

namespace pmukit {
namespace {

Value core_type_letter(const CoreType& type) {
  if (type.type == 0) return {};
  return type.type == CoreType::performance ? "p" : type.type == CoreType::efficient ? "e" : hex(type.type);
}

enum class Nodes { known, unknown };

Table cpus_table(const Topology& topology, Nodes nodes) {
  Table table{
      "cpus",
      {{"cpu"}, {"apic_id"}, {"package"}, {"die"}, {"core"}, {"thread"}, {"node"}, {"core_type", Show::sparse}}};
  for (const Cpu& cpu : topology.cpus) {
    table.rows.push_back({cpu.id, cpu.apic_id, cpu.package, cpu.die, cpu.core, cpu.thread,
                          nodes == Nodes::known ? Value(cpu.node) : Value(), core_type_letter(cpu.type)});
  }
  return table;
}

Table caches_table(const Topology& topology) {
  Table table{.key = "caches",
              .columns = {{"level"}, {"type"}, {"bytes"}, {"ways"}, {"line_bytes"}, {"cpus"}},
              .in_terminal = false,
              .in_csv = false};
  for (const Cache& cache : topology.caches) {
    table.rows.push_back(
        {cache.level, cache.type, cache.bytes, cache.ways, cache.line_bytes, Value::list_of(cache.cpus)});
  }
  return table;
}

/// For the terminal: a row for all caches that are alike.
Table cache_summary(const Topology& topology) {
  std::map<std::tuple<int, std::string, std::uint64_t, int, std::size_t>, int> alike;
  for (const Cache& cache : topology.caches)
    ++alike[{cache.level, cache.type, cache.bytes, cache.ways, cache.cpus.size()}];
  Table table{.columns = {{"cache"}, {"KiB", Show::count}, {"ways"}, {"CPUs each"}, {"number"}}, .in_csv = false};
  for (const auto& [shape, number] : alike) {
    const auto& [level, type, bytes, ways, cpus] = shape;
    table.rows.push_back({fmt::format("L{} {}", level, type), bytes >> 10, ways, cpus, number});
  }
  return table;
}

std::string counted_noun(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Result describe_topology(const Topology& topology, Value::Map machine, Nodes numa) {
  std::set<int> nodes;
  std::set<std::pair<int, int>> dies;
  for (const Cpu& cpu : topology.cpus) {
    nodes.insert(cpu.node);
    dies.emplace(cpu.package, cpu.die);
  }
  const std::size_t packages = topology.packages().size();
  Result result;
  result.facts = {{"machine", std::move(machine)},
                  {"packages", packages},
                  {"dies", dies.size()},
                  {"cores", topology.core_count()},
                  {"nodes", numa == Nodes::known ? Value(nodes.size()) : Value()},
                  {"offline", Value::list_of(topology.offline)}};
  result.heading = {topology.model.title(),
                    fmt::format("{}, {}{}, {}{}", counted_noun(packages, "package"),
                                dies.size() > packages ? counted_noun(dies.size(), "die") + ", " : "",
                                counted_noun(topology.core_count(), "core"), counted_noun(topology.cpus.size(), "CPU"),
                                numa == Nodes::known ? ", " + counted_noun(nodes.size(), "NUMA node") : "")};
  if (!topology.offline.empty()) result.heading.push_back("offline: " + format_list(topology.offline));
  result.tables = {cpus_table(topology, numa), caches_table(topology), cache_summary(topology)};
  return result;
}

std::vector<Value> box_row(const Box& box) {
  std::vector<Value> row{box.full_name(), box.package, box.type->name, box.index, box.present ? "ok" : "absent"};
  if (!box.present) return row;
  Value::List controls, counters, filters;
  for (const BoxCounter& counter : box.general) {
    controls.emplace_back(hex(counter.control.address));
    counters.emplace_back(hex(counter.counter.address));
  }
  for (const Register& counter : box.free_running) counters.emplace_back(hex(counter.address));
  for (const Register& filter : box.filters) filters.emplace_back(hex(filter.address));
  const Register first = box.first_register();
  const std::string place = to_string(first);
  row.insert(row.end(), {words(place).front(), first.space == Space::pci ? Value(pci_name(first.device)) : Value(),
                         box.control ? Value(hex(box.control->address)) : Value(), controls, counters, box.width,
                         filters, box.fixed ? Value(hex(box.fixed->control.address)) : Value(),
                         box.fixed ? Value(hex(box.fixed->counter.address)) : Value()});
  return row;
}

Table boxes_table(Host& host, std::vector<std::string>& notes) {
  const Topology& topology = host.topology();
  const Uncore uncore = describe_uncore(topology.model);
  if (uncore.types.empty())
    refuse("no uncore box is described for {}; docs/uncore.md tells how to add one", uncore.model);
  Table table{"boxes",
              {{"scope"},
               {"package", Show::hidden},
               {"unit", Show::hidden},
               {"index", Show::hidden},
               {"status", Show::sparse},
               {"space"},
               {"device", Show::sparse},
               {"box_control"},
               {"controls"},
               {"counters"},
               {"width"},
               {"filters", Show::hidden},
               {"fixed_control", Show::hidden},
               {"fixed_counter", Show::hidden}}};
  BoxFinder finder(host.bus(), topology, uncore);
  for (const Box& box : finder.find_all()) table.rows.emplace_back(box_row(box)).resize(table.columns.size());
  notes = finder.notes();
  return table;
}

}  // namespace

Result topology_result(Host& host, bool uncore) {
  const Topology& topology = host.topology();
  Result result = describe_topology(topology, host.describe(), Nodes::known);
  result.simulated = host.machine().simulated();
  const std::vector<CpuId> cpuset = host.machine().runnable_cpus();
  result.facts.emplace_back("cpuset", Value::list_of(cpuset));
  if (cpuset.size() < topology.cpus.size()) result.heading.push_back("this cpuset: " + format_list(cpuset));
  if (!uncore) return result;
  for (Table& table : result.tables) table.in_terminal = table.in_csv = false;
  result.tables.push_back(boxes_table(host, result.notes));
  return result;
}

Result cpuid_dump_result(const std::string& folder) {
  const Topology topology = replay_cpuid_dump(folder);
  return describe_topology(topology,
                           {{"model", topology.model.id()},
                            {"name", topology.model.brand},
                            {"stepping", topology.model.stepping},
                            {"smt", topology.smt()},
                            {"simulated", false},
                            {"cpuid_dump", folder}},
                           Nodes::unknown);
}

}  // namespace pmukit
