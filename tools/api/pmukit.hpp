#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/pmukit.h"
#include "pmukit/tools/results/result.hpp"

/// The short way to measure from C++. Every failure is a pmukit::Error. A signal that ends a measurement is passed on
/// to the program once the machine is restored.
namespace pmukit {

/// The options of the command line, under the same names and with the same texts.
struct Setup {
  std::string machine = "host";
  std::string root{};
  std::string cpus{};  ///< The calling thread is pinned to them, and all that runs there is counted.
  std::string access = "auto";
  std::string isolate{};
  std::vector<std::string> groups{};
  std::vector<std::string> command{};  ///< A command or a workload is measured instead of the caller's code.
  std::string workload{};              ///< On a simulated machine it stands in for that code; by default "mixed".
  std::optional<double> duration{};    ///< In seconds. A callable is called again and again until then.
  std::string method = "slice";
  int repeat = 1;
  std::optional<double> slice{};  ///< In milliseconds.
  std::uint64_t seed = 1;
  bool keep_watchdog = false;
  std::vector<std::string> event_files{};
  std::string perfmon{};
  std::function<void(std::string_view line)> trace{};  ///< Gets each access, maybe on another thread.
  std::vector<std::string> metrics{};                  ///< -M.
  std::string topdown{};
  std::vector<std::string> parameters{};  ///< --set.
  std::string hold{};
  std::vector<std::string> msr{};
  std::string load{};
  std::string load_rate{};
  std::string assembly{};  ///< --asm.
  std::string init{};
  std::vector<int> pids{};  ///< -p.
};

/// Counts events from start() to stop(), any number of times. Without Setup::cpus it counts the calling thread, with
/// rdpmc where the kernel allows.
class EventCounter {
 public:
  /// `events` as -e takes them.
  explicit EventCounter(std::string_view events, const Setup& setup = {});
  EventCounter(EventCounter&& other) noexcept;
  EventCounter& operator=(EventCounter&& other) noexcept;
  ~EventCounter();

  void start();
  void stop();
  /// Gives the thread's counters back to the kernel until the next start(). The result stays.
  void close();

  /// Of the last start() and stop(), with the tables of stat().
  [[nodiscard]] const Result& result();
  /// The total of an event or metric; while it counts, the total so far. Throws if it was not measured, and says why.
  [[nodiscard]] double operator[](std::string_view name);
  /// What has been counted since start(), with the tables of stat(). The counting goes on.
  [[nodiscard]] Result read();

  class Backend;

 private:
  std::unique_ptr<Backend> backend_;
  bool running_ = false;
  bool counted_ = false;
  std::optional<Result> result_;
};

/// A region of `pmukit stat --regions` that lasts as long as this object. So must the name.
class Region {
 public:
  [[nodiscard]] explicit Region(const char* name) : name_(name) { pmukit_region_begin(name); }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { pmukit_region_end(name_); }

 private:
  const char* name_;
};

/// Called on the calling thread, once for each run. If it is empty, the Setup says what to measure.
using Work = std::function<void()>;

/// As `pmukit stat`.
[[nodiscard]] Result stat(const Work& work, std::string_view events, const Setup& setup = {});
/// As `pmukit stat --from PATH --model MODEL`.
[[nodiscard]] Result stat_from(const std::string& path, const Setup& setup, const std::string& model = "");
/// As `pmukit sweep --thresholds`.
[[nodiscard]] Result sweep(const Work& work, std::string_view thresholds = "", const Setup& setup = {});
/// As `pmukit sweep -e EVENT --over FIELD=LIST`.
[[nodiscard]] Result sweep_over(const Work& work, std::string_view event, std::string_view over,
                                const Setup& setup = {});

}  // namespace pmukit
