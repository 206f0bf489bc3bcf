#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace pmukit {

/// Sequences of words that share their beginnings. Each has a number, and a longer one a greater number.
class PathTree {
 public:
  using Path = std::uint32_t;
  static constexpr Path empty = 0;

  PathTree();
  ~PathTree();

  [[nodiscard]] Path extend(Path path, std::uint64_t word);
  [[nodiscard]] Path parent(Path path) const { return steps_[path].parent; }
  [[nodiscard]] std::uint64_t last(Path path) const { return steps_[path].word; }
  [[nodiscard]] std::size_t size() const { return steps_.size(); }

 private:
  struct Step {
    Path parent = empty;
    std::uint64_t word = 0;

    friend bool operator==(const Step&, const Step&) = default;
  };
  struct Numbers;

  std::vector<Step> steps_;
  std::unique_ptr<Numbers> numbers_;
};

/// The callers of the samples that have been read: CodePlaces of the calls, from the outermost inward.
class Stacks : public PathTree {
 public:
  /// How the stacks that were unwound from copies ended.
  struct Endings {
    std::uint64_t whole = 0;
    std::uint64_t cut = 0;
    std::uint64_t foreign = 0;  ///< They are not of x86.
  };

  Endings endings;

  [[nodiscard]] std::vector<std::string> notes() const;
};

}  // namespace pmukit
