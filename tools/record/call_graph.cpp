#include "pmukit/tools/record/call_graph.hpp"

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

CallGraph CallGraph::parse(std::string_view text) {
  constexpr std::uint64_t word_bytes = 8;
  constexpr std::uint64_t largest_copy = 65528;  // A record's size has 16 bits.
  if (text.empty()) return {};
  const std::size_t comma = text.find(',');
  CallGraph graph{Method(parse_choice(trim(text.substr(0, comma)), "--call-graph", {"no", "fp", "dwarf", "lbr"}))};
  if (comma == std::string_view::npos) return graph;
  if (graph.method != Method::dwarf) bad_input("--call-graph takes a size only after dwarf, not as in '{}'", text);
  const std::uint64_t bytes = parse_size(trim(text.substr(comma + 1)), "the stack of --call-graph dwarf", word_bytes,
                                         largest_copy + word_bytes);
  graph.stack_bytes = std::min((bytes + word_bytes - 1) / word_bytes * word_bytes, largest_copy);
  return graph;
}

void CallGraph::apply(perf_event_attr& attr) const {
  constexpr std::uint64_t general_registers_and_ip = 0xff01ff;
  if (method == Method::none) return;
  attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (method == Method::dwarf) {
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.sample_regs_user = general_registers_and_ip;
    attr.sample_stack_user = stack_bytes;
    attr.exclude_callchain_user = 1;
  }
  if (method == Method::branch_records) {
    if (attr.type == PERF_TYPE_SOFTWARE) {
      bad_input(
          "--call-graph lbr takes the core's branch records, which software events such as cpu-clock and page-faults "
          "do not have. Use dwarf or fp");
    }
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_NO_FLAGS |
                              PERF_SAMPLE_BRANCH_NO_CYCLES;
  }
}

}  // namespace pmukit
