#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pmukit/tools/profile/reduction.hpp"

namespace pmukit {

enum class Normalize { total, max };

/// One measure over all spots: an event, or the misses of one cache among its samples.
struct SpotSeries {
  std::string name;   ///< With its unit: "cpu-clock (time)".
  std::string event;  ///< Without.
  std::string unit;
  bool derived = false;
  double total = 0;  ///< Over the whole profile, also in a part of it.
  std::vector<double> values;

  /// What a value is divided by.
  [[nodiscard]] double scale(Normalize normalize) const;
};

/// Neighbouring spots that have one name.
struct SpotRun {
  std::size_t first = 0, end = 0;
  std::string name;  ///< As the vocabulary has it, and so different for different things.
};

/// The rows of a report by one key, in the order of the key, as charts need them.
struct Spots {
  Profiles* profiles = nullptr;
  std::string noun;  ///< What each is: "function", "bin".
  std::uint64_t bytes = 0;
  /// Only if the key is a code address. A bin is given by its hottest instruction, which also names it. One that
  /// several functions lie in is a spot for each.
  std::vector<CodePlace> places;
  std::vector<std::string> names;  ///< Otherwise.
  std::vector<SpotSeries> series;  ///< That of time first.

  [[nodiscard]] std::size_t size() const { return places.size() + names.size(); }
  /// "1,028 bins of 64 bytes".
  [[nodiscard]] std::string count_text(std::size_t count) const;
  [[nodiscard]] std::uint64_t address(std::size_t spot) const { return places[spot].address() & -bytes; }
  /// "main+0x40 (app 0x11c0)".
  [[nodiscard]] std::string name(std::size_t spot) const;
  /// A line for each series, with the spot's value and share.
  [[nodiscard]] std::string values_text(std::size_t spot) const;
  /// The greatest share that some spots together have of any series.
  [[nodiscard]] double heat(const SpotRun& run) const;

  // These need `places`.
  [[nodiscard]] std::vector<SpotRun> binaries() const;
  [[nodiscard]] std::vector<SpotRun> functions() const;
  [[nodiscard]] std::vector<SpotRun> lines() const;
  [[nodiscard]] Spots binned(std::uint64_t bin_bytes) const;
  /// A spot for each name.
  [[nodiscard]] Spots merged(const std::vector<SpotRun>& runs, std::string new_noun) const;

  /// Time and what is set against it: the other events, or if there are none, the furthest misses of the one.
  [[nodiscard]] std::vector<const SpotSeries*> opposed_series() const;
};

/// Bad input if no sample is chosen.
[[nodiscard]] Spots read_spots(Profiles& profiles, const std::string& key, const SampleChoice& choice);

/// The files of a chart, for the line under its title.
[[nodiscard]] std::string file_names(const Profiles& profiles);

}  // namespace pmukit
