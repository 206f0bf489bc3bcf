#include "pmukit/tools/measure/ranks/stat_as_rank.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/ranks/roster.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// What a rank tells the others on its host.
struct Neighbour {
  int rank = 0;
  std::string address;
  std::string output;  // A hash of its path.
  std::vector<CpuId> cpus;
  bool needs_own_cpus = false;  // It has no command that could be counted as a process.
  bool shares_cpus = false;

  [[nodiscard]] std::string line() const {
    return fmt::format("{} {} {} {} {:d}", rank, address, output, format_list(cpus), needs_own_cpus);
  }

  [[nodiscard]] static Neighbour parse(std::string_view line) {
    const auto fields = words(line);
    if (fields.size() != 5) refuse("another rank on this host runs a different version of pmukit");
    return {static_cast<int>(parse_number(fields[0], "a rank")), std::string(fields[1]), std::string(fields[2]),
            parse_kernel_list(fields[3]), fields[4] == "1"};
  }
};

std::vector<CpuId> bound_cpus(Host& host) {
  const std::vector<CpuId> allowed = host.machine().bound_cpus();
  const std::vector<CpuId> online = host.topology().online();
  std::vector<CpuId> cpus;
  std::set_intersection(allowed.begin(), allowed.end(), online.begin(), online.end(), std::back_inserter(cpus));
  return cpus.empty() ? online : cpus;
}

/// The `turn`th CPU when they are dealt to the sockets in turn.
CpuId dealt_cpu(const Topology& topology, std::span<const CpuId> cpus, std::size_t turn) {
  std::map<int, std::vector<CpuId>> by_package;
  for (const CpuId cpu : cpus) by_package[topology.cpu(cpu).package].push_back(cpu);
  const std::vector<CpuId>& own = std::next(by_package.begin(), turn % by_package.size())->second;
  return own[turn / by_package.size() % own.size()];
}

/// Finds the ranks that share CPUs, and gives one CPU to each of them that has no command.
void settle_shared_cpus(Host& host, std::vector<Neighbour>& all) {
  std::map<CpuId, int> users;
  for (const Neighbour& one : all) {
    for (const CpuId cpu : one.cpus) ++users[cpu];
  }
  std::map<std::vector<CpuId>, std::size_t> turns;
  for (Neighbour& one : all) {
    one.shares_cpus = std::any_of(one.cpus.begin(), one.cpus.end(), [&](CpuId cpu) { return users[cpu] > 1; });
    if (!one.shares_cpus || !one.needs_own_cpus) continue;
    const std::vector<CpuId> pool = one.cpus;
    one.cpus = {dealt_cpu(host.topology(), pool, turns[pool]++)};
  }
}

/// Waits for a message or the end of a connection. False at the deadline.
bool await_rank(Machine& machine, const Descriptor& socket, Nanoseconds deadline) {
  while (socket && interruption().signal == 0) {
    if (machine.wait(socket.get(), deadline)) {
      std::ignore = local_socket::receive(socket);
      break;
    }
    if (machine.now() >= deadline) return false;
  }
  return true;
}

/// A rank's run, which lasts until those of the ranks on its sockets have ended too.
class SharedRun final : public Subject {
 public:
  SharedRun(Machine& machine, Subject& own, std::span<const Descriptor> owners, std::span<const Descriptor> guests)
      : machine_(machine), own_(own), owners_(owners), guests_(guests) {}

  [[nodiscard]] PerfTarget target() const override { return own_.target(); }
  Outcome finish() override { return own_.finish(); }
  [[nodiscard]] Nanoseconds overtime() const { return overtime_; }

  void release() override {
    for (const Descriptor& guest : guests_) local_socket::send(guest, "counting");
    own_.release();
  }

  bool wait_until(Nanoseconds deadline) override {
    if (own_end_ == never) {
      if (!own_.wait_until(deadline)) return false;
      own_end_ = machine_.now();
      for (const Descriptor& owner : owners_) local_socket::send(owner, "ended");
    }
    for (; !guests_.empty(); guests_ = guests_.subspan(1)) {
      if (!await_rank(machine_, guests_.front(), deadline)) return false;
    }
    overtime_ = machine_.now() - own_end_;
    return true;
  }

 private:
  Machine& machine_;
  Subject& own_;
  std::span<const Descriptor> owners_, guests_;
  Nanoseconds own_end_ = never;
  Nanoseconds overtime_ = 0;
};

