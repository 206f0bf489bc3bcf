#include "pmukit/tools/measure/engine/conditions/register_spans.hpp"

#include "pmukit/msr/named_registers.hpp"

namespace pmukit {

std::vector<Access> RegisterSpans::read_all() {
  std::map<std::uint64_t, std::string> names;
  std::vector<Access> reads;
  reads.reserve(spans_.size());
  for (const auto& [reg, span] : spans_) {
    std::string& name = names[reg.address];
    if (name.empty() && bus_.tracing()) name = register_name(static_cast<std::uint32_t>(reg.address));
    reads.push_back({.reg = reg, .comment = name});
  }
  bus_.transfer(reads);
  for (Access& read : reads) {
    read.comment = {};
    if (read.error != 0) spans_.erase(read.reg);
  }
  std::erase_if(reads, [](const Access& read) { return read.error != 0; });
  return reads;
}

void RegisterSpans::begin() {
  for (const Access& read : read_all()) spans_[read.reg].first = read;
}

void RegisterSpans::end() {
  for (const Access& read : read_all()) {
    Span& span = spans_[read.reg];
    span.moved += read.value - span.first.value;
    span.time += read.time - span.first.time;
  }
}

std::optional<double> RegisterSpans::moved(const Register& reg) const {
  const auto found = spans_.find(reg);
  return found != spans_.end() ? std::optional(static_cast<double>(found->second.moved)) : std::nullopt;
}

std::optional<double> RegisterSpans::per_second(const Register& reg) const {
  const auto found = spans_.find(reg);
  if (found == spans_.end() || found->second.time <= 0) return std::nullopt;
  return static_cast<double>(found->second.moved) / in_seconds(found->second.time);
}

}  // namespace pmukit
