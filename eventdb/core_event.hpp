#pragma once

#include <optional>
#include <string>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/eventdb/spelling.hpp"

namespace pmukit {

/// The bits of a core event while its definition and its modifiers are laid over one another.
class CoreDraft {
 public:
  explicit CoreDraft(const CoreRules& rules) : rules_(&rules) {}
  /// Takes up the bits of a finished event again.
  CoreDraft(const CoreRules& rules, const Event& event);

  /// Starts from an entry of Intel's list or from libpfm4's words.
  void define(const Definition& definition);
  /// `named`: the bits so far come from a name, whose threshold or counter mask a term must not contradict.
  void apply(std::span<const Term> terms, bool named);
  /// Replaces one field.
  void set(const FieldValue& change);
  /// Whether a list may know more about these bits than the draft does.
  [[nodiscard]] bool can_learn() const;
  [[nodiscard]] std::uint8_t event_code() const;
  /// Takes the constraints of the documented events that have the same bits, or else the same code.
  void learn_from(std::span<const CoreDraft> documented);
  /// Takes the value of the extra register from an event with the same bits, if this one has none. False if they
  /// differ.
  [[nodiscard]] bool complete_from(const CoreDraft& named);
  /// Checks the bits against the core, and sets the event's encodings, counters and errata.
  void finish(Event& event) const;

 private:
  void define_listed(const Definition& definition);
  [[nodiscard]] std::uint64_t largest(std::string_view term) const;
  [[noreturn]] void fail_unknown(std::string_view term) const;
  void set_term(std::string_view term, std::uint64_t value, bool named);
  void set_register(std::string_view term, std::uint64_t value, bool named);
  [[nodiscard]] bool is_register_term(std::string_view term) const;
  void set_config(std::uint64_t config);
  void set_extra(std::string_view term, std::uint64_t value, bool named);
  [[nodiscard]] const ExtraRegister* extra_register() const;
  [[nodiscard]] std::uint32_t constrained_counters(std::uint64_t config) const;
  void check_features() const;
  void finish_fixed(Event& event) const;
  void offer_fixed_counter(Event& event) const;
  void finish_extra(Event& event) const;
  void finish_counters(Event& event) const;

  const CoreRules* rules_;
  std::uint64_t config_ = 0;
  bool has_code_ = false;
  std::optional<std::uint64_t> documented_config_;  ///< As a source has it, whatever was typed over it.
  std::string extra_term_;                          ///< Empty if the value is for whichever register the code has.
  std::optional<std::uint64_t> extra_;
  bool extra_listed_ = false;
  std::vector<Extra> attached_;                   ///< MSRs that no file ties to the code.
  std::optional<ExtraRegister> listed_register_;  ///< For a core whose registers only Intel's list knows.
  std::optional<std::uint32_t> listed_counters_;
  std::optional<std::pair<bool, bool>> modes_;  ///< User and kernel, if the bits of a raw code give them.
  bool taken_alone_ = false;
};

}  // namespace pmukit
