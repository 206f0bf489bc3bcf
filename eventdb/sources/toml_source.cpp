// Events in TOML: the user's and the built-in ones have one format.
#include <algorithm>
#include <functional>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// `{ event = 0x51, umask = 1, ... }`: every key that is not about the event is a term of it.
void read_event_table(const Toml& table, Definition& definition) {
  std::vector<std::string> terms;
  for (const Toml& member : table.members()) {
    const std::string key = lower(member.key());
    if (key == "description") {
      definition.description = member.text();
    } else if (key == "counters") {
      definition.counters = read_counter_list(member);
    } else if (key == "taken_alone") {
      definition.taken_alone = member.flag();
    } else if (key == "is") {
      definition.text = member.text();
    } else if (key == "withheld") {
      definition.withheld = member.text();
    } else if (member.is_table()) {
      member.fail(fmt::format("put a name with a dot in quotes: \"{}.{}\"", table.key(), member.key()));
    } else if (key != "unit") {
      const std::string value = member.scalar();
      terms.push_back(fmt::format("{}={}", key, value == "true" ? "1" : value == "false" ? "0" : value));
    }
  }
  if (terms.empty() == (definition.text.empty() && definition.withheld.empty())) {
    table.fail(fmt::format("'{}' needs either fields such as 'event' and 'umask', or 'is'", table.key()));
  }
  if (!terms.empty()) definition.text = fmt::format("{}/{}/", table.text_or("unit", "cpu"), join(terms, ","));
}

Definition read_definition(const Toml& entry) {
  Definition definition{.name = entry.key(), .place = entry.place()};
  if (entry.is_table()) {
    read_event_table(entry, definition);
    return definition;
  }
  const auto items = entry.items();
  if (items.empty() || items.size() > 2 || items.front().text().empty()) {
    entry.fail(fmt::format("'{}' must be \"EVENT\" or [\"EVENT\", \"description\"]", entry.key()));
  }
  definition.text = items.front().text();
  if (items.size() == 2) definition.description = items.back().text();
  return definition;
}

class TomlSource : public Source {
 public:
  using Loader = std::function<Toml()>;

  TomlSource(std::string_view kind, bool for_boxes, Loader loader)
      : kind_(kind), for_boxes_(for_boxes), loader_(std::move(loader)) {}

  [[nodiscard]] std::string_view kind() const override { return kind_; }
  [[nodiscard]] bool for_boxes() const override { return for_boxes_; }

  std::optional<Definition> find(std::string_view name) override {
    load();
    const auto index = index_.find(name);
    return index ? std::optional(definitions_[*index]) : std::nullopt;
  }

  std::vector<std::string> names(std::string_view prefix) override {
    load();
    return index_.starting_with(prefix);
  }

  void load() {
    if (!loader_) return;
    const Toml file = loader_();
    loader_ = nullptr;
    file.allow_only({"models", "except", "events", "withheld"});
    for (const Toml& entry : file.members("events")) definitions_.push_back(read_definition(entry));
    for (const Toml& entry : file.items("withheld")) {
      entry.allow_only({"reason", "names"});
      for (const std::string_view name : words(entry.at("names").text())) {
        definitions_.push_back({.name = std::string(name), .withheld = entry.at("reason").text()});
      }
    }
    for (const Definition& definition : definitions_) index_.add(definition.name);
  }

 private:
  std::string_view kind_;
  bool for_boxes_;
  Loader loader_;
  std::vector<Definition> definitions_;
  NameIndex index_;
};

}  // namespace

void add_user_sources(SourceList& sources, const std::vector<std::string>& paths, const CpuModel& model,
                      const CoreRules& rules) {
  std::vector<std::string> all = paths;
  const DataFolder folder({}, "events");
  for (const std::string& name : folder.user_names()) {
    all.push_back(fmt::format("{}/events/{}.toml", config_folder(), name));
  }
  if (all.empty()) return;
  const Lineage lineage(model, rules.core.generation);
  std::ptrdiff_t in_front = 0;
  // These are read at once: a mistake in a file that the user wrote must not pass unseen.
  for (const std::string& path : all) {
    Toml file = Toml::load(path);
    const bool for_all = file.items("models").empty() && !lineage.excepted(file);
    const auto kinship = lineage.kinship(file, "models");
    if (!for_all && !kinship) continue;
    auto source = std::make_unique<TomlSource>(user_source, false, [&file] { return std::move(file); });
    source->load();
    if (kinship && kinship->inherited) source->inherited_from = "a relative that " + path + " names";
    // Codes written for an older relative must not hide what is known about this CPU itself.
    sources.insert(kinship && kinship->inherited ? sources.end() : sources.begin() + in_front++, std::move(source));
  }
}

void add_built_in_sources(SourceList& sources, const CoreRules& rules) {
  for (const bool for_boxes : {false, true}) {
    for (const std::string& name : for_boxes ? rules.box_event_files : rules.event_files) {
      sources.push_back(std::make_unique<TomlSource>(built_in_source, for_boxes, [name] {
        const std::string path = fmt::format("events/{}.toml", name);
        for (const DataFile& file : eventdb_data()) {
          if (file.path == path) return Toml::parse(file.text, path);
        }
        bad_input("a file of cpus/ names the events '{}', which are not built in", name);
      }));
      const bool holds_here = name == "architectural" || name == rules.core.generation;
      if (rules.unconfirmed_names && !holds_here) sources.back()->inherited_from = "the built-in names of " + name;
    }
  }
}

}  // namespace pmukit
