// The side of regions that runs inside the marked program.
#include <fmt/core.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "pmukit/msr/linux_machine.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/time.hpp"
#include "pmukit/pmukit.h"
#include "pmukit/tools/api/region_table.hpp"

namespace pmukit::regions {
namespace {

Nanoseconds marker_time() { return clock_time(CLOCK_MONOTONIC); }

std::vector<PerfDescriptor> as_perf_events(Machine& machine, std::vector<Descriptor> received) {
  std::vector<PerfDescriptor> events;
  events.reserve(received.size());
  for (Descriptor& one : received) events.emplace_back(machine, one.release());
  return events;
}

/// The regions of one thread.
class Marker {
 public:
  Marker(Descriptor socket, Table& table, std::vector<Descriptor> events, bool asks_pmukit)
      : socket_(std::move(socket)),
        table_(table),
        counters_(as_perf_events(*machine_, std::move(events)), table.not_by_rdpmc),
        asks_pmukit_(asks_pmukit) {
    table_.nodes[0].began = marker_time();
  }
  Marker(const Marker&) = delete;
  ~Marker() { munmap(&table_, sizeof table_); }

  [[nodiscard]] static std::unique_ptr<Marker> connect(const char* address) {
    Descriptor socket = local_socket::connect_to(address);
    if (!local_socket::send(socket, fmt::format("{} {}", version, gettid()))) return nullptr;
    std::vector<Descriptor> given;
    const auto mode = local_socket::receive(socket, &given);
    if (!mode || given.empty()) return nullptr;
    void* table = mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, given[0].get(), 0);
    if (table == MAP_FAILED) return nullptr;
    given.erase(given.begin());
    return std::make_unique<Marker>(std::move(socket), *static_cast<Table*>(table), std::move(given), mode == per_cpu);
  }

  bool begin(std::string_view name) {
    if (name.empty() || name.size() > max_name_bytes)
      return give_up(fmt::format("a region's name has 1 to {} bytes, unlike '{:.127}'", max_name_bytes, name));
    if (current_ == 0 || name != table_.nodes[current_].name.data()) {
      if (!enter(name)) return false;
    }
    Node& node = table_.nodes[current_];
    if (node.open++ > 0) return true;
    node.began = marker_time();
    counters_.read_before(node.at_begin);
    return !asks_pmukit_ || ask_pmukit(true);
  }

  bool end(std::string_view name, bool forked) {
    counters_.read_after(at_end_);
    const Nanoseconds now = marker_time();
    Node& node = table_.nodes[current_];
    // A child of fork ends the regions that were open in its parent.
    if (current_ == 0) return forked || give_up(fmt::format("region '{:.127}' ends, but has not begun", name));
    if (name != node.name.data())
      return give_up(fmt::format("region '{:.127}' ends while '{}' is the innermost open one", name, node.name.data()));
    if (--node.open > 0) return true;
    const bool heard = !asks_pmukit_ || ask_pmukit(false);
    for (std::size_t i = 0; i < counters_.size(); ++i) node.sums[i] += at_end_[i] - node.at_begin[i];
    node.time += now - node.began;
    ++node.calls;
    table_.lost = counters_.lost();
    current_ = node.parent;
    return heard;
  }

 private:
  bool enter(std::string_view name) {
    std::size_t slot = (std::hash<std::string_view>()(name) + current_) % slots_.size();
    for (; slots_[slot] != 0; slot = (slot + 1) % slots_.size()) {
      const Node& node = table_.nodes[slots_[slot]];
      if (node.parent != current_ || name != node.name.data()) continue;
      current_ = slots_[slot];
      return true;
    }
    const std::uint32_t depth = table_.nodes[current_].depth + 1;
    if (depth > max_depth)
      return give_up(fmt::format("regions nest at most {} deep, and '{}' is deeper", max_depth, name));
    if (table_.last_node + 1 == max_nodes)
      return give_up(fmt::format("a thread has at most {} regions, and '{}' is one more", max_nodes - 1, name));
    Node& node = table_.nodes[table_.last_node + 1];
    node = {.parent = current_, .depth = depth};
    name.copy(node.name.data(), max_name_bytes);
    current_ = slots_[slot] = ++table_.last_node;
    return true;
  }

  bool ask_pmukit(bool begins) {
    const Mark mark{current_, begins};
    return local_socket::send(socket_, {reinterpret_cast<const char*>(&mark), sizeof mark}) &&
           local_socket::receive(socket_);
  }

  bool give_up(const std::string& mistake) {
    mistake.copy(table_.mistake.data(), table_.mistake.size() - 1);
    return false;
  }

  Descriptor socket_;
  Table& table_;
  std::unique_ptr<Machine> machine_ = open_linux_machine("");
  ThreadCounters counters_;
  bool asks_pmukit_;
  std::uint32_t current_ = 0;
  ThreadCounts at_end_{};
  std::array<std::uint16_t, 2 * max_nodes> slots_{};  // Nodes by the hash of name and parent.
};

// Plain data and a pthread key, since a marker may be called while thread_local objects are being destroyed.
struct ThreadState {
  Marker* marker = nullptr;
  bool tried = false;
  bool forked = false;
};
constinit thread_local ThreadState this_thread_state;

pthread_key_t marker_key();

void drop_marker() {
  pthread_setspecific(marker_key(), nullptr);
  delete std::exchange(this_thread_state.marker, nullptr);
}

void start_afresh_after_fork() {
  drop_marker();
  this_thread_state = {.forked = true};
}

pthread_key_t marker_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { drop_marker(); });
    pthread_atfork(nullptr, nullptr, start_afresh_after_fork);
    return made;
  }();
  return key;
}

int mark_or_throw(const char* name, bool begins) {
  ThreadState& state = this_thread_state;
  if (!std::exchange(state.tried, true)) {
    const char* address = getenv(socket_variable);
    if (address == nullptr) {
      __atomic_store_n(&pmukit_regions_off, 1, __ATOMIC_RELAXED);
      return 0;
    }
    state.marker = Marker::connect(address).release();
    pthread_setspecific(marker_key(), state.marker);
  }
  if (state.marker == nullptr) return -1;
  const std::string_view text = name != nullptr ? name : "";
  if (begins ? state.marker->begin(text) : state.marker->end(text, state.forked)) return 0;
  drop_marker();
  return -1;
}

int mark(const char* name, bool begins) noexcept {
  if (__atomic_load_n(&pmukit_regions_off, __ATOMIC_RELAXED) != 0) return 0;
  const int saved = errno;
  int status = -1;
  try {
    status = mark_or_throw(name, begins);
  } catch (const std::exception&) {
    drop_marker();
  }
  errno = saved;
  return status;
}

}  // namespace
}  // namespace pmukit::regions

int pmukit_regions_off = 0;

// The parentheses keep the header's macros out.
int(pmukit_region_begin)(const char* name) { return pmukit::regions::mark(name, true); }
int(pmukit_region_end)(const char* name) { return pmukit::regions::mark(name, false); }
