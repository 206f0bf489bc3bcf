// Intel's event lists, read as they are published.
#include <fcntl.h>
#include <simdjson.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"

namespace pmukit {
namespace {

void check_json(simdjson::error_code error, const std::string& origin) {
  if (error == simdjson::SUCCESS) return;
  if (error == simdjson::NO_SUCH_FIELD || error == simdjson::INCORRECT_TYPE) {
    bad_input("{} is not one of Intel's event lists, which have an array 'Events' of objects", origin);
  }
  bad_input("{} is not valid JSON ({}). Get it again with `pmukit events fetch`", origin,
            simdjson::error_message(error));
}

/// The text of each entry of a list, which simdjson's padding must follow. Lists before 2022 are the bare array.
std::vector<std::string_view> split_list(std::string_view text, const std::string& origin) {
  text = without_byte_order_mark(text);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document root;
  check_json(parser.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING).get(root), origin);
  simdjson::ondemand::array list;
  check_json(trim(text).starts_with('[') ? root.get_array().get(list) : root["Events"].get_array().get(list), origin);
  std::vector<std::string_view> entries;
  for (auto element : list) {
    simdjson::ondemand::object entry;
    check_json(element.get_object().get(entry), origin);
    check_json(entry.raw_json().get(entries.emplace_back()), origin);
  }
  return entries;
}

/// A field that holds plain text, found without parsing its entry; `key` is in quotes.
std::string_view plain_field(std::string_view entry, std::string_view key) {
  const std::size_t at = entry.find(key);
  const std::size_t open = at == std::string_view::npos ? at : entry.find('"', at + key.size());
  if (open == std::string_view::npos) return "";
  return entry.substr(open + 1, entry.find('"', open + 1) - open - 1);
}

/// A file's bytes, with zeros after them. Copying the largest lists would take as long as all the rest of a command.
class MappedList {
 public:
  explicit MappedList(const std::string& path) {
    const AsInvokingUser user;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) bad_input("cannot read {}: {}", path, error_text(errno));
    size_ = status.st_size;
    if (size_ == 0 || size_ > max_text_file_bytes) bad_input("{} is empty, or too large to be an event list", path);
    start_ = map_memory(size_ + simdjson::SIMDJSON_PADDING, PROT_READ);
    if (!start_ ||
        mmap(start_.get(), size_, PROT_READ, MAP_PRIVATE | MAP_FIXED | MAP_POPULATE, file.get(), 0) == MAP_FAILED) {
      bad_input("cannot read {}: {}", path, error_text(errno));
    }
  }

  [[nodiscard]] std::string_view text() const { return {start_.get(), size_}; }

 private:
  std::shared_ptr<char> start_;
  std::size_t size_ = 0;
};

/// Some lists spell `OFFCORE_RESPONSE.A.B` as `OFFCORE_RESPONSE:request=A:response=B`.
std::string dotted_name(std::string_view listed) {
  std::string name(trim(listed));
  for (const std::string_view key : {":request=", ":response="}) {
    if (const std::size_t at = name.find(key); at != std::string::npos) name.replace(at, key.size(), ".");
  }
  return name;
}

std::optional<ListKind> kind_of_list(std::string_view event_type) {
  if (event_type == "core" || event_type == "hybridcore") return ListKind::core_events;
  if (event_type.starts_with("uncore")) return ListKind::box_events;
  if (event_type == "metrics") return ListKind::metrics;
  if (event_type == "retire latency") return ListKind::retire_latencies;
  return std::nullopt;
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
    simdjson::dom::object entry;
    check_json(parser_.parse(entries_[*index].data(), entries_[*index].size()).get(entry), path_);
    for (const auto member : entry) {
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
      for (const std::string_view one : split(plain_field(entries_[i], "\"EventCode\""), ',')) {
        // Code 0 labels a fixed counter, whose event has another code on a general one.
        if (to_number(one) == code || (!for_boxes_ && to_number(one) == 0U)) found.push_back(index_.name(i));
      }
    }
    return found;
  }

 private:
  void load() {
    if (!entries_.empty()) return;
    std::vector<std::string_view> entries = split_list(file_.emplace(path_).text(), path_);
    NameIndex index;
    for (const std::string_view entry : entries) {
      const std::string_view name = plain_field(entry, "\"EventName\"");
      if (name.empty()) bad_input("{}: an event has no EventName", path_);
      index.add(dotted_name(name));
    }
    index_ = std::move(index);
    entries_ = std::move(entries);
  }

  std::string path_;
  bool for_boxes_;
  std::optional<MappedList> file_;
  simdjson::dom::parser parser_;
  std::vector<std::string_view> entries_;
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
    const std::optional<ListKind> list_kind = kind_of_list(lower(cells[kind]));
    if (!list_kind) continue;
    const std::string_view path = cells[file].substr(cells[file].starts_with('/') ? 1 : 0);
    const auto steps = split(path, '/');
    if (std::any_of(steps.begin(), steps.end(), [](auto step) { return step.empty() || step == ".."; })) {
      bad_input("{}: '{}' is not a file below the mapfile's folder", place(), cells[file]);
    }
    EventList& list = lists.emplace_back(EventList{std::string(path), *list_kind});
    if (list.kind != ListKind::box_events && cells.size() > native_id && !cells[core_type].empty()) {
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
  const simdjson::padded_string padded(without_byte_order_mark(text));
  check_json(parser.parse(padded).error(), origin);
  return split_list(padded, origin).size();
}

std::optional<std::vector<EventList>> lists_of_core(const std::string& given_folder, const CpuModel& model,
                                                    CoreType type) {
  const std::string folder = perfmon_folder(given_folder);
  const std::string path = fmt::format("{}/{}", folder, mapfile_name);
  const char* variable = getenv("PMUKIT_PERFMON");
  const bool asked_for = !given_folder.empty() || (variable != nullptr && *variable != '\0');
  const AsInvokingUser user;
  const std::optional<std::string> mapfile = try_read_file(path);
  if (!mapfile && asked_for) {
    bad_input("cannot read {}: {}. The folder must be one like intel/perfmon; `pmukit events fetch` fills one", path,
              error_text(errno));
  }
  if (!mapfile) return std::nullopt;
  // A hybrid part with its E cores off reports no type.
  if (type.type == 0) type.type = CoreType::performance;
  std::vector<EventList> lists = event_lists(*mapfile, path, model);
  std::erase_if(lists, [&](const EventList& list) {
    const bool other_type =
        list.type.type != type.type || (type.native_id != 0 && list.type.native_id != type.native_id);
    return list.type.type != 0 && other_type;
  });
  for (EventList& list : lists) list.path = folder + "/" + list.path;
  return lists;
}

void add_intel_sources(SourceList& sources, const std::string& given_folder, const CpuModel& model, CoreType type) {
  for (const EventList& list : lists_of_core(given_folder, model, type).value_or(std::vector<EventList>())) {
    const bool for_boxes = list.kind == ListKind::box_events;
    if ((for_boxes || list.kind == ListKind::core_events) && access(list.path.c_str(), F_OK) == 0)
      sources.push_back(std::make_unique<IntelSource>(list.path, for_boxes));
  }
}

}  // namespace pmukit
