// Sweeps load-latency thresholds over a callable: sudo ./sweep, or ./sweep sim:haswell-ep
#include <algorithm>
#include <iostream>
#include <numeric>
#include <pmukit/pmukit.hpp>
#include <random>
#include <vector>

int main(int argc, char** argv) try {
  std::vector<std::uint32_t> next(1 << 20);
  std::iota(next.begin(), next.end(), 0);
  std::shuffle(next.begin(), next.end(), std::mt19937(1));
  volatile std::uint32_t at = 0;
  const auto chase = [&] {
    for (std::size_t step = 0; step < next.size(); ++step) at = next[at];
  };

  const pmukit::Result result =
      pmukit::sweep(chase, "4..512:x2", {.machine = argc > 1 ? argv[1] : "host", .cpus = "1", .duration = 1.0});
  std::cout << render(result, pmukit::Format::table);
  return result.invalid ? 4 : 0;
} catch (const pmukit::Error& error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(error.fault());
}
