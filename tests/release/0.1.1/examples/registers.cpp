// Programs a register through a Session, which journals it and puts it back: sudo ./registers, or
// ./registers sim:haswell-ep
#include <iostream>
#include <pmukit/msr/session.hpp>
#include <pmukit/pmukit.hpp>
#include <pmukit/tools/measure/host.hpp>

int main(int argc, char** argv) try {
  pmukit::Host host({.machine = argc > 1 ? argv[1] : "host"});
  const pmukit::Control select{.reg = pmukit::msr(0, 0x187), .name = "IA32_PERFEVTSEL1", .enable = 1 << 22};
  const pmukit::Plan plan{.set_up = {{select, 0x4100c4, "branches, user mode"}}};

  pmukit::Session session(host.bus());
  session.admit(plan);  // Refuses if someone else is using the counter.
  session.write_or_refuse(plan.set_up);
  std::cout << std::hex << "during: 0x" << host.bus().read(select.reg) << '\n';
  session.finish();
  std::cout << "after: 0x" << host.bus().read(select.reg) << '\n';
} catch (const pmukit::Error& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(error.fault());
}
