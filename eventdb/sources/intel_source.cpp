// Intel's event lists, read as they are published.
#include <simdjson.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The entries of a list, which live as long as the parser. Lists before 2022 are the bare array.
simdjson::dom::array parse_list(simdjson::dom::parser& parser, std::string_view text, const std::string& origin) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  simdjson::dom::element root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    bad_input("{} is not valid JSON ({}). Get it again with `pmukit events fetch`", origin,
              simdjson::error_message(error));
  }
  simdjson::dom::array entries;
  if ((root.is_array() ? root.get(entries) : root["Events"].get(entries)) != simdjson::SUCCESS) {
    bad_input("{} is not one of Intel's event lists: it has no array 'Events'", origin);
  }
  return entries;
}

/// Some lists spell `OFFCORE_RESPONSE.A.B` as `OFFCORE_RESPONSE:request=A:response=B`.
std::string dotted_name(std::string_view listed) {
  std::string name(trim(listed));
  for (const std::string_view key : {":request=", ":response="}) {
    if (const std::size_t at = name.find(key); at != std::string::npos) name.replace(at, key.size(), ".");
  }
  return name;
}

class IntelSource : public Source {
 public:
  IntelSource(std::string path, bool for_boxes) : path_(std::move(path)), for_boxes_(for_boxes) {}

  [[nodiscard]] std::string_view kind() const override { return intel_source; }
  [[nodiscard]] bool for_boxes() const override { return for_boxes_; }

  std::optional<Definition> find(std::string_view name) override {
    load();
    const auto index = index_.find(name);
    if (!index) return std::nullopt;
    Definition definition{.name = index_.name(*index), .place = path_};
    for (const auto member : entries_[*index]) {
      const std::string value =
          member.value.is_string() ? std::string(member.value.get_string().value()) : simdjson::minify(member.value);
      if (member.key == "BriefDescription") {
        definition.description = value;
      } else if (member.key == "PublicDescription") {
        definition.details = value;
      } else if (!member.value.is_null()) {
        definition.listed.emplace(member.key, value);
      }
    }
    for (const char* key : {"EventCode", for_boxes_ ? "Unit" : "UMask"}) {
      if (!definition.listed.contains(key)) bad_input("{}: {} has no {}", path_, definition.name, key);
    }
    if (for_boxes_) definition.unit = definition.listed.at("Unit");
    return definition;
  }

  std::vector<std::string> names(std::string_view prefix) override {
    load();
    return index_.starting_with(prefix);
  }

  std::vector<std::string> names_with_code(std::uint8_t code) override {
    load();
    std::vector<std::string> found;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      std::string_view codes;
      if (entries_[i]["EventCode"].get(codes) != simdjson::SUCCESS) continue;
      for (const std::string_view one : split(codes, ',')) {
        // Code 0 labels a fixed counter, whose event has another code on a general one.
        if (to_number(one) == code || (!for_boxes_ && to_number(one) == 0U)) found.push_back(index_.name(i));
      }
    }
    return found;
  }

 private:
  void load() {
    if (loaded_) return;
    for (const simdjson::dom::element element : parse_list(parser_, read_file(path_), path_)) {
      std::string_view name;
      if (element["EventName"].get(name) != simdjson::SUCCESS) bad_input("{}: an event has no EventName", path_);
      entries_.push_back(element.get_object().value());
      index_.add(dotted_name(name));
    }
    loaded_ = true;
  }

  std::string path_;
  bool for_boxes_;
  bool loaded_ = false;
  simdjson::dom::parser parser_;
  std::vector<simdjson::dom::object> entries_;
  NameIndex index_;
};

}  // namespace

std::string perfmon_folder(const std::string& given) {
  if (!given.empty()) return given;
  if (const char* folder = getenv("PMUKIT_PERFMON"); folder != nullptr && *folder != '\0') return folder;
  if (const char* folder = getenv("XDG_DATA_HOME"); folder != nullptr && *folder != '\0') {
    return std::string(folder) + "/pmukit/perfmon";
  }
  const auto user = invoking_user();
  const char* home = user ? user->home.c_str() : getenv("HOME");
  return fmt::format("{}/.local/share/pmukit/perfmon", home != nullptr ? home : "");
}

std::vector<EventList> event_lists(std::string_view mapfile, const std::string& origin, const CpuModel& model) {
  enum Column { id, version, file, kind, core_type, native_id };
  const auto rows = lines(mapfile);
  const auto header = std::find_if(rows.begin(), rows.end(), [](std::string_view row) { return !row.empty(); });
  if (header == rows.end() || lower(*header).find("family-model") > 1) {
    bad_input("{} is not Intel's mapfile: it does not start with 'Family-model'", origin);
  }
  std::vector<EventList> lists;
  for (auto row = header + 1; row != rows.end(); ++row) {
    if (row->empty()) continue;
    auto cells = split(*row, ',');
    for (std::string_view& cell : cells) {
      if (cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"')) cell = cell.substr(1, cell.size() - 2);
    }
    const auto place = [&] { return fmt::format("{}:{}", origin, row - rows.begin() + 1); };
    if (cells.size() <= kind) bad_input("{}: a row needs at least 4 columns, separated by commas", place());
    if (!model_matches(cells[id], model)) continue;
    const std::string type = lower(cells[kind]);
    if (type != "core" && type != "hybridcore" && !type.starts_with("uncore")) continue;
    const std::string_view path = cells[file].substr(cells[file].starts_with('/') ? 1 : 0);
    const auto steps = split(path, '/');
    if (std::any_of(steps.begin(), steps.end(), [](auto step) { return step.empty() || step == ".."; })) {
      bad_input("{}: '{}' is not a file below the mapfile's folder", place(), cells[file]);
    }
    EventList& list = lists.emplace_back(EventList{std::string(path), type.starts_with("uncore")});
    if (type == "hybridcore" && cells.size() > native_id) {
      list.type = {static_cast<int>(parse_number(cells[core_type], place() + ": core type", 0, 0xff)),
                   static_cast<int>(parse_number(cells[native_id], place() + ": native ID", 0, 0xffffff))};
    }
  }
  std::stable_partition(lists.begin(), lists.end(),
                        [](const EventList& list) { return list.path.find("experimental") == std::string::npos; });
  return lists;
}

std::size_t count_listed_events(const std::string& text, const std::string& origin) {
  simdjson::dom::parser parser;
  return parse_list(parser, text, origin).size();
}

void add_intel_sources(SourceList& sources, const std::string& given_folder, const CpuModel& model, CoreType type) {
  const std::string folder = perfmon_folder(given_folder);
  const std::string path = fmt::format("{}/{}", folder, mapfile_name);
  const char* variable = getenv("PMUKIT_PERFMON");
  const bool asked_for = !given_folder.empty() || (variable != nullptr && *variable != '\0');
  const std::optional<std::string> mapfile = try_read_file(path);
  if (!mapfile && asked_for) {
    bad_input("cannot read {}: {}. The folder must be one like intel/perfmon; `pmukit events fetch` fills one", path,
              error_text(errno));
  }
  if (!mapfile) return;
  // A hybrid part with its E cores off reports no type.
  if (type.type == 0) type.type = CoreType::performance;
  for (const EventList& list : event_lists(*mapfile, path, model)) {
    const bool other_type =
        list.type.type != type.type || (type.native_id != 0 && list.type.native_id != type.native_id);
    const std::string file = folder + "/" + list.path;
    if ((list.type.type != 0 && other_type) || access(file.c_str(), F_OK) != 0) continue;
    sources.push_back(std::make_unique<IntelSource>(file, list.for_boxes));
  }
}

}  // namespace pmukit
