#include "pmukit/tools/measure/ranks/roster.hpp"

#include <poll.h>
#include <unistd.h>

#include <thread>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

using RosterClock = std::chrono::steady_clock;

std::vector<std::string> gather_lines(Descriptor listener, const Rank& rank, const std::string& own) {
  const std::vector<Descriptor> others = accept_ranks(listener, rank.on_this_host - 1);
  // The name is free before anyone goes on, and so ready for the job's next call of pmukit.
  listener = Descriptor();
  std::vector<std::string> all{own};
  for (const Descriptor& other : others) {
    if (auto line = local_socket::receive(other)) all.push_back(std::move(*line));
  }
  const std::string roster = join(all, "\n");
  for (const Descriptor& other : others) local_socket::send(other, roster);
  return all;
}

}  // namespace

std::vector<Descriptor> accept_ranks(const Descriptor& listener, std::size_t count) {
  constexpr int step_ms = 100;
  std::vector<Descriptor> accepted;
  for (auto end = RosterClock::now() + rank_patience; accepted.size() < count && RosterClock::now() < end;) {
    pollfd waiting{listener.get(), POLLIN, 0};
    poll(&waiting, 1, step_ms);
    if (Descriptor socket = local_socket::accept_from(listener)) {
      accepted.push_back(std::move(socket));
      end = RosterClock::now() + rank_patience;
    }
  }
  return accepted;
}

// Whoever takes the name first gathers for all.
std::vector<std::string> exchange_on_host(const Rank& rank, const std::string& line) {
  if (rank.on_this_host == 1) return {line};
  const std::string name = fmt::format("pmukit-job-{}-{}-{}", geteuid(), rank.proxy, rank.job);
  for (const auto end = RosterClock::now() + 2 * rank_patience; RosterClock::now() < end;) {
    if (Descriptor listener = local_socket::listen_on(name)) return gather_lines(std::move(listener), rank, line);
    const Descriptor socket = local_socket::connect_to(name);
    if (const auto roster = local_socket::send(socket, line) ? local_socket::receive(socket) : std::nullopt) {
      const std::vector<std::string_view> all = split(*roster, '\n');
      return {all.begin(), all.end()};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  refuse("cannot meet the other ranks of this host at the local socket @{}.\nPMUKIT_RANKS=off lets each work alone.",
         name);
}

}  // namespace pmukit
