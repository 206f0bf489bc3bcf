#pragma once

#include <set>
#include <string>
#include <vector>

#include "pmukit/eventdb/box_encoder.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

/// Collects the control and filter bits of one event from its source and its terms.
class EventBits {
 public:
  explicit EventBits(const BoxType& type)
      : type_(type), filters_(type.filters.size()), filter_masks_(type.filters.size()) {}

  void take_listed(const BoxEventSpec& spec);
  void take_words(std::vector<std::uint64_t> words);
  void take_term(const Term& term);
  /// Starts from a finished event, with one of its fields replaced.
  void take_changed(const Encoding& encoding, const FieldValue& change);

  [[nodiscard]] std::uint64_t config() const { return config_; }
  /// Whether anything but the event code is set.
  [[nodiscard]] bool qualified() const;
  /// Supplies defaults, checks the whole, and sets the event's encoding and what it still lacks.
  void finish(Event& event);

 private:
  [[nodiscard]] std::uint64_t get(const BoxField& field) const;
  void put(const BoxField& field, std::uint64_t value);
  void put_typed(const BoxField& field, std::uint64_t value);
  void put_extended(const BoxField& field, const BoxField& extension, std::uint64_t value);
  [[nodiscard]] std::uint64_t largest(const BoxField& field) const;
  void forget_defaults_beside(const BoxField& field);
  void put_config(std::uint64_t value);
  void put_filter(std::size_t index, std::uint64_t value);
  void put_whole_filter(std::size_t index, std::uint64_t value);
  [[nodiscard]] bool take_whole_register(const std::string& name, const Term& term);
  [[nodiscard]] std::uint64_t value_of(const BoxField& field, const Term& term) const;
  [[nodiscard]] bool given(const std::string& name) const;
  [[nodiscard]] std::string value_names(const std::string& field) const;
  [[noreturn]] void fail_unknown(const Term& term) const;
  [[nodiscard]] bool has_need(const FieldNeed& need) const;
  [[nodiscard]] bool can_use(const BoxField& filter_field) const;
  void refuse_idle_filters() const;
  void meet(const FieldNeed& need, Event& event);
  void check() const;

  const BoxType& type_;
  std::uint64_t config_ = 0;
  std::vector<std::uint64_t> filters_;
  std::vector<std::uint64_t> filter_masks_;
  std::set<std::string> typed_;
  std::set<int> raw_registers_;  ///< By BoxField::filter: those typed as one number, which gain no bit.
  bool filters_are_defaults_ = false;
};

}  // namespace pmukit
