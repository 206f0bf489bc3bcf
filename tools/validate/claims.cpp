#include "pmukit/tools/validate/claims.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_claimed_counts = 10'000;

double real_within(const Toml& value, double least, double most) {
  const double number = value.real();
  if (!(number >= least && number <= most))
    value.fail(fmt::format("'{}' must be from {} to {}", value.key(), least, most));
  return number;
}

/// `$loads` of `$loads:c1`; empty for an event.
std::string role_of(std::string_view term) {
  return term.starts_with('$') ? lower(term.substr(1, term.find(':') - 1)) : "";
}

class ClaimReader {
 public:
  explicit ClaimReader(Lineage core) : core_(std::move(core)) {}

  /// Roles and kernels, which the claims of every file may use.
  void read_definitions(const Toml& file) {
    file.allow_only({"base", "roles", "kernel", "claim", "relation", "question", "defaults", "exercises"});
    for (const Toml& block : file.items("roles")) {
      const bool ours = applies(block);
      for (const Toml& role : block.members()) {
        if (equal_ignoring_case(role.key(), "cores") || equal_ignoring_case(role.key(), "except")) continue;
        known_roles_.insert(lower(role.key()));
        if (role.text().find('$') != std::string::npos) role.fail("a role stands for events, not for other roles");
        if (ours) set_.roles[lower(role.key())] = role.text();
      }
    }
    for (const Toml& kernel : file.members("kernel")) read_kernel(kernel);
    // Those of a later file, a user's, go before the others.
    auto place = set_.exercises.begin();
    for (const Toml& pattern : file.members("exercises")) {
      std::vector<std::string> kernels;
      for (const Toml& kernel : pattern.items()) kernels.push_back(kernel_name(kernel, kernel.text()));
      place = std::next(set_.exercises.emplace(place, pattern.key(), std::move(kernels)));
    }
  }

  void read_claims(const Toml& file, bool required) {
    required_ = required;
    const Toml* defaults = file.find("defaults");
    if (defaults != nullptr)
      defaults->allow_only({"cores", "except", "basis", "if_listed", "tolerance", "needs", "less_idle", "indicative"});
    const auto with_defaults = [&](Toml table) {
      if (defaults != nullptr) table.inherit(*defaults);
      return table;
    };
    for (const Toml& table : file.items("claim")) read_count(with_defaults(table));
    for (const Toml& table : file.items("relation")) read_relation(with_defaults(table));
    for (const Toml& table : file.items("question")) read_question(table);
  }

  ClaimSet take() { return std::move(set_); }

 private:
  [[nodiscard]] bool applies(const Toml& table) const { return core_.applies(table, "cores"); }

  void read_kernel(const Toml& table) {
    table.allow_only({"asm", "init", "size", "unroll"});
    const std::string name = lower(table.key());
    const auto same = [&](const Kernel& kernel) { return kernel.name == name; };
    if (std::any_of(built_in_kernels().begin(), built_in_kernels().end(), same) || name.find(':') != std::string::npos)
      table.fail(fmt::format("'{}' is the name of a built-in kernel, or has a colon", name));
    AssemblyText text{table.at("asm").text(), table.text_or("init", "")};
    text.unroll = table.number_or("unroll", text.unroll, max_unroll);
    if (const Toml* size = table.find("size"))
      at_line(*size, [&] { text.bytes = parse_workload_size(size->scalar()); });
    set_.kernels[name] = text;
  }

  template <typename Action>
  static void at_line(const Toml& value, Action action) {
    try {
      action();
    } catch (const Error& error) {
      value.fail(error.what());
    }
  }

  [[nodiscard]] std::string kernel_name(const Toml& place, std::string_view kernel) const {
    std::string name = lower(trim(kernel));
    const std::size_t colon = name.find(':');
    at_line(place, [&] {
      if (!set_.kernels.contains(name)) std::ignore = kernel_named(name.substr(0, colon));
      if (colon != std::string::npos) std::ignore = parse_workload_size(name.substr(colon + 1));
    });
    return name;
  }

