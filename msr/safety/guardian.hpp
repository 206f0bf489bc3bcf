#pragma once

#include <string>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/support/file.hpp"

namespace pmukit {

/// A sleeping process that restores a journal if this one dies or calls exec without doing so. It has a session of its
/// own, so a signal to our process group misses it. It also keeps load-latency counters from overflowing while we are
/// stopped.
class Guardian {
 public:
  Guardian(Bus& bus, const std::string& journal_path);
  Guardian(const Guardian&) = delete;
  ~Guardian();

  [[nodiscard]] bool is_alive() const;

 private:
  int pid_ = -1;
  Descriptor lifeline_;  // An exec closes it.
};

}  // namespace pmukit
