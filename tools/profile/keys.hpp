#pragma once

#include <cstdint>
#include <deque>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pmukit/tools/profile/profiles.hpp"

namespace pmukit {

/// Something that samples can be grouped or chosen by.
struct Key {
  enum class Kind {
    function,
    written_in,
    line,
    call_line,
    loop,
    dso,
    pc,
    bin,
    thread,
    process,
    cpu,
    source,
    snoop,
    tlb,
    node,
    symbol,
    address,
    cacheline,
    page,
    address_space,  ///< The process, for its own half of the addresses. It goes with the three before it.
  };

  Kind kind = Kind::function;
  std::uint64_t bytes = 1;  ///< What it rounds addresses down to.

  /// "line", "bin:64".
  [[nodiscard]] static Key parse(std::string_view text);
  [[nodiscard]] std::string_view name() const;
  /// The width of its values.
  [[nodiscard]] int bits() const;
  /// Bad input unless some event of the profiles samples what it needs.
  void check(const Profiles& profiles) const;

  [[nodiscard]] bool is_code() const { return kind <= Kind::bin; }
  /// Whether its values are CodePlaces that hold objdump's addresses.
  [[nodiscard]] bool is_code_address() const { return kind == Kind::pc || kind == Kind::bin; }
  [[nodiscard]] bool is_data_address() const { return kind >= Kind::address && kind <= Kind::page; }
  /// Whether its values number the Labels of a Vocabulary.
  [[nodiscard]] bool is_named() const { return kind <= Kind::dso || kind == Kind::symbol; }
};

/// Each text may hold several, between commas.
[[nodiscard]] std::vector<Key> parse_keys(const std::vector<std::string>& texts);

/// One value of a key, as people read it.
struct Label {
  std::string text;
  std::string dso;
  std::string function;  ///< The one that the code belongs to, where `text` is not its name.
  std::string file;
  int line = 0;
};

/// Turns code and data addresses into the values of keys, and those into labels. Threads hold the lock of the profiles.
class Vocabulary {
 public:
  explicit Vocabulary(Profiles& profiles) : profiles_(profiles) {}

  [[nodiscard]] Profiles& profiles() const { return profiles_; }
  /// For a named key. `place` holds an offset in its binary.
  [[nodiscard]] std::uint64_t code_value(const Key& key, CodePlace place);
  [[nodiscard]] std::uint64_t intern(Label label);
  [[nodiscard]] Label label(const Key& key, std::uint64_t value);
  /// Those of named keys, by value.
  [[nodiscard]] const std::deque<Label>& labels() const { return labels_; }

 private:
  [[nodiscard]] std::string function_name(Binary& binary, std::uint64_t address);
  [[nodiscard]] Label line_label(Binary& binary, std::uint64_t address, bool outermost);
  [[nodiscard]] Label loop_label(Binary& binary, std::uint64_t address);
  [[nodiscard]] Label address_label(const Key& key, CodePlace place);

  Profiles& profiles_;
  std::deque<Label> labels_;
  std::unordered_map<std::string, std::uint32_t> numbers_;
  std::unordered_map<const Symbol*, std::uint32_t> functions_;
};

/// One thread's way from the samples of one file to the values of one key. It asks about each address once.
class KeyReader {
 public:
  KeyReader(const Key& key, const Profile& profile, Vocabulary& vocabulary);
  KeyReader(KeyReader&& other) noexcept;
  ~KeyReader();

  /// Valid until the next call.
  std::span<const std::uint64_t> read(std::span<const Sample> samples);

 private:
  struct Caches;

  [[nodiscard]] Profile::CodeRange code_range(std::uint32_t pid, const Sample& sample);
  void read_code(std::span<const Sample> samples);
  [[nodiscard]] std::uint64_t symbol_of(const Sample& sample);

  Key key_;
  const Profile& profile_;
  Vocabulary& vocabulary_;
  std::unique_ptr<Caches> caches_;
  std::vector<std::uint64_t> values_;
};

}  // namespace pmukit
