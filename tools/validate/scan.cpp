#include "pmukit/tools/validate/scan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"

#include "pmukit/msr/support/value_list.hpp"
#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/kernel_runs.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::array scanned_fields{evtsel::event, evtsel::umask, evtsel::counter_mask, evtsel::invert, evtsel::edge};
constexpr std::size_t events_at_once = 512;
/// Less than this in an iteration is taken for interrupts and the like.
constexpr double least_rate = 0.001;
constexpr Nanoseconds shortest_scan_run = millisecond;
constexpr double least_similarity = 0.5;

/// The values of each field that is named; a piece without `=` continues the list before it.
std::map<std::size_t, std::string> lists_by_field(std::string_view text) {
  std::vector<std::string> names;
  names.reserve(scanned_fields.size());
  for (const Field& field : scanned_fields) names.emplace_back(field.name);
  std::map<std::size_t, std::string> lists;
  std::string* list = nullptr;
  for (const std::string_view piece : split(text, ',')) {
    const std::size_t equals = piece.find('=');
    if (equals == std::string_view::npos && list != nullptr) {
      *list += "," + std::string(piece);
      continue;
    }
    if (equals == std::string_view::npos) bad_input("--scan takes FIELD=LIST, such as event=0x01..0xff,umask=0x01");
    const std::size_t field = parse_choice(trim(piece.substr(0, equals)), "a field of --scan", names);
    if (lists.contains(field)) bad_input("--scan gives '{}' twice", names[field]);
    list = &(lists[field] = piece.substr(equals + 1));
  }
  if (!lists.contains(0)) bad_input("--scan needs event=LIST");
  return lists;
}

struct ScannedCode {
  std::uint64_t config = 0;
  Event event;
  std::string known_as;
  std::string status;  ///< Empty while it has been silent.
  std::string detail;

  Signature signature;
};

class Scan {
 public:
  Scan(KernelCpu& cpu, Steps& steps, std::span<const Workload> kernels)
      : cpu_(cpu), steps_(steps), kernels_(kernels.begin(), kernels.end()) {}

  Result run(std::span<const std::uint64_t> configs, std::span<const Event> documented) {
    const auto names = documented_names();
    for (const std::uint64_t config : configs) {
      ScannedCode& code = codes_.emplace_back(prepare(config));
      if (names.contains(config)) code.known_as = names.at(config);
    }
    for (const Workload& kernel : kernels_) {
      steps_.expect("screen " + kernel.name, configs.size() + work_of_setting_up(kernel.parts[0].bytes));
      steps_.expect("sign " + kernel.name, documented.size() + work_of_setting_up(kernel.parts[0].bytes));
    }
    on_each_kernel("screen ", [&](const Workload& kernel) { screen(kernel); });
    for (ScannedCode& code : codes_) {
      if (code.status.empty()) call_silent(code);
    }
    const bool any_counts =
        std::any_of(codes_.begin(), codes_.end(), [](auto& code) { return code.status == "counts"; });
    for (const Event& event : any_counts ? documented : std::span<const Event>())
      codes_.push_back({.config = event.encoding.config, .event = event, .known_as = event.name, .status = "counts"});
    on_each_kernel("sign ", [&](const Workload& kernel) {
      if (any_counts) take_signatures(kernel);
    });
    return report(configs.size());
  }

 private:
  /// The shortest name of each code; libpfm4's only where there is no other, since it spells some in its own way.
  [[nodiscard]] std::map<std::uint64_t, std::string> documented_names() const {
    std::map<std::uint64_t, std::string> names;
    std::map<std::uint64_t, std::pair<bool, std::size_t>> ranks;
    const auto is_intels = [](const std::string& name) {
      return name == upper(name) && !name.starts_with("UNC_") && !name.starts_with("PAPI_");
    };
    for (const Event& event : cpu_.core().catalogue.list(is_intels)) {
      if (event.unit != core_unit || !event.terms.empty() || !event.encoding.extra.empty()) continue;
      const std::pair rank(event.source == libpfm_source, event.name.size());
      auto& best = ranks.try_emplace(event.encoding.config, rank).first->second;
      if (rank > best) continue;
      best = rank;
      names[event.encoding.config] = event.name;
    }
    return names;
  }

  [[nodiscard]] ScannedCode prepare(std::uint64_t config) const {
    ScannedCode code{config};
    for (const ExtraRegister& extra : cpu_.core().pmu.extras) {
      if (extra.code != evtsel::code.get(config)) continue;
      code.status = "needs-extra-register";
      code.detail = fmt::format("it counts what {} (MSR {:#x}) selects", extra.term, extra.address);
      return code;
    }
    try {
      if (evtsel::event.get(config) == 0) bad_input("event 0 stands for the fixed counters");
      code.event =
          EventNames(cpu_.core(), cpu_.host().options().catalogue).resolve(fmt::format("r{:04x}", config)).at(0);
      // A code that works on one counter only must stay on it; the codes take turns so that they fill the passes.
      const std::vector<int> legal =
          set_bits(cpu_.programs_registers() ? code.event.counters & cpu_.sound_counters() : 0);
      if (!legal.empty()) code.event = on_counter(code.event, legal[codes_.size() % legal.size()]);
    } catch (const Error& error) {
      lose(code, error.what());
    }
    return code;
  }

