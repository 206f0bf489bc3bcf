#include "pmukit/tools/profile/profiles.hpp"

#include <algorithm>
#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/binary_names.hpp"
#include "pmukit/tools/profile/stacks.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

std::string recorded_build_id(const ProfileHeader& header, std::string_view path) {
  const auto found = header.build_ids.find(std::string(path));
  return found != header.build_ids.end() ? found->second : "";
}

BinaryIdentity identify_kernel(const PerfFile& file, const RunningKernel& running) {
  const ProfileHeader& header = file.header();
  BinaryIdentity kernel{BinaryIdentity::Kind::kernel, std::string(perf_data::kernel_name)};
  kernel.build_id = recorded_build_id(header, kernel.path);
  kernel.foreign =
      !header.hostname.empty() && (header.hostname != running.hostname || header.os_release != running.release);
  for (const TaskChange& change : file.changes()) {
    if (!change.kernel || !change.name.starts_with(kernel.path)) continue;
    kernel.anchor = change.name.substr(kernel.path.size());
    kernel.anchor_at = change.offset;
    if (!change.build_id.empty()) kernel.build_id = change.build_id;
  }
  return kernel;
}

bool is_anonymous(std::string_view name) {
  return name.empty() || name.starts_with("//anon") || name.starts_with("/dev/zero") ||
         name.starts_with("/anon_hugepage") || name.starts_with("/memfd:") || name == "[heap]" ||
         name.starts_with("[stack") || name.starts_with("[anon");
}

Value machine_of(const PerfFile& file) {
  const ProfileHeader& header = file.header();
  const auto own = header.annotations.find("machine");
  if (own != header.annotations.end()) return parse_json(own->second, "the machine described in " + file.name());
  return Value::Map{{"model", Value::or_null(header.cpu_id)},
                    {"name", Value::or_null(header.cpu_description)},
                    {"host", Value::or_null(header.hostname)},
                    {"simulated", header.simulated()}};
}

}  // namespace

Profile::Profile(const std::string& path, const std::optional<RawDump>& raw, Binaries& binaries,
                 std::size_t first_event)
    : file_(path, raw ? convert_raw_dump(path, *raw) : perf_data::Input(path)),
      spaces_(file_.changes()),
      task_names_(file_.changes()),
      first_event_(first_event) {
  const BinaryIdentity kernel = identify_kernel(file_, binaries.kernel());
  kernel_ = binaries.add(kernel);
  for (const TaskChange& change : file_.changes()) {
    const bool code = change.kind == TaskChange::Kind::map && change.executable;
    binaries_.push_back(code ? binaries.add(identify(change, kernel)) : Binaries::unknown);
  }
  const std::optional<AllocationLog>& log = file_.header().allocations;
  if (!log) return;
  std::unordered_map<std::uint32_t, std::vector<AllocationLog::Object>> by_process;
  for (const AllocationLog::Object& object : log->objects) by_process[object.pid].emplace_back(object).last |= 1;
  for (auto& [pid, objects] : by_process) objects_.emplace(pid, std::move(objects));
}

std::optional<std::uint32_t> Profile::site_at(std::uint32_t pid, std::uint64_t address, std::uint64_t moment) const {
  const auto objects = objects_.find(pid);
  const AllocationLog::Object* object = objects != objects_.end() ? objects->second.find(address, moment) : nullptr;
  return object != nullptr ? std::optional(object->site) : std::nullopt;
}

BinaryIdentity Profile::identify(const TaskChange& mapping, const BinaryIdentity& kernel) const {
  using Kind = BinaryIdentity::Kind;
  if (mapping.kernel) {
    BinaryIdentity identity = kernel;
    if (!mapping.name.starts_with(kernel.path)) {
      identity.kind = Kind::kernel_module;
      identity.path = mapping.name;
    }
    return identity;
  }
  if (is_anonymous(mapping.name)) return {Kind::jit, fmt::format("/tmp/perf-{}.map", mapping.pid), "", kernel.foreign};
  const Kind kind = mapping.name == "[vdso]" ? Kind::vdso : mapping.name.starts_with('/') ? Kind::file : Kind::unknown;
  const std::string id = mapping.build_id.empty() ? recorded_build_id(file_.header(), mapping.name) : mapping.build_id;
  BinaryIdentity identity{kind, mapping.name, id, kernel.foreign && id.empty()};
  if (!id.empty()) return identity;
  const auto& checksums = file_.header().checksums;
  if (const auto sum = checksums.find(mapping.name); sum != checksums.end()) identity.checksum = sum->second;
  identity.recorded_at = identity.checksum ? 0 : file_.written_at();
  return identity;
}

