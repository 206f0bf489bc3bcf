#include "pmukit/tools/validate/claims.hpp"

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
    file.allow_only({"base", "roles", "kernel", "claim", "relation", "question"});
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
  }

  void read_claims(const Toml& file, bool required) {
    required_ = required;
    for (const Toml& table : file.items("claim")) read_count(table);
    for (const Toml& table : file.items("relation")) read_relation(table);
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

  void add_count(Claim& claim, const Toml& place, std::string_view kernel, std::optional<double> expected) {
    if (++counts_ > max_claimed_counts) place.fail(fmt::format("claims may have {} counts in all", max_claimed_counts));
    const std::string name = lower(trim(kernel));
    const std::size_t colon = name.find(':');
    at_line(place, [&] {
      if (!set_.kernels.contains(name)) std::ignore = kernel_named(name.substr(0, colon));
      if (colon != std::string::npos) std::ignore = parse_workload_size(name.substr(colon + 1));
    });
    claim.counts.push_back({name, expected});
  }

  [[nodiscard]] std::string read_sum(const Toml& value) const {
    for (const std::string_view term : split(value.text(), '+')) {
      if (term.empty()) value.fail("an event is missing");
      if (term.starts_with('$') && !known_roles_.contains(role_of(term)))
        value.fail(fmt::format("no [[roles]] table defines '${}'", role_of(term)));
    }
    return std::string(trim(value.text()));
  }

  [[nodiscard]] Claim read_common(const Toml& table, Claim::Form form, const Toml& event) const {
    Claim claim{.form = form, .event = read_sum(event)};
    claim.name = table.text_or("name", claim.event.substr(claim.event.starts_with('$') ? 1 : 0));
    if (const Toml* tolerance = table.find("tolerance")) claim.tolerance = real_within(*tolerance, 0, 1);
    for (const Toml& need : table.items("needs")) {
      claim.conditions.push_back(
          Condition(parse_choice(need.text(), need.place() + ": a condition",
                                 {"prefetchers-off", "huge-pages", "single-thread", "one-core", "registers"})));
    }
    claim.less_idle = table.flag_or("less_idle", false);
    claim.indicative = table.flag_or("indicative", false);
    claim.required = required_;
    claim.place = table.place();
    return claim;
  }

  void keep(const Toml& table, Claim claim) {
    if (claim.counts.empty()) table.fail("it names no kernel");
    if (applies(table)) set_.claims.push_back(std::move(claim));
  }

  void read_count(const Toml& table) {
    table.allow_only({"name", "event", "counts", "tolerance", "needs", "less_idle", "indicative", "cores", "except"});
    Claim claim = read_common(table, Claim::Form::count, table.at("event"));
    for (const Toml& count : table.at("counts").members())
      add_count(claim, count, count.key(), real_within(count, 0, 1e12));
    keep(table, std::move(claim));
  }

  void read_relation(const Toml& table) {
    table.allow_only({"name", "event", "equals", "times", "every_counter", "same_pass", "kernels", "tolerance", "needs",
                      "less_idle", "indicative", "cores", "except"});
    const bool every_counter = table.flag_or("every_counter", false);
    if (every_counter == (table.find("equals") != nullptr))
      table.fail("a relation has either 'equals' or 'every_counter'");
    Claim claim =
        read_common(table, every_counter ? Claim::Form::every_counter : Claim::Form::relation, table.at("event"));
    if (every_counter) claim.conditions.push_back(Condition::registers);
    if (!every_counter) claim.other = read_sum(table.at("equals"));
    claim.name =
        table.text_or("name", every_counter ? claim.name + " on every counter" : claim.event + " = " + claim.other);
    claim.same_pass = table.flag_or("same_pass", false) && !every_counter;
    const double times = table.find("times") != nullptr ? real_within(table.at("times"), 0, 1e12) : 1;
    for (const Toml& kernel : table.at("kernels").items()) add_count(claim, kernel, kernel.text(), times);
    keep(table, std::move(claim));
  }

  void read_question(const Toml& table) {
    table.allow_only({"name", "text", "event", "over", "kernel", "without", "same_pass", "answers", "needs",
                      "less_idle", "cores", "except"});
    Claim claim = read_common(table, Claim::Form::question, table.at("event"));
    claim.question = table.at("text").text();
    if (const Toml* over = table.find("over")) claim.other = read_sum(*over);
    claim.same_pass = table.flag_or("same_pass", false);
    claim.without = Omission(parse_choice(table.text_or("without", "none"), table.place() + ": without",
                                          {"none", "pebs-enable", "low-bit", "high-bit", "aux-event"}));
    if (claim.without != Omission::none) claim.conditions.push_back(Condition::registers);
    for (const Toml& answer : table.members("answers")) {
      if (answer.items().size() != 2) answer.fail("an answer is a range, [FROM, TO]");
      claim.answers.push_back({answer.key(), answer.items()[0].real(), answer.items()[1].real()});
    }
    add_count(claim, table.at("kernel"), table.at("kernel").text(), std::nullopt);
    keep(table, std::move(claim));
  }

  Lineage core_;
  ClaimSet set_;
  std::set<std::string> known_roles_;
  std::size_t counts_ = 0;
  bool required_ = false;
};

}  // namespace

std::optional<std::vector<std::string>> ClaimSet::terms_of(std::string_view sum) const {
  std::vector<std::string> terms;
  for (const std::string_view term : sum.empty() ? std::vector<std::string_view>() : split(sum, '+')) {
    if (!term.starts_with('$')) {
      terms.emplace_back(term);
      continue;
    }
    const auto role = roles.find(role_of(term));
    if (role == roles.end() || role->second.empty()) return std::nullopt;
    const std::string modifiers(term.substr(role->first.size() + 1));
    for (const std::string_view event : split(role->second, '+')) {
      std::vector<std::string> spellings;
      for (const std::string_view spelling : split(event, '|')) spellings.push_back(std::string(spelling) + modifiers);
      terms.push_back(join(spellings, "|"));
    }
  }
  return terms;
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