  static void lose(ScannedCode& code, const std::string& why) {
    code.status = "not-measured";
    code.detail = why.substr(0, why.find('\n'));
  }

  /// Null for a kernel that this machine cannot run, which is then left out.
  KernelRunner* load(const Workload& kernel) {
    try {
      KernelRunner& runner = cpu_.load(kernel);
      kernels_run_.insert(kernel.name);
      return &runner;
    } catch (const KernelFailure&) {
      throw;
    } catch (const Error& error) {
      skipped_.insert(fmt::format("kernel {} is skipped: {}", kernel.name, error.what()));
      return nullptr;
    }
  }

  /// Calls `visit` with runs of the codes that have this status, so many at a time.
  void count_codes(KernelRunner& runner, std::string_view status, std::optional<int> counter,
                   const std::function<void(KernelRuns&, std::span<ScannedCode* const>)>& visit) {
    std::vector<ScannedCode*> chosen;
    for (ScannedCode& code : codes_) {
      const bool tried_there = counter && code.event.counters == bit(*counter);
      if (code.status == status && !tried_there) chosen.push_back(&code);
    }
    for (std::size_t first = 0; first < chosen.size(); first += events_at_once) {
      const auto some = std::span(chosen).subspan(first, std::min(events_at_once, chosen.size() - first));
      std::vector<Event> events;
      for (const ScannedCode* code : some) events.push_back(counter ? on_counter(code->event, *counter) : code->event);
      KernelRuns runs(cpu_, runner, std::move(events), {.step = runner.iterations_in(shortest_scan_run)});
      visit(runs, some);
    }
  }

  void on_each_kernel(const std::string& step, const std::function<void(const Workload&)>& action) {
    for (const Workload& kernel : kernels_) {
      std::ignore = steps_.take(step + kernel.name, [&] {
        action(kernel);
        return Value();
      });
    }
  }

  /// One short run tells whether a code counts at all: on its first counter, and then on each of the others.
  void screen(const Workload& kernel) {
    if (std::none_of(codes_.begin(), codes_.end(), [](auto& code) { return code.status.empty(); })) return;
    KernelRunner* runner = load(kernel);
    if (runner == nullptr) return;
    screen(*runner, std::nullopt);
    for (const int counter : set_bits(cpu_.programs_registers() ? cpu_.sound_counters() : 0)) screen(*runner, counter);
  }

  void screen(KernelRunner& runner, std::optional<int> counter) {
    count_codes(runner, "", counter, [&](KernelRuns& runs, auto codes) {
      runs.glance();
      for (std::size_t i = 0; i < codes.size(); ++i) {
        ScannedCode& code = *codes[i];
        if (!runs.lost(i).empty()) {
          lose(code, runs.lost(i));
        } else if (runs.first_count(i) != 0) {
          code.status = "counts";
          if (counter) code.event = on_counter(code.event, *counter);
        }
      }
    });
  }

  void call_silent(ScannedCode& code) const {
    if (kernels_run_.empty()) return lose(code, "no kernel could run");
    if (!cpu_.programs_registers())
      return lose(code, "silent on the counter that perf chose; the others need --access msr");
    code.status = "silent";
    code.detail = "on counters " + format_list(set_bits(cpu_.sound_counters()));
  }

  void take_signatures(const Workload& kernel) {
    KernelRunner* runner = load(kernel);
    if (runner == nullptr) return;
    signed_kernels_.push_back(kernel.name);
    count_codes(*runner, "counts", std::nullopt, [&](KernelRuns& runs, auto codes) {
      runs.add_rounds(3);
      for (std::size_t i = 0; i < codes.size(); ++i) {
        if (!runs.lost(i).empty()) lose(*codes[i], runs.lost(i));
        const Slope slope = runs.lost(i).empty() ? runs.slope(i) : Slope{};
        codes[i]->signature.push_back(slope.value > std::max(least_rate, slope.error) ? slope.value : 0);
      }
    });
  }

  /// Among the like, a factor of 1 is the better explanation.
  [[nodiscard]] std::pair<const ScannedCode*, Likeness> most_like(const ScannedCode& code,
                                                                  std::span<const ScannedCode* const> known) const {
    const auto merit = [](const Likeness& one) { return one.similarity - 0.01 * std::abs(std::log(one.factor)); };
    std::pair<const ScannedCode*, Likeness> best{nullptr, {}};
    for (const ScannedCode* other : known) {
      if (other->config == code.config) continue;
      const Likeness found = likeness(code.signature, other->signature);
      if (found.similarity >= least_similarity && merit(found) > merit(best.second)) best = {other, found};
    }
    return best;
  }

