#pragma once

#include <string>
#include <string_view>

namespace pmukit::cli {

/// Writes while the machine is held. What a slow reader is not ready for waits here, so that the run still ends on
/// time.
class LiveStream {
 public:
  LiveStream(int descriptor, std::string name);

  /// Refuses if the reader has fallen too far behind.
  void write(std::string_view bytes);
  /// Waits until all is written; after a signal, only while the reader keeps taking it.
  void flush();

 private:
  void write_while_ready(int patience_in_milliseconds);

  int descriptor_;
  std::string name_;
  bool can_stall_;
  std::string waiting_;
};

}  // namespace pmukit::cli