/// One rank's part in counting a host.
class RankShare {
 public:
  RankShare(Host& host, const Rank& rank, StatRequest request, const RankOptions& options)
      : host_(host), request_(std::move(request)), usual_(request_.steps) {
    const std::vector<Neighbour> all = meet(rank, options.output);
    const Neighbour& self =
        *std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.rank == rank.rank; });
    choose_cpus(self, options.as_process);
    share_sockets(all, self);
  }

  Result run() {
    request_.steps = {.narrow = [this](ChosenEvents& chosen, Placement& placement) { narrow(chosen, placement); },
                      .count = [this](auto&&... arguments) { return count(arguments...); }};
    Result result = stat(host_, request_);
    result.notes.insert(result.notes.begin(), notes_.begin(), notes_.end());
    result.facts.emplace_back("uncore_sockets", Value::list_of(has_boxes_ ? sockets_ : std::vector<int>()));
    return result;
  }

 private:
  std::vector<Neighbour> meet(const Rank& rank, const std::string& output) {
    const MeasureOptions& where = request_.where;
    const Neighbour self{
        rank.rank, local_socket::fresh_name(),
        output.empty() || output.starts_with("/dev/") ? "-" : hex(hash_value(std::filesystem::absolute(output))),
        where.cpus.empty() ? bound_cpus(host_) : parse_cpu_list(where.cpus, host_.topology()),
        where.cpus.empty() && where.subject.command.empty() && !where.subject.custom};
    listener_ = local_socket::listen_on(self.address);
    std::vector<Neighbour> all;
    for (const std::string& line : exchange_on_host(rank, self.line())) all.push_back(Neighbour::parse(line));
    std::sort(all.begin(), all.end(), [](const Neighbour& a, const Neighbour& b) { return a.rank < b.rank; });
    for (const Neighbour& other : all) {
      if (other.address == self.address || self.output == "-" || other.output != self.output) continue;
      bad_input("ranks {} and {} would both write '{}'. Put %r in the name, as in -o 'out.%h.%r.json'", rank.rank,
                other.rank, output);
    }
    if (std::ssize(all) < rank.on_this_host) {
      notes_.push_back(fmt::format("only {} of the {} ranks on this host started pmukit within {} s", all.size(),
                                   rank.on_this_host, rank_patience.count()));
    }
    settle_shared_cpus(host_, all);
    return all;
  }

  void choose_cpus(const Neighbour& self, bool as_process) {
    if (!request_.where.cpus.empty() || (as_process && !self.needs_own_cpus)) return;
    const bool bound = !self.shares_cpus && self.cpus != host_.topology().online();
    if (bound || (self.shares_cpus && self.needs_own_cpus)) {
      request_.where.cpus = format_list(self.cpus);
    } else if (self.shares_cpus) {
      notes_.push_back(fmt::format("rank {} shares its CPUs with another, so it is counted as a process", self.rank));
    }
  }

  void share_sockets(std::span<const Neighbour> all, const Neighbour& self) {
    std::map<int, const Neighbour*> owner_of;
    for (const Neighbour& one : all) {
      std::set<const Neighbour*> owners;
      for (const CpuId cpu : one.cpus) {
        const int package = host_.topology().cpu(cpu).package;
        const auto [entry, is_first] = owner_of.try_emplace(package, &one);
        if (entry->second != &one) owners.insert(entry->second);
        if (!is_first || &one != &self) continue;
        sockets_.push_back(package);
      }
      guest_count_ += owners.count(&self);
      if (&one != &self) continue;
      for (const Neighbour* owner : owners) {
        owners_.push_back(local_socket::connect_to(owner->address));
        owner_ranks_.push_back(owner->rank);
      }
    }
  }

  void narrow(ChosenEvents& chosen, Placement& placement) {
    placement.sockets = sockets_;
    has_boxes_ = chosen.selection.has_box_events();
    if (has_boxes_ && request_.method == Method::rerun && (guest_count_ > 0 || !owners_.empty()))
      bad_input("ranks that share a socket count its boxes over one common run, so --method rerun cannot be used");
    if (has_boxes_ && sockets_.empty()) {
      chosen.selection.leave_out([](const Selected& one) { return is_box_event(one.event); });
      notes_.push_back(
          fmt::format("the uncore of this socket is in the results of rank {}", format_list(owner_ranks_)));
    }
    usual_.narrow(chosen, placement);
  }

  Measurement count(Engine& engine, const Selection& selection, std::span<const Track> tracks, Subject& subject,
                    const CountOptions& options) {
    if (!has_boxes_) return usual_.count(engine, selection, tracks, subject, options);
    if (guest_count_ > 0) guests_ = accept_ranks(listener_, std::exchange(guest_count_, 0));
    // A route that fails before its run is followed by another, for which the owners have already given the word.
    if (!std::exchange(cleared_to_run_, true)) {
      for (const Descriptor& owner : owners_) await_rank(host_.machine(), owner, never);
    }
    SharedRun run(host_.machine(), subject, owners_, guests_);
    Measurement counts = usual_.count(engine, selection, tracks, run, options);
    cleared_to_run_ = false;
    if (run.overtime() > std::max(counts.elapsed / 100, 10 * millisecond)) {
      engine.note(
          fmt::format("this rank counted on for {:.3f} s after its own run, until the others on its socket ended",
                      in_seconds(run.overtime())));
    }
    return counts;
  }

  Host& host_;
  StatRequest request_;
  StatSteps usual_;
  Descriptor listener_;
  std::vector<Descriptor> owners_, guests_;
  std::vector<int> owner_ranks_, sockets_;
  std::size_t guest_count_ = 0;
  bool has_boxes_ = false;
  bool cleared_to_run_ = false;
  std::vector<std::string> notes_;
};

}  // namespace

Result stat_as_rank(Host& host, StatRequest request, const RankOptions& options) {
  const auto rank = launcher_rank();
  return rank ? RankShare(host, *rank, std::move(request), options).run() : stat(host, request);
}

}  // namespace pmukit