  [[nodiscard]] std::vector<Value> row_of(const ScannedCode& code, std::span<const ScannedCode* const> known) const {
    const bool counts = code.status == "counts";
    const auto [like, how] = most_like(code, counts ? known : known.first(0));
    Value::Map signature;
    for (std::size_t i = 0; counts && i < code.signature.size(); ++i)
      signature.emplace_back(signed_kernels_[i], code.signature[i]);
    std::string detail = code.detail;
    if (counts) {
      const auto most = std::max_element(code.signature.begin(), code.signature.end());
      detail = most != code.signature.end() && *most > 0
                   ? fmt::format("most on {}: {:.4g}", signed_kernels_[most - code.signature.begin()], *most)
                   : "it counts, but not with the iterations of any kernel";
    }
    return {fmt::format("r{:04x}", code.config),
            code.status,
            Value::or_null(code.known_as),
            like != nullptr ? like->known_as : Value(),
            like != nullptr ? how.factor : Value(),
            like != nullptr ? how.similarity : Value(),
            counts && cpu_.programs_registers() ? Value(std::countr_zero(code.event.counters)) : Value(),
            detail,
            signature};
  }

  [[nodiscard]] Result report(std::size_t scanned) const {
    Table all{"scan",
              {{"code"},
               {"status"},
               {"known_as"},
               {"resembles"},
               {"factor"},
               {"similarity", Show::percent},
               {"counter", Show::sparse},
               {"detail"},
               {"signature", Show::hidden}}};
    Table shown{"", all.columns};
    all.in_terminal = shown.in_csv = false;
    std::vector<const ScannedCode*> known;
    for (const ScannedCode& code : codes_) {
      if (code.status == "counts" && !code.known_as.empty()) known.push_back(&code);
    }
    std::map<std::string, int> tally;
    for (const ScannedCode& code : std::span(codes_).first(scanned)) {
      all.rows.push_back(row_of(code, known));
      const bool worth_a_row = code.status != "silent" && code.status != "not-measured";
      if (worth_a_row) shown.rows.push_back(all.rows.back());
      ++tally[worth_a_row ? code.status : fmt::format("{} ({})", code.status, code.detail)];
    }
    Result result{.heading = {fmt::format("{} codes on {} kernels", scanned, kernels_run_.size())},
                  .tables = {all, shown}};
    result.notes.assign(skipped_.begin(), skipped_.end());
    const auto was_measured = [](const ScannedCode& code) {
      return code.status == "counts" || code.status == "silent";
    };
    if (std::none_of(codes_.begin(), codes_.end(), was_measured)) {
      result.command_status = static_cast<int>(Fault::refused);
      result.notes.push_back("no code could be measured: " + codes_.front().detail);
    }
    for (const auto& [status, number] : tally) result.heading.push_back(fmt::format("{:>6} {}", number, status));
    return result;
  }

  KernelCpu& cpu_;
  Steps& steps_;
  std::vector<Workload> kernels_;
  std::vector<ScannedCode> codes_;  ///< Those scanned, then the documented events that they are compared with.
  std::vector<std::string> signed_kernels_;
  std::set<std::string> kernels_run_;
  std::set<std::string> skipped_;
};

}  // namespace

std::vector<std::uint64_t> parse_scan(std::string_view text) {
  std::vector<std::uint64_t> configs{0};
  for (const auto& [index, list] : lists_by_field(text)) {
    const Field& field = scanned_fields.at(index);
    const std::vector<std::uint64_t> values = parse_value_list(list, field.name, 0, field.max());
    if (configs.size() * values.size() > max_scanned_codes)
      bad_input("a scan takes at most {} codes", max_scanned_codes);
    std::vector<std::uint64_t> more;
    for (const std::uint64_t config : configs) {
      for (const std::uint64_t value : values) more.push_back(field.set(config, value));
    }
    configs = std::move(more);
  }
  return configs;
}

Likeness likeness(const Signature& found, const Signature& known) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] > 0 && known[i] > 0) ratios.push_back(found[i] / known[i]);
  }
  if (ratios.empty()) return {};
  const double factor = median_of(ratios);
  // Each kernel weighs the same, or the slowest would decide for every event that counts cycles.
  double distance = 0, kernels = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double both = found[i] + factor * known[i];
    if (both == 0) continue;
    distance += std::abs(found[i] - factor * known[i]) / both;
    ++kernels;
  }
  return {1 - distance / kernels, factor};
}

Result scan_codes(KernelCpu& cpu, Steps& steps, std::span<const Workload> kernels, std::span<const std::uint64_t> codes,
                  std::span<const Event> documented) {
  return Scan(cpu, steps, kernels).run(codes, documented);
}

}  // namespace pmukit
