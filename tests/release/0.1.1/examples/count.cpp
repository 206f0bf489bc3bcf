// Counts a stretch of code on the calling thread. With a PMU, try: ./count cycles,instructions
#include <iostream>
#include <pmukit/pmukit.hpp>
#include <vector>

int main(int argc, char** argv) try {
  pmukit::EventCounter counter(argc > 1 ? argv[1] : "task-clock,page-faults");
  counter.start();
  const std::vector<char> memory(16 << 20, 1);
  counter.stop();
  std::cout << render(counter.result(), pmukit::Format::table);
  return memory.back() - 1;
} catch (const pmukit::Error& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(error.fault());
}
