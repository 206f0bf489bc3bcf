#include "pmukit/tools/api/region_server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit::regions {
namespace {

template <std::size_t size>
std::string text_in(const std::array<char, size>& bytes) {
  return {bytes.data(), strnlen(bytes.data(), size)};
}

}  // namespace

/// The program can write anything into its table, so nothing in it is trusted as an index or a length.
struct Server::Client {
  Descriptor socket;
  std::size_t report = 0;
  std::shared_ptr<const Table> table;

  [[nodiscard]] Descriptor make_table(std::uint32_t not_by_rdpmc) {
    Descriptor memory(memfd_create("pmukit-regions", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const bool sized = ftruncate(memory.get(), sizeof(Table)) == 0 &&
                       fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
                       pwrite(memory.get(), &not_by_rdpmc, sizeof not_by_rdpmc, offsetof(Table, not_by_rdpmc)) > 0;
    if (sized)
      table = std::reinterpret_pointer_cast<Table>(map_memory(sizeof(Table), PROT_READ, MAP_SHARED, memory.get()));
    if (!table) refuse("cannot share memory with it: {}", error_text(errno));
    return memory;
  }

  [[nodiscard]] std::string path_of(std::uint32_t index) const {
    std::string path;
    for (std::uint32_t depth = 0; index > 0 && index < max_nodes && depth < max_depth; ++depth) {
      path.insert(0, text_in(table->nodes[index].name) + (depth > 0 ? "/" : ""));
      index = table->nodes[index].parent;
    }
    return path;
  }

  void fill(ThreadReport& filled) const {
    if (table == nullptr) return;
    if (filled.mistake.empty()) filled.mistake = text_in(table->mistake);
    if (filled.mistake.empty() && table->nodes[0].began == 0)
      filled.mistake = "it could not take its counters: it may have too many open files";
    filled.lost = table->lost;
    for (std::uint32_t i = 1; i < max_nodes && i <= table->last_node; ++i) {
      const Node& node = table->nodes[i];
      filled.regions.push_back({path_of(i), node.calls, node.time, node.sums, node.open > 0});
    }
  }
};

Server::Server(const Descriptor& listener, Handlers handlers)
    : listener_(listener), handlers_(std::move(handlers)), stop_(eventfd(0, EFD_CLOEXEC)) {
  raise_open_file_limit();  // Each thread of the program holds a socket here.
  if (!stop_) refuse("cannot serve regions: {}", error_text(errno));
  thread_ = std::thread([this] { serve(); });
}

Server::~Server() { stop(); }

void Server::stop() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

std::vector<ThreadReport> Server::finish() {
  stop();
  for (const auto& client : std::exchange(clients_, {})) client->fill(reports_[client->report]);
  return std::move(reports_);
}

void Server::serve() {
  std::vector<pollfd> watched;
  for (;;) {
    watched = {{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const auto& client : clients_) watched.push_back({client->socket.get(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched[0].revents != 0) return;
    for (std::size_t i = clients_.size(); i-- > 0;) {
      if (watched[i + 2].revents == 0 || answer(*clients_[i])) continue;
      clients_[i]->fill(reports_[clients_[i]->report]);
      clients_.erase(clients_.begin() + static_cast<std::ptrdiff_t>(i));
    }
    if (Descriptor socket = watched[1].revents != 0 ? local_socket::accept_from(listener_) : Descriptor()) {
      Client& client = *clients_.emplace_back(std::make_unique<Client>());
      client.report = reports_.size();
      reports_.push_back({.number = client.report, .pid = local_socket::peer_pid(socket)});
      client.socket = std::move(socket);
    }
  }
}

bool Server::answer(Client& client) {
  const auto message = local_socket::receive(client.socket);
  if (!message) return false;
  try {
    if (client.table == nullptr) {
      welcome(client, *message);
      return true;
    }
    Mark mark{};
    if (message->size() != sizeof mark || !handlers_.on_mark) return false;
    std::memcpy(&mark, message->data(), sizeof mark);
    handlers_.on_mark(client.path_of(mark.node), mark.begins != 0);
    return local_socket::send(client.socket, "read");
  } catch (const std::exception& error) {
    reports_[client.report].mistake = error.what();
    return false;
  }
}

// The events are opened here, with pmukit's rights: under sudo the program itself has fewer.
void Server::welcome(Client& client, const std::string& hello) {
  ThreadReport& report = reports_[client.report];
  const auto fields = words(hello);
  if (fields.size() != 2 || fields[0] != version) refuse("the program is linked with another version of pmukit");
  report.thread = static_cast<int>(parse_number(fields[1], "a thread ID", 1, INT32_MAX));
  if (access(fmt::format("/proc/{}/task/{}", report.pid, report.thread).c_str(), F_OK) != 0)
    refuse("it is not a thread of process {}; the program may be in a PID namespace of its own", report.pid);
  std::vector<Descriptor> given;
  given.push_back(client.make_table(handlers_.not_by_rdpmc));
  if (handlers_.open_events) {
    for (PerfDescriptor& event : handlers_.open_events(report.thread)) given.emplace_back(event.release());
  }
  if (!local_socket::send(client.socket, handlers_.on_mark ? per_cpu : per_thread, given))
    refuse("cannot hand it its counters: {}", error_text(errno));
}

}  // namespace pmukit::regions