Profile::CodeRange Profile::code_of(const AddressSpaces::Extent& extent) const {
  const TaskChange* mapping = extent.mapping;
  if (mapping == nullptr) return {extent};
  const bool by_address = mapping->kernel || !mapping->executable || is_anonymous(mapping->name);
  // Old kernels give the vDSO's address as its offset.
  const std::uint64_t offset = mapping->name.starts_with('[') ? 0 : mapping->offset;
  return {extent, by_address ? 0 : mapping->start - offset, 0, binaries_[mapping - file_.changes().data()]};
}

Profile::CodeRange Profile::code_at(std::uint32_t pid, std::uint64_t ip, std::uint64_t moment) const {
  CodeRange range = code_of(spaces_.find(pid, ip, moment));
  range.pid = pid;
  if (range.extent.mapping == nullptr && pid == perf_data::no_id && in_kernel_half(ip)) range.binary = kernel_;
  return range;
}

Profiles::Profiles(const std::vector<std::string>& paths, const std::vector<std::string>& binary_folders,
                   const std::optional<RawDump>& raw)
    : binaries_(binary_folders), stacks_(std::make_unique<Stacks>()), vocabulary_(std::make_unique<Vocabulary>(*this)) {
  if (paths.empty()) bad_input("no profile is given");
  for (const std::string& folder : binary_folders) {
    std::error_code error;
    if (!std::filesystem::is_directory(folder, error)) bad_input("--binaries: {} is not a folder", folder);
  }
  for (const std::string& path : paths) {
    const Profile& profile = files_.emplace_back(path, raw, binaries_, events_.size());
    for (const ProfileEvent& event : profile.file().header().events) events_.push_back({event.name, &event, &profile});
    if (events_.size() > ProfileHeader::max_events) {
      bad_input("the profiles have more than the limit of {} events", ProfileHeader::max_events);
    }
  }
  name_events();
  name_binaries(files_, binaries_);
}

Profiles::~Profiles() = default;

void Profiles::name_events() {
  std::map<std::string, std::vector<Event*>> by_name;
  for (Event& event : events_) by_name[event.name].push_back(&event);
  std::map<std::string, int> uses;
  for (const auto& [name, namesakes] : by_name) {
    for (Event* event : namesakes) {
      if (namesakes.front()->profile != namesakes.back()->profile)
        event->name += " (" + event->profile->file().name() + ")";
      if (const int use = ++uses[event->name]; use > 1) event->name += fmt::format(" #{}", use);
    }
  }
}

bool Profiles::simulated() const {
  return std::any_of(files_.begin(), files_.end(), [](const Profile& p) { return p.file().header().simulated(); });
}

std::vector<std::string> Profiles::heading() const {
  std::vector<std::string> lines;
  for (const Profile& profile : files_) {
    const ProfileHeader& header = profile.file().header();
    std::string line = profile.file().name();
    if (!header.command.empty()) line += ": " + join(header.command, " ");
    if (!header.cpu_description.empty()) line += fmt::format(" (on {}, {})", header.hostname, header.cpu_description);
    lines.push_back(printable(line));
  }
  return lines;
}

bool Profiles::invalid() const {
  return std::any_of(files_.begin(), files_.end(),
                     [](const Profile& one) { return one.file().header().annotations.contains("invalid"); });
}

Value::Map Profiles::facts() const {
  Value::List files;
  for (const Profile& profile : files_) {
    const PerfFile& file = profile.file();
    Value::Map facts{{"path", file.name()},
                     {"machine", machine_of(file)},
                     {"kernel", Value::or_null(file.header().os_release)},
                     {"command", Value::list_of(file.header().command)},
                     {"lost", file.lost()},
                     {"throttled", file.throttles()},
                     {"truncated", file.truncated()}};
    for (const auto& [name, text] : file.header().annotations) {
      if (name != "machine") facts.emplace_back(name, text);
    }
    files.emplace_back(std::move(facts));
  }
  return {{"machine", files[0]["machine"]}, {"files", files}};
}

std::vector<std::string> Profiles::notes() const {
  std::vector<std::string> notes;
  for (const Profile& profile : files_) {
    const PerfFile& file = profile.file();
    if (file.truncated()) notes.push_back(file.name() + " is truncated or was never finished; this is what it holds");
    if (file.text_bytes() != 0) {
      notes.push_back(
          fmt::format("{}: {} bytes of text follow the last record, and are ignored", file.name(), file.text_bytes()));
    }
    if (file.lost() != 0)
      notes.push_back(fmt::format("{}: {} samples were lost in recording", file.name(), file.lost()));
    if (file.throttles() != 0) {
      notes.push_back(fmt::format("{}: the kernel throttled sampling {} times", file.name(), file.throttles()));
    }
    const auto warning = file.header().annotations.find("warning");
    if (warning != file.header().annotations.end()) notes.push_back(file.name() + ": " + warning->second);
  }
  for (std::string& note : stacks_->notes()) notes.push_back(std::move(note));
  for (std::string& note : binaries_.notes()) notes.push_back(std::move(note));
  for (std::string& note : notes) note = printable(note);
  return notes;
}

}  // namespace pmukit
