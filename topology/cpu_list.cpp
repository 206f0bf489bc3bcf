#include "pmukit/topology/cpu_list.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_domains.hpp"

namespace pmukit {
namespace {

struct ListRange {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t step = 1;
};

/// `3`, `0-7` or `0-7:2`.
ListRange parse_list_range(std::string_view text, std::string_view what, std::uint64_t max) {
  const std::vector<std::string_view> stepped = split(text, ':');
  const std::vector<std::string_view> ends = split(stepped.front(), '-');
  if (stepped.size() > ends.size() || ends.size() > 2 || ends.front().empty()) {
    bad_input("'{}' is not part of a CPU list; write lists such as 0-3,8, 0-7:2, all, S1, S1:0-3, M1:0-3 or apic:0x20",
              text);
  }
  ListRange range{parse_number(ends.front(), what, 0, max), parse_number(ends.back(), what, 0, max)};
  if (stepped.size() == 2) range.step = parse_number(stepped.back(), "the step of a CPU range", 1, max);
  if (range.last < range.first) bad_input("the range '{}' runs backwards", text);
  return range;
}

/// Reads the items of a list. A prefix such as `S1:` holds for the numbers after it, up to the next word.
class CpuListReader {
 public:
  CpuListReader(const Topology& topology, std::set<CpuId>& chosen) : topology_(topology), chosen_(chosen) {}

  void read(std::string_view item) {
    const std::size_t colon = item.find(':');
    const std::string word = lower(trim(item.substr(0, colon)));
    const bool prefix = colon != std::string_view::npos;
    if (word == "all" && !prefix) {
      take_all(topology_.online());
    } else if (const auto cpus = cpus_of_expression(item, topology_)) {
      take_all(*cpus);
    } else if (word == "l" && prefix) {  // likwid's `L:S1:0-3` is `S1:0-3`, and `L:0-3` is `N:0-3`.
      const std::string_view rest = item.substr(colon + 1);
      const bool has_domain = domain_cpus(trim(rest.substr(0, rest.find(':'))), topology_).has_value();
      read(has_domain ? std::string(rest) : fmt::format("N:{}", rest));
    } else if (auto domain = domain_cpus(word, topology_)) {
      domain_name_ = upper(word);
      domain_ = std::move(*domain);
      numbering_ = Numbering::in_domain;
      prefix ? take_range(item.substr(colon + 1)) : take_all(domain_);
    } else if (word == "apic" && prefix) {
      for (const Cpu& cpu : topology_.cpus) by_apic_id_[cpu.apic_id] = cpu.id;
      numbering_ = Numbering::apic;
      take_range(item.substr(colon + 1));
    } else {
      take_range(item);
    }
  }

 private:
  enum class Numbering { kernel, in_domain, apic };

  void take_all(const std::vector<CpuId>& cpus) {
    chosen_.insert(cpus.begin(), cpus.end());
    numbering_ = Numbering::kernel;
  }

  void take_range(std::string_view text) {
    const bool apic = numbering_ == Numbering::apic;
    const ListRange range = parse_list_range(text, apic ? "an APIC ID" : "a CPU number", apic ? UINT32_MAX : INT32_MAX);
    for (std::uint64_t number = range.first; number <= range.last; number += range.step) chosen_.insert(find(number));
  }

  [[nodiscard]] CpuId find(std::uint64_t number) const {
    if (numbering_ == Numbering::kernel) return topology_.cpu(static_cast<CpuId>(number)).id;
    if (numbering_ == Numbering::apic) {
      if (!by_apic_id_.contains(number)) bad_input("no online CPU has the APIC ID {:#x}", number);
      return by_apic_id_.at(number);
    }
    if (number >= domain_.size())
      bad_input("{0}:{1} does not exist; the CPUs there are {0}:0-{2}", domain_name_, number, domain_.size() - 1);
    return domain_[number];
  }

  const Topology& topology_;
  std::set<CpuId>& chosen_;
  Numbering numbering_ = Numbering::kernel;
  std::string domain_name_;
  std::vector<CpuId> domain_;
  std::map<std::uint32_t, CpuId> by_apic_id_;
};

}  // namespace

std::vector<CpuId> parse_cpu_list(std::string_view text, const Topology& topology) {
  if (trim(text).empty()) bad_input("the CPU list is empty");
  std::set<CpuId> chosen;
  for (const std::string_view part : split(text, '@')) {
    CpuListReader reader(topology, chosen);
    for (const std::string_view item : split(part, ',')) reader.read(item);
  }
  return {chosen.begin(), chosen.end()};
}

std::vector<int> parse_kernel_list(std::string_view text) {
  if (trim(text).empty()) return {};
  std::set<int> numbers;
  for (const std::string_view item : split(text, ',')) {
    const ListRange range = parse_list_range(item, "a CPU number", max_cpus - 1);
    for (std::uint64_t number = range.first; number <= range.last; number += range.step) {
      numbers.insert(numbers.end(), static_cast<int>(number));
    }
  }
  return {numbers.begin(), numbers.end()};
}

std::optional<int> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::uint64_t number = to_number(name.substr(prefix.size()), 10).value_or(UINT64_MAX);
  if (number > INT32_MAX) return std::nullopt;
  return static_cast<int>(number);
}

std::string format_list(std::span<const int> numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", numbers[first]);
    if (last > first) text += fmt::format("-{}", numbers[last]);
  }
  return text;
}

}  // namespace pmukit