  void add_count(Claim& claim, const Toml& place, Claim::Count count) {
    if (++counts_ > max_claimed_counts) place.fail(fmt::format("claims may have {} counts in all", max_claimed_counts));
    count.kernel = kernel_name(place, count.kernel);
    claim.counts.push_back(std::move(count));
  }

  [[nodiscard]] std::string read_sum(const Toml& value) const {
    for (const Claim::Term& term : split_sum(value.text())) {
      for (const std::string& spelling : term.spellings) {
        if (spelling.empty()) value.fail("an event is missing");
        if (!spelling.starts_with('$')) continue;
        if (term.spellings.size() > 1) value.fail("a role cannot stand beside '|'");
        if (!known_roles_.contains(role_of(spelling)))
          value.fail(fmt::format("no [[roles]] table defines '${}'", role_of(spelling)));
      }
    }
    return std::string(trim(value.text()));
  }

  [[nodiscard]] Claim read_common(const Toml& table, Claim::Form form, const Toml& event) const {
    Claim claim{.form = form, .event = read_sum(event)};
    claim.name = table.text_or("name", claim.event.substr(claim.event.starts_with('$') ? 1 : 0));
    if (const Toml* tolerance = table.find("tolerance")) claim.tolerance = real_within(*tolerance, 0, 1);
    for (const Toml& need : table.items("needs")) {
      claim.conditions.push_back(
          Condition(parse_choice(need.text(), need.place() + ": a condition", condition_names())));
    }
    claim.less_idle = table.flag_or("less_idle", false);
    claim.indicative = table.flag_or("indicative", false);
    claim.if_listed = table.flag_or("if_listed", false);
    claim.basis = table.text_or("basis", claim.basis);
    claim.required = required_;
    claim.place = table.place();
    return claim;
  }

  void keep(const Toml& table, Claim claim) {
    if (claim.counts.empty()) table.fail("it names no kernel");
    if (applies(table)) set_.claims.push_back(std::move(claim));
  }

  void read_count(const Toml& table) {
    table.allow_only({"name", "event", "counts", "at_most", "at_least", "tolerance", "needs", "less_idle", "indicative",
                      "cores", "except", "basis", "if_listed"});
    Claim claim = read_common(table, Claim::Form::count, table.at("event"));
    for (const auto& [key, bound] :
         {std::pair("at_least", Bound::at_least), {"counts", Bound::exactly}, {"at_most", Bound::at_most}}) {
      for (const Toml& count : table.members(key))
        add_count(claim, count, {count.key(), real_within(count, 0, 1e12), bound});
    }
    keep(table, std::move(claim));
  }

  void read_relation(const Toml& table) {
    table.allow_only({"name", "event", "equals", "at_most", "times", "every_counter", "same_pass", "kernels",
                      "tolerance", "needs", "less_idle", "indicative", "cores", "except", "basis", "if_listed"});
    const bool every_counter = table.flag_or("every_counter", false);
    const Toml* at_most = table.find("at_most");
    const std::array given{every_counter, table.find("equals") != nullptr, at_most != nullptr};
    if (std::count(given.begin(), given.end(), true) != 1)
      table.fail("a relation has one of 'at_most', 'equals' or 'every_counter'");
    const Bound bound = at_most != nullptr ? Bound::at_most : Bound::exactly;
    Claim claim =
        read_common(table, every_counter ? Claim::Form::every_counter : Claim::Form::relation, table.at("event"));
    if (every_counter) claim.conditions.push_back(Condition::registers);
    if (!every_counter) claim.other = read_sum(at_most != nullptr ? *at_most : table.at("equals"));
    claim.name =
        table.text_or("name", every_counter ? claim.name + " on every counter"
                                            : fmt::format("{} {} {}", claim.event, to_string(bound), claim.other));
    claim.same_pass = table.flag_or("same_pass", false) && !every_counter;
    const double times = table.find("times") != nullptr ? real_within(table.at("times"), 0, 1e12) : 1;
    for (const Toml& kernel : table.at("kernels").items()) add_count(claim, kernel, {kernel.text(), times, bound});
    keep(table, std::move(claim));
  }

