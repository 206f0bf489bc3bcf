#include "pmukit/msr/safety/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

// Root has /run. Other users take a place that all may write, and every run looks in all of them.
constexpr std::array<const char*, 3> journal_places{"/run", "/run/lock", "/dev/shm"};
constexpr std::string_view journal_suffix = ".journal";
constexpr mode_t journal_mode = 0644;

bool only_ours(const struct stat& status) { return status.st_uid == geteuid() && (status.st_mode & 022) == 0; }

bool is_our_folder(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && only_ours(status);
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

std::string make_journal_folder(Machine& machine) {
  for (const std::string place : journal_places) {
    const std::string parent = machine.local_path(place).value_or("");
    if (place == "/run") mkdir(parent.c_str(), 0755);  // A tree given with --root may lack it.
    std::string folder = parent + (place == "/run" ? "/pmukit" : fmt::format("/pmukit-{}", geteuid()));
    if (mkdir(folder.c_str(), 0755) == 0) chmod(folder.c_str(), 0755);
    if (is_our_folder(folder) && access(folder.c_str(), W_OK) == 0) return folder;
  }
  refuse(
      "there is no safe place for a journal: /run/pmukit, /run/lock and /dev/shm are closed to this user, or their "
      "pmukit folders are open to others.\nWithout one a killed run could not be undone.");
}

std::optional<FoundJournal> inspect_journal(const std::string& path, const std::string& boot) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  FoundJournal found{.path = path, .live = flock(file.get(), LOCK_SH | LOCK_NB) != 0};
  found.changes = parse_journal(read_to_end(file.get()).value_or(""));
  found.trusted = only_ours(status) && status.st_nlink <= 1 && is_our_folder(folder_of(path));
  found.this_boot = found.changes && found.changes->boot_id == boot;
  if (access(path.c_str(), F_OK) != 0) return std::nullopt;  // Its run has just ended.
  return found;
}

Restored close_locked(Bus& bus, const std::string& path, const Changes& changes) {
  std::set<std::string> still_needed;
  for (const FoundJournal& other : find_journals(bus.machine())) {
    if (other.path == path || !other.trusted || !other.this_boot || !other.changes) continue;
    for (const SavedSetting& saved : other.changes->settings) still_needed.insert(saved.setting.name());
  }
  Restored restored = restore(bus, changes, still_needed);
  if (restored.failed.empty()) {
    unlink(path.c_str());
    return restored;
  }
  // If this fails the whole journal stays, which restores the same.
  const std::string next = path + ".new";
  const Descriptor file(open(next.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, journal_mode));
  if (file && write_all(file.get(), format_journal(restored.failed)) == 0) rename(next.c_str(), path.c_str());
  restored.notes.push_back(fmt::format("{} changes could not be undone and stay in {}; 'pmukit restore' tries again",
                                       restored.failed.registers.size() + restored.failed.settings.size(), path));
  return restored;
}

/// A run that was killed a moment ago still holds its lock, through its guardian, which is about to finish.
void wait_for_guardian(const FoundJournal& journal) {
  if (!journal.changes || kill(journal.changes->pid, 0) == 0 || errno != ESRCH) return;
  for (int waited = 0; waited < 200 && inspect_journal(journal.path, "").value_or(FoundJournal{}).live; ++waited) {
    usleep(5000);
  }
}

void recover_one(Bus& bus, const std::string& path, Recovery& recovery) {
  const JournalMutex mutex(folder_of(path));
  const auto journal = inspect_journal(path, boot_id(bus.machine()));
  if (!journal || journal->live || !journal->trusted) return;
  if (!journal->this_boot || !journal->changes) {
    unlink(path.c_str());
    recovery.notes.push_back(fmt::format(
        "discarded {}, {}", path,
        journal->changes ? "a journal from before the last reboot" : "a journal torn before it recorded any change"));
    return;
  }
  const Restored restored = close_locked(bus, path, *journal->changes);
  recovery.restored += restored.count;
  recovery.complete = recovery.complete && restored.failed.empty();
  recovery.notes.push_back(fmt::format("restored {} registers and settings left by a run that died (PID {})",
                                       restored.count, journal->changes->pid));
  recovery.notes.insert(recovery.notes.end(), restored.notes.begin(), restored.notes.end());
}

}  // namespace

std::string boot_id(Machine& machine) { return machine.read_file("/proc/sys/kernel/random/boot_id").value_or(""); }

std::vector<FoundJournal> find_journals(Machine& machine) {
  std::vector<FoundJournal> journals;
  std::optional<std::string> boot;
  for (const char* place : journal_places) {
    const std::string parent = machine.local_path(place).value_or("");
    for (const std::string& folder : list_folder(parent)) {
      if (folder != "pmukit" && !folder.starts_with("pmukit-")) continue;
      for (const std::string& name : list_folder(fmt::format("{}/{}", parent, folder))) {
        if (!name.ends_with(journal_suffix)) continue;
        if (!boot) boot = boot_id(machine);
        auto found = inspect_journal(fmt::format("{}/{}/{}", parent, folder, name), *boot);
        if (found) journals.push_back(std::move(*found));
      }
    }
  }
  return journals;
}

JournalMutex::JournalMutex(const std::string& folder)
    : file_(open((folder + "/mutex").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  // Going on unlocked is better than not restoring; a journal cannot be made in such a folder anyway.
  if (file_) TEMP_FAILURE_RETRY(flock(file_.get(), LOCK_EX));
}

Journal::Journal(Machine& machine, const Changes& changes)
    : folder_(make_journal_folder(machine)), path_(fmt::format("{}/{}-XXXXXX{}", folder_, getpid(), journal_suffix)) {
  const JournalMutex mutex(folder_);
  file_ = Descriptor(mkostemps(path_.data(), journal_suffix.size(), O_APPEND | O_CLOEXEC));
  if (!file_ || fchmod(file_.get(), journal_mode) != 0 || TEMP_FAILURE_RETRY(flock(file_.get(), LOCK_EX)) != 0) {
    refuse("cannot make a journal in {}: {}", folder_, error_text(errno));
  }
  append(journal_line::header(changes));
}

// No fsync: a journal matters only until the next reboot, which resets the registers too.
void Journal::append(std::string_view lines) {
  if (const int error = write_all(file_.get(), lines))
    refuse("cannot write the journal {}: {}", path_, error_text(error));
}

Restored close_journal(Bus& bus, const std::string& path, const Changes& changes) {
  const JournalMutex mutex(folder_of(path));
  return close_locked(bus, path, changes);
}

Recovery recover(Bus& bus) {
  for (const FoundJournal& journal : find_journals(bus.machine())) {
    if (journal.live) wait_for_guardian(journal);
  }
  Recovery recovery;
  for (const FoundJournal& journal : find_journals(bus.machine())) {
    if (journal.live) continue;
    if (journal.trusted && !bus.dry_run()) {
      recover_one(bus, journal.path, recovery);
    } else if (journal.this_boot) {
      recovery.complete = false;
      recovery.notes.push_back(
          journal.trusted
              ? fmt::format("a real run would first restore {}, left by a run that died", journal.path)
              : fmt::format("{} is not trusted, since another user could have written it; its owner can run 'pmukit "
                            "restore'",
                            journal.path));
    }
  }
  return recovery;
}

}  // namespace pmukit
