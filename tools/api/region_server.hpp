#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "pmukit/tools/api/region_table.hpp"

namespace pmukit::regions {

/// What one thread of the marked program has left.
struct ThreadReport {
  struct Region {
    std::string path;  ///< "solve/assemble".
    std::uint64_t calls;
    Nanoseconds time;
    ThreadCounts sums;
    bool left_open;
  };

  std::size_t number = 0;  ///< In the order in which threads first marked a region.
  int pid = 0;
  int thread = 0;
  std::vector<Region> regions;
  std::uint32_t lost = 0;
  std::string mistake;
};

/// Answers the threads of a marked program, on a thread of its own, for as long as it lives.
class Server {
 public:
  /// Called on the server's thread. One of the two functions is set.
  struct Handlers {
    std::function<std::vector<PerfDescriptor>(int thread)> open_events;
    std::function<void(const std::string& path, bool begins)> on_mark;
    std::uint32_t not_by_rdpmc = 0;  ///< Of the events that are opened.
  };

  Server(const Descriptor& listener, Handlers handlers);
  Server(const Server&) = delete;
  ~Server();

  /// Stops serving. Threads that still run give what they have so far.
  [[nodiscard]] std::vector<ThreadReport> finish();

 private:
  struct Client;

  void stop();
  void serve();
  [[nodiscard]] bool answer(Client& client);
  void welcome(Client& client, const std::string& hello);

  const Descriptor& listener_;
  Handlers handlers_;
  Descriptor stop_;
  std::vector<std::unique_ptr<Client>> clients_;
  std::vector<ThreadReport> reports_;
  std::thread thread_;
};

}  // namespace pmukit::regions
