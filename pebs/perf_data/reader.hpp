#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/pebs/perf_data/input.hpp"
#include "pmukit/pebs/perf_data/records.hpp"

namespace pmukit {

/// A perf.data file: plain, piped, compressed, or a folder with a part for each thread of the recorder. Opening it
/// takes one pass, which finds all that is not a sample and cuts the records into chunks; threads can then decode
/// chunks in any order. Damage is bad input.
class PerfFile {
 public:
  struct Chunk {
    std::uint64_t offset = 0;
    std::uint32_t bytes = 0;
    std::uint32_t sample_records = 0;
    std::uint64_t earliest = UINT64_MAX;  ///< The least moment of its samples.
  };

  /// One thread's way to the samples.
  class alignas(64) Reader {
   public:
    explicit Reader(const PerfFile& file) : file_(file) {}
    /// Valid until the next call. Chunks must come in order if the file is not `divisible`. `stacks`, if given,
    /// gets an entry for each sample.
    std::vector<Sample>& read(std::size_t chunk, std::vector<SampleStack>* stacks = nullptr);

   private:
    const PerfFile& file_;
    std::vector<char> buffer_;
    std::vector<Sample> samples_;
    perf_data::RecordDecoder::Counters counters_;
  };

  explicit PerfFile(const std::string& path) : PerfFile(path, perf_data::Input(path)) {}
  PerfFile(std::string name, perf_data::Input input);
  PerfFile(const PerfFile&) = delete;
  PerfFile& operator=(const PerfFile&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const ProfileHeader& header() const { return header_; }
  /// In the order of their moments.
  [[nodiscard]] std::span<const TaskChange> changes() const { return changes_; }
  [[nodiscard]] std::span<const Chunk> chunks() const { return chunks_; }
  [[nodiscard]] bool truncated() const { return truncated_; }
  /// The text that follows the records of a piped file.
  [[nodiscard]] std::uint64_t text_bytes() const { return text_bytes_; }
  /// In nanoseconds since 1970.
  [[nodiscard]] std::int64_t written_at() const { return written_at_; }
  [[nodiscard]] bool has_kernel_samples() const { return has_kernel_samples_; }
  [[nodiscard]] std::uint64_t lost() const;
  [[nodiscard]] std::uint64_t throttles() const { return losses_.throttles; }
  /// Whether its records can be ordered by time.
  [[nodiscard]] bool timed() const { return decoder_->time_offset() != 0; }
  /// Whether a chunk's samples are the same whatever was read before it.
  [[nodiscard]] bool divisible() const { return !decoder_->reads_counters(); }

  /// Gives each chunk's samples, which it may change, to `visit`, on up to `workers` threads.
  void for_each_chunk(
      std::size_t workers,
      const std::function<void(std::size_t worker, std::size_t chunk, std::vector<Sample>& samples)>& visit) const;

 private:
  [[nodiscard]] perf_data::Section read_header();
  void read_events(const perf_data::FileHeader& head);
  void read_features(const perf_data::FileHeader& head);
  [[nodiscard]] perf_data::Section expand(perf_data::Section data, const std::vector<std::string>& parts = {});
  void scan(perf_data::Section data);
  [[noreturn]] void reject(const perf_data::Damage& damage) const;

  std::string name_;
  perf_data::Input input_;
  std::int64_t written_at_;
  ProfileHeader header_;
  std::optional<perf_data::RecordDecoder> decoder_;
  std::vector<TaskChange> changes_;
  std::vector<Chunk> chunks_;
  Losses losses_;
  std::uint64_t text_bytes_ = 0;
  bool truncated_ = false;
  bool has_kernel_samples_ = false;
};

}  // namespace pmukit
