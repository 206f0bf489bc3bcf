#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/safety/restore.hpp"
#include "pmukit/msr/support/file.hpp"

namespace pmukit {

/// The journal of some run, ours or another user's. A run holds a lock on it for as long as it or its guardian lives.
struct FoundJournal {
  std::string path;
  std::optional<Changes> changes;  ///< Nothing if not even its header is whole.
  bool live = false;
  bool trusted = false;  ///< No other user could have written it.
  bool this_boot = false;
};

[[nodiscard]] std::vector<FoundJournal> find_journals(Machine& machine);

/// Keeps this user's runs from making, sharing and restoring at the same moment.
class JournalMutex {
 public:
  explicit JournalMutex(const std::string& folder);

 private:
  Descriptor file_;
};

/// The journal of this run.
class Journal {
 public:
  /// Refuses if there is no safe place for it.
  Journal(Machine& machine, const Changes& changes);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& folder() const { return folder_; }
  void append(std::string_view lines);

 private:
  std::string folder_;
  std::string path_;
  Descriptor file_;
};

[[nodiscard]] std::string boot_id(Machine& machine);

/// Restores what a journal holds. The file then goes, or keeps what failed.
[[nodiscard]] Restored close_journal(Bus& bus, const std::string& path, const Changes& changes);

struct Recovery {
  std::vector<std::string> notes;
  int restored = 0;
  bool complete = true;  ///< Whether no journal of a dead run remains.
};

/// Restores what runs that died have left.
[[nodiscard]] Recovery recover(Bus& bus);

}  // namespace pmukit
