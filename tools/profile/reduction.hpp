#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/profile/distribution.hpp"
#include "pmukit/tools/profile/sample_choice.hpp"
#include "pmukit/tools/profile/tally.hpp"

namespace pmukit {

struct ReportOptions {
  std::vector<std::string> by{"function"};
  std::size_t top = 30;        ///< 0 for all rows.
  std::string sort = "share";  ///< Or "samples", "period", "weight", "mean", "hitm", "key", "difference".
  SampleChoice choice;
  bool percentiles = true;
  bool inclusive = false;  ///< Whether a sample also counts for the code that called it, once for each row.
};

struct Totals {
  std::uint64_t samples = 0;
  std::uint64_t period = 0;
  std::uint64_t weight = 0;
  std::uint64_t hitm = 0;
  std::uint64_t stores = 0;

  Totals& operator+=(const Totals& other);
};

struct ReducedEvent {
  std::size_t index = 0;  ///< In Profiles::events().
  std::string name;
  const ProfileEvent* recorded = nullptr;
  Totals totals;
  /// The index among the reduced events of the same one in the first file that has it, if that is another file.
  std::optional<std::size_t> baseline;

  [[nodiscard]] bool has_latency() const { return totals.weight != 0; }
  /// What its shares are of: latency where it has that, else periods, which stand for events or time.
  [[nodiscard]] double measure(const Totals& part) const;
  [[nodiscard]] double share(const Totals& part) const {
    return part.samples != 0 ? measure(part) / measure(totals) : 0;
  }
};

/// The samples of some profiles, summed by keys and ranked. A row holds the sums of each event.
class Reduction {
 public:
  using RowId = std::uint32_t;

  Reduction(Profiles& profiles, ReportOptions options);

  [[nodiscard]] Profiles& profiles() const { return profiles_; }
  [[nodiscard]] const ReportOptions& options() const { return options_; }
  /// Those asked for, and behind them the address space if one is a data address.
  [[nodiscard]] const std::vector<Key>& keys() const { return keys_; }
  /// The index of one of them.
  [[nodiscard]] std::optional<std::size_t> key_index(Key::Kind kind) const;
  [[nodiscard]] const std::vector<ReducedEvent>& events() const { return events_; }
  /// The first `top`, in order.
  [[nodiscard]] const std::vector<RowId>& rows() const { return ranked_; }
  [[nodiscard]] std::size_t distinct_rows() const { return distinct_rows_; }
  /// Whether a key is about data, so that the threads of each row are counted.
  [[nodiscard]] bool counts_threads() const { return counts_threads_; }
  /// The rows that several threads used and some wrote to, the most HITMs first.
  [[nodiscard]] std::vector<RowId> contended(std::size_t most) const;

  /// Speeds up what is asked next about these rows.
  void prefetch(std::span<const RowId> rows) const;
  [[nodiscard]] std::uint64_t value(RowId row, std::size_t key) const;
  [[nodiscard]] Label label(RowId row, std::size_t key) const;
  [[nodiscard]] Totals totals(RowId row, const ReducedEvent& event) const;
  /// In an inclusive reduction, those of the row's own code.
  [[nodiscard]] Totals own_totals(RowId row, const ReducedEvent& event) const;
  /// Those of all rows, shown or not, in which a key has this value.
  [[nodiscard]] Totals totals_where(std::size_t key, std::uint64_t wanted, const ReducedEvent& event) const;
  /// By how much the row's period has grown from the event's baseline.
  [[nodiscard]] std::int64_t difference(RowId row, const ReducedEvent& event) const;
  /// Those of all events together.
  [[nodiscard]] Totals totals(RowId row) const;
  [[nodiscard]] std::size_t threads(RowId row) const;
  /// Only for rows(), and if the options ask for percentiles.
  [[nodiscard]] Distribution latencies(RowId row, const ReducedEvent& event) const;

 private:
  struct Place {
    int word, shift;
  };
  struct Worker;

  enum class Counting { own_code, with_callers };

  void place_keys();
  void check_inclusive() const;
  void choose_events();
  [[nodiscard]] std::unique_ptr<Tally> count(Counting counting, const Tally::Settings& settings,
                                             const std::vector<RowKey>& first_rows);
  [[nodiscard]] Counting shown_counting() const {
    return options_.inclusive ? Counting::with_callers : Counting::own_code;
  }
  void total_events();
  void link_events();
  void rank();
  void recount_latencies();
  [[nodiscard]] std::uint64_t value_in(const RowKey& packed, std::size_t key) const;
  [[nodiscard]] RowKey key_of(RowId row, const ReducedEvent& event) const;
  [[nodiscard]] std::optional<RowId> part_of(RowId row, const ReducedEvent& event) const;
  [[nodiscard]] bool leads(RowId row) const { return follows_.empty() || !follows_[row]; }
  [[nodiscard]] double score(RowId row, std::size_t order) const;

  ReportOptions options_;
  Profiles& profiles_;
  std::vector<Key> keys_;
  std::vector<Place> places_;
  bool counts_threads_ = false;
  std::vector<ReducedEvent> events_;
  std::unique_ptr<Tally> tally_;
  std::unique_ptr<Tally> own_tally_;  ///< Only if `tally_` is inclusive.
  std::unique_ptr<Tally> recount_;
  // The tally has a row for each key and event. That of the first event leads a chain of the others.
  std::vector<RowId> next_part_;
  std::vector<bool> follows_;
  std::vector<RowId> ranked_;
  std::size_t distinct_rows_ = 0;
};

}  // namespace pmukit