  void read_question(const Toml& table) {
    table.allow_only({"name", "text", "event", "over", "kernel", "without", "same_pass", "answers", "needs",
                      "less_idle", "cores", "except"});
    Claim claim = read_common(table, Claim::Form::question, table.at("event"));
    claim.question = table.at("text").text();
    claim.basis = "open question";
    if (const Toml* over = table.find("over")) claim.other = read_sum(*over);
    claim.same_pass = table.flag_or("same_pass", false);
    claim.without = Omission(parse_choice(table.text_or("without", "none"), table.place() + ": without",
                                          {"none", "pebs-enable", "low-bit", "high-bit", "aux-event", "memory-group"}));
    if (claim.without != Omission::none) claim.conditions.push_back(Condition::registers);
    for (const Toml& answer : table.members("answers")) {
      if (answer.items().size() != 2) answer.fail("an answer is a range, [FROM, TO]");
      claim.answers.push_back({answer.key(), answer.items()[0].real(), answer.items()[1].real()});
    }
    add_count(claim, table.at("kernel"), {table.at("kernel").text()});
    keep(table, std::move(claim));
  }

  Lineage core_;
  ClaimSet set_;
  std::set<std::string> known_roles_;
  std::size_t counts_ = 0;
  bool required_ = false;
};

}  // namespace

const std::vector<std::string>& condition_names() {
  static const std::vector<std::string> names{"prefetchers-off", "huge-pages", "single-thread", "one-core",
                                              "registers"};
  return names;
}

std::vector<Claim::Term> split_sum(std::string_view sum) {
  constexpr std::string_view minus = " - ";
  std::vector<Claim::Term> terms;
  for (std::string_view rest : split(sum, '+')) {
    for (int sign = 1;; sign = -1) {
      const std::size_t end = rest.find(minus);
      const std::vector<std::string_view> spellings = split(rest.substr(0, end), '|');
      terms.push_back({{spellings.begin(), spellings.end()}, sign});
      if (end == std::string_view::npos) break;
      rest.remove_prefix(end + minus.size());
    }
  }
  return terms;
}

std::optional<std::vector<Claim::Term>> ClaimSet::terms_of(std::string_view sum) const {
  std::vector<Claim::Term> terms;
  for (const Claim::Term& term : sum.empty() ? std::vector<Claim::Term>() : split_sum(sum)) {
    const std::string& first = term.spellings.front();
    if (!first.starts_with('$')) {
      terms.push_back(term);
      continue;
    }
    const auto role = roles.find(role_of(first));
    if (role == roles.end() || role->second.empty()) return std::nullopt;
    for (Claim::Term& played : split_sum(role->second)) {
      for (std::string& spelling : played.spellings) spelling += first.substr(role->first.size() + 1);
      terms.push_back({played.spellings, played.sign * term.sign});
    }
  }
  return terms;
}

std::vector<std::string> ClaimSet::kernels_that_exercise(const std::string& event) const {
  for (const auto& [pattern, names] : exercises) {
    if (fnmatch(pattern.c_str(), event.c_str(), FNM_CASEFOLD) == 0) return names;
  }
  return {};
}

ClaimSet load_claims(const Lineage& core, std::span<const std::string> files) {
  const DataFolder folder(validate_data(), "claims");
  std::vector<std::string> names = folder.names();
  // A user's roles come last, and so win.
  const auto& own = folder.user_names();
  std::stable_partition(names.begin(), names.end(),
                        [&](const auto& name) { return std::count(own.begin(), own.end(), name) == 0; });
  std::vector<Toml> all;
  all.reserve(names.size() + files.size());
  for (const std::string& name : names) all.push_back(folder.load(name));
  for (const std::string& path : files) all.push_back(Toml::load(path));
  ClaimReader reader(core);
  for (const Toml& file : all) reader.read_definitions(file);
  for (const Toml& file : std::span(all).subspan(files.empty() ? 0 : names.size()))
    reader.read_claims(file, !files.empty());
  return reader.take();
}

}  // namespace pmukit
