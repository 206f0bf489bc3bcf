#include <array>
#include <charconv>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/topology/survey.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_dump_bytes = std::size_t{1} << 20;

/// `mask eax ebx ecx edx => eax ebx ecx edx`. The mask says which of the four inputs must match.
using DumpRow = std::array<std::uint32_t, 9>;

std::optional<DumpRow> parse_dump_row(std::string_view line) {
  constexpr std::size_t first_output = 5;
  const char* next = line.begin();
  const auto skip_blanks = [&] {
    while (next != line.end() && (*next == ' ' || *next == '\t')) ++next;
  };
  DumpRow row{};
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (i == first_output && !std::string_view(next, line.end()).starts_with("=>")) return std::nullopt;
    if (i == first_output) next += 2;
    skip_blanks();
    const auto [end, error] = std::from_chars(next, line.end(), row[i], 16);
    if (error != std::errc{}) return std::nullopt;
    next = end;
    skip_blanks();
  }
  return next == line.end() ? std::optional(row) : std::nullopt;
}

std::vector<DumpRow> read_dump(const std::string& path) {
  const std::string text = read_file(path, max_dump_bytes);
  std::vector<DumpRow> rows;
  int number = 0;
  for (const std::string_view line : lines(text)) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    const auto row = parse_dump_row(line);
    if (!row) bad_input("{}:{}: expected `mask eax ebx ecx edx => eax ebx ecx edx` in hexadecimal", path, number);
    rows.push_back(*row);
  }
  return rows;
}

CpuidLeaf look_up_leaf(const std::vector<DumpRow>& rows, std::uint32_t leaf, std::uint32_t subleaf) {
  for (const DumpRow& row : rows) {
    const bool matches = ((row[0] & 1) == 0 || row[1] == leaf) && ((row[0] & 4) == 0 || row[3] == subleaf);
    if (matches) return {row[5], row[6], row[7], row[8]};
  }
  return {};
}

}  // namespace

Topology replay_cpuid_dump(const std::string& folder) {
  std::map<CpuId, std::string> files;
  for (const std::string& name : list_folder(folder)) {
    const auto id = number_after("pu", name);
    if (id && *id >= max_cpus) bad_input("{}/{}: CPU numbers end at {}", folder, name, max_cpus - 1);
    if (id) files[*id] = fmt::format("{}/{}", folder, name);
  }
  if (files.empty()) bad_input("{} is not a folder with files pu0, pu1, ... as hwloc-gather-cpuid writes them", folder);
  Survey survey;
  for (const auto& [id, path] : files) {
    const std::vector<DumpRow> rows = read_dump(path);
    if (look_up_leaf(rows, 1, 0).eax == 0)
      bad_input("{} has no CPUID leaf 1: it is empty, cut short, or its lines do not end in LF", path);
    survey.visit(id, [&](std::uint32_t leaf, std::uint32_t subleaf) { return look_up_leaf(rows, leaf, subleaf); });
  }
  std::map<std::uint32_t, CpuId> owners;
  for (const Cpu& cpu : survey.cpus()) {
    const auto [owner, fresh] = owners.emplace(cpu.apic_id, cpu.id);
    if (!fresh) bad_input("{} and {} give the same APIC ID, {:#x}", files[owner->second], files[cpu.id], cpu.apic_id);
  }
  return survey.finish();
}

}  // namespace pmukit
