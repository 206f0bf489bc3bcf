#include "pmukit/tools/profile/listing.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/profile/symbols/fields.hpp"
#include "pmukit/tools/profile/symbols/instructions.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

using SamplesByAddress = std::map<std::uint64_t, std::vector<InstructionSamples>>;

/// The text of source files, as far as it can be that from which a binary was built.
class SourceTexts {
 public:
  explicit SourceTexts(std::vector<std::string>& notes) : notes_(notes) {}

  std::string_view line(Binary& binary, const SourceLine& source) {
    if (source.file.empty()) return {};
    const auto [entry, added] = files_.try_emplace({&binary, std::string(source.file)});
    File& file = entry->second;
    if (added) file.lines = lines(file.text = read(binary, entry->first.second));
    const std::size_t index = source.line - 1;
    return index < file.lines.size() ? file.lines[index] : "";
  }

 private:
  struct File {
    std::string text;
    std::vector<std::string_view> lines;
  };

  std::string read(Binary& binary, const std::string& path) {
    const AsInvokingUser user;
    const Descriptor file = open_regular_file(path);
    if (file && modification_time(path) > modification_time(binary.file()->path())) {
      add_once(notes_, printable(fmt::format("{} is newer than the recorded build of {}, so its text is not shown",
                                             path, binary.name())));
      return "";
    }
    return read_to_end(file.get()).value_or("");
  }

  std::map<std::pair<const Binary*, std::string>, File> files_;
  std::vector<std::string>& notes_;
};

class FunctionLister {
 public:
  FunctionLister(Binaries& binaries, Listings& listings)
      : binaries_(binaries), listings_(listings), sources_(listings.notes) {}

  void list(const Label& label, Binary& binary, const SamplesByAddress& samples) {
    Listing& listing = listings_.functions.emplace_back(Listing{label, std::vector<Totals>(listings_.events.size())});
    std::map<std::uint64_t, std::string> code;
    const Symbol* last = nullptr;
    for (const auto& entry : samples) {
      const Symbol* function = binary.function(entry.first);
      if (function != nullptr && std::exchange(last, function) != function) add_code(binary, *function, code);
      code.try_emplace(entry.first);
    }
    if (code.begin()->second.empty())
      add_once(listings_.notes,
               printable(fmt::format("the code of {} is not at hand, so only its sampled addresses are listed",
                                     label.full_text())));
    for (auto& [address, text] : code) {
      Listing::Line& line = listing.lines.emplace_back(Listing::Line{address, std::move(text)});
      const SourceLine source = binary.debug_info() != nullptr ? binary.debug_info()->line(address) : SourceLine{};
      std::tie(line.file, line.line, line.source) = std::tuple(source.file, source.line, sources_.line(binary, source));
      const auto sampled = samples.find(address);
      if (sampled == samples.end()) continue;
      line.samples = sampled->second;
      for (std::size_t event = 0; event < listing.totals.size(); ++event)
        listing.totals[event] += line.samples[event].totals;
      line.field = field_of(binary, line);
    }
  }

 private:
  void add_code(Binary& binary, const Symbol& function, std::map<std::uint64_t, std::string>& code) {
    const int bits = binary.file() != nullptr ? binary.file()->x86_bits() : 0;
    const std::string_view bytes = bits != 0 ? binary.file()->bytes_at(function.address, function.size) : "";
    if (bytes.empty()) return;
    for (const Instruction& instruction : decode_instructions(bytes, function.address, bits)) {
      std::string& text = code[instruction.address];
      text = disassemble(bytes.substr(instruction.address - function.address), instruction.address, bits);
      const Symbol* target = instruction.target ? binary.function(*instruction.target) : nullptr;
      if (target != nullptr && target != &function)
        text += " <" + short_name(binaries_.demangled(target->raw_name), widest_name) + ">";
    }
  }

  [[nodiscard]] std::string field_of(Binary& binary, const Listing::Line& line) const {
    constexpr unsigned exact = 2;
    for (std::size_t event = 0; event < line.samples.size(); ++event) {
      const ProfileEvent& recorded = *listings_.events[event].recorded;
      const bool at_access = recorded.samples_accesses() && (recorded.is_fault() || recorded.attr.precise_ip >= exact);
      if (!at_access || line.samples[event].totals.samples == 0) continue;
      const Symbol* function =
          binary.whole_debug_info(line.address) != nullptr ? binary.function(line.address) : nullptr;
      return function != nullptr ? binary.fields()->of_instruction(*function, line.address) : "";
    }
    return "";
  }

  Binaries& binaries_;
  Listings& listings_;
  SourceTexts sources_;
};

bool tells_sources(const ProfileEvent& event) {
  return event.has(PERF_SAMPLE_DATA_SRC) && event.attr.type != PERF_TYPE_SOFTWARE;
}

void add_row(const Reduction& by_address, Reduction::RowId row, const ReducedEvent& event, InstructionSamples& sum) {
  const Totals totals = by_address.totals(row, event);
  if (totals.samples == 0) return;
  sum.totals += totals;
  if (tells_sources(*event.recorded)) sum.sources[static_cast<MemoryLevel>(by_address.value(row, 1))] += totals.samples;
  if (!event.has_latency()) return;
  const Distribution latencies = by_address.latencies(row, event);
  sum.latencies.counts.insert(sum.latencies.counts.end(), latencies.counts.begin(), latencies.counts.end());
  std::sort(sum.latencies.counts.begin(), sum.latencies.counts.end());
}

}  // namespace

ReportOptions by_instruction(const Profiles& profiles, const SampleChoice& choice) {
  ReportOptions options{.by = {"pc"}, .top = 0, .sort = "key", .choice = choice};
  const auto has_sources = [](const Profiles::Event& event) { return tells_sources(*event.recorded); };
  if (std::any_of(profiles.events().begin(), profiles.events().end(), has_sources)) options.by.emplace_back("source");
  return options;
}

Listings list_functions(const Reduction& instructions, std::span<const std::uint64_t> functions) {
  Binaries& binaries = instructions.profiles().binaries();
  Vocabulary& vocabulary = instructions.profiles().vocabulary();
  Listings listings;
  std::copy_if(instructions.events().begin(), instructions.events().end(), std::back_inserter(listings.events),
               [](const ReducedEvent& event) { return event.totals.samples != 0; });
  std::map<std::uint64_t, std::map<BinaryId, SamplesByAddress>> wanted;
  std::set<std::string> their_binaries;  // No other's symbols need be read.
  for (const std::uint64_t function : functions) {
    wanted[function];
    their_binaries.insert(vocabulary.label({}, function).dso);
  }
  for (const Reduction::RowId row : instructions.rows()) {
    const CodePlace place{instructions.value(row, 0)};
    if (!their_binaries.contains(binaries[place.binary()].name())) continue;
    const auto function = wanted.find(vocabulary.code_value(Key::Kind::function, place.binary(), place.address()));
    if (function == wanted.end()) continue;
    std::vector<InstructionSamples>& sums = function->second[place.binary()][place.address()];
    sums.resize(listings.events.size());
    for (std::size_t i = 0; i < sums.size(); ++i) add_row(instructions, row, listings.events[i], sums[i]);
  }
  FunctionLister lister(binaries, listings);
  for (const std::uint64_t function : functions) {
    for (const auto& [binary, samples] : wanted[function])
      lister.list(vocabulary.label({}, function), binaries[binary], samples);
  }
  return listings;
}

}  // namespace pmukit
