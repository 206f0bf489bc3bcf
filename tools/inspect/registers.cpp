#include "pmukit/tools/inspect/registers.hpp"

#include "pmukit/msr/assignment.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/inspect/device_registers.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

std::vector<Assignment> parse_assignments(std::span<const std::string> texts) {
  if (texts.empty()) bad_input("give REG=VALUE, such as 0x3f6=32 or PERFEVTSEL0=event=0xc0,usr,enable");
  std::vector<Assignment> all;
  for (const std::string& text : texts) all.push_back(parse_assignment(text));
  return all;
}

void expect_harmless(const Assignment& assignment) {
  const NamedRegister& reg = assignment.reg;
  if (reg.name.empty())
    bad_input("pmukit does not know MSR {:#x}, and a wrong write can stop the machine. Add --force to write it",
              reg.address);
  if (!reg.writable) bad_input("{} is read-only, or the kernel's. Add --force to try anyway", reg.name);
  if (assignment.reserved_bits() != 0) {
    bad_input("{:#x} sets reserved bits of {} ({:#x}). Add --force to write them", assignment.value, reg.name,
              assignment.reserved_bits());
  }
}

Result registers_result(Host& host, Table table) {
  return {
      .facts = {{"machine", host.describe()}}, .tables = {std::move(table)}, .simulated = host.machine().simulated()};
}

std::vector<Route> routes_to_registers(Host& host, Route asked) {
  if (asked == Route::perf) bad_input("perf cannot reach single registers; use --access msr or msr-safe");
  return register_routes(host, asked);
}

/// If `temporary`, they last for the engine's subject only.
Result apply_writes(Engine& engine, const Plan& plan, bool temporary) {
  Host& host = engine.host();
  Session& session = engine.session();
  const auto subject = temporary ? engine.launch() : nullptr;
  session.admit(plan);
  Table table{"registers",
              {{"cpu"},
               {"address"},
               {"name", Show::sparse},
               {"old"},
               {"value"},
               {"status", Show::sparse},
               {"fields", Show::sparse}}};
  std::vector<std::string> problems;
  std::map<Register, std::uint64_t> whole_values;
  for (const Write& write : plan.set_up) {
    const Register& reg = write.control.reg;
    const auto old = session.old_value(reg);
    std::uint64_t& value = whole_values.try_emplace(reg, old.value_or(0)).first->second;
    value = (value & ~write.control.mask) | write.value;
    session.write_or_refuse({&write, 1});
    const auto mismatches = session.verify({&reg, 1});
    const bool swallowed = !write.control.verified && old != value && host.bus().try_read(reg) == old;
    const Status status = !mismatches.empty() ? mismatches[0].status : swallowed ? Status::write_ignored : Status::ok;
    if (status != Status::ok && problems.empty()) {
      problems.push_back(swallowed ? describe_register(reg, "") + " still reads its old value: the write did not take"
                                   : mismatches[0].message);
    }
    table.rows.push_back({reg.device, hex(reg.address), write.control.name, old ? Value(hex(*old)) : Value(),
                          hex(value), to_string(status), describe_value(reg.address, value)});
  }
  Result result = registers_result(host, std::move(table));
  result.invalid = !problems.empty();
  result.notes = problems;
  Instrument nothing;
  if (temporary && !result.invalid) result.command_status = engine.run({}, *subject, nothing).outcome.status;
  if (!temporary) session.keep_changes();
  return result;
}

}  // namespace

Result read_registers(Host& host, std::span<const std::string> names, const MeasureOptions& where) {
  if (names.empty()) bad_input("give a register, such as 0x3f6 or PERFEVTSEL0");
  std::vector<NamedRegister> registers;
  std::vector<DeviceRegister> devices;
  for (const std::string& name : names) {
    const auto device = parse_device_register(name);
    if (device) devices.push_back(*device);
    if (!device) registers.push_back(parse_register(name));
  }
  const std::vector<CpuId> cpus = parse_cpu_list(where.cpus.empty() ? "all" : where.cpus, host.topology());
  host.bus().use(driver_of(routes_to_registers(host, where.access).front()));
  Table table{"registers", {{"cpu"}, {"address"}, {"name", Show::sparse}, {"value"}, {"fields", Show::sparse}}};
  for (const NamedRegister& reg : registers) {
    for (const CpuId cpu : cpus) {
      const std::uint64_t value = host.bus().read(msr(cpu, reg.address), reg.name);
      table.rows.push_back({cpu, hex(reg.address), reg.name, hex(value), describe_value(reg.address, value)});
    }
  }
  // They belong to no CPU; the name says where they are.
  for (const DeviceRegister& device : devices) {
    const std::string place = device.reg.space == Space::pci ? "pci:" + pci_name(device.reg.device) : "mmio";
    table.rows.push_back({Value(), hex(device.reg.address), place, hex(read_device_register(host.bus(), device)), ""});
  }
  return registers_result(host, std::move(table));
}

Result write_registers(Host& host, std::span<const std::string> assignments, const MeasureOptions& where, bool force) {
  const std::vector<Assignment> all = parse_assignments(assignments);
  for (const Assignment& assignment : force ? std::span<const Assignment>() : all) expect_harmless(assignment);
  if (where.cpus.empty()) bad_input("say on which CPUs to write, with -C; '-C all' is every one");
  const std::vector<CpuId> cpus = parse_cpu_list(where.cpus, host.topology());
  const bool temporary = where.subject.is_process();
  if (temporary) check_subject(host, where.subject, cpus);
  Plan plan;
  for (const Assignment& one : all) {
    for (const CpuId cpu : cpus) plan.set_up.push_back(one.on(cpu, host.topology().sharers(cpu, one.reg.sharing)));
  }

  const Placement placement{.pinned = temporary ? cpus : std::vector<CpuId>()};
  return on_first_route(host, where, placement, routes_to_registers(host, where.access),
                        [&](Engine& engine) { return apply_writes(engine, plan, temporary); });
}

Result decode_registers(std::span<const std::string> assignments) {
  Table table{"fields", {{"address"}, {"register"}, {"field"}, {"bits"}, {"value"}, {"decimal"}}};
  for (const Assignment& one : parse_assignments(assignments)) {
    if (one.reg.name.empty()) bad_input("pmukit does not know the fields of MSR {:#x}", one.reg.address);
    for (const Field& field : one.reg.fields) {
      if ((field.mask() & one.mask) == 0) continue;
      const std::string bits =
          field.width == 1 ? std::to_string(field.low) : fmt::format("{}:{}", field.low + field.width - 1, field.low);
      table.rows.push_back(
          {hex(one.reg.address), one.reg.name, field.name, bits, hex(field.get(one.value)), field.get(one.value)});
    }
    if (one.reserved_bits() != 0)
      table.rows.push_back(
          {hex(one.reg.address), one.reg.name, "reserved", Value(), hex(one.reserved_bits()), Value()});
  }
  return {.tables = {table}};
}

}  // namespace pmukit
