#include "pmukit/tools/cli/live_stream.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/interrupts.hpp"

namespace pmukit::cli {
namespace {

constexpr std::size_t most_waiting = std::size_t{256} << 20;

bool is_regular_file(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

LiveStream::LiveStream(int descriptor, std::string name)
    : descriptor_(descriptor), name_(std::move(name)), can_stall_(!is_regular_file(descriptor)) {}

void LiveStream::write(std::string_view bytes) {
  const bool reader_keeps_up = waiting_.empty();
  waiting_ += bytes;
  write_while_ready(reader_keeps_up ? 10 : 0);
  if (waiting_.size() > most_waiting)
    refuse("cannot write {}: its reader is more than {} MiB behind", name_, most_waiting >> 20);
}

void LiveStream::flush() {
  write_while_ready(interruption().signal != 0 ? 1000 : -1);
  waiting_.clear();
}

void LiveStream::write_while_ready(int patience_in_milliseconds) {
  std::string_view rest = waiting_;
  pollfd stream{descriptor_, POLLOUT, 0};
  while (!rest.empty() && (!can_stall_ || TEMP_FAILURE_RETRY(poll(&stream, 1, patience_in_milliseconds)) > 0)) {
    // A pipe that is ready takes this much without waiting.
    const std::string_view piece = can_stall_ ? rest.substr(0, PIPE_BUF) : rest;
    if (const int error = write_all(descriptor_, piece)) refuse("cannot write {}: {}", name_, error_text(error));
    rest.remove_prefix(piece.size());
  }
  waiting_.erase(0, waiting_.size() - rest.size());
}

}  // namespace pmukit::cli
