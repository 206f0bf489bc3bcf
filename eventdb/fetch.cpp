#include <sys/stat.h>
#include <unistd.h>

#include <deque>

#include "pmukit/eventdb/intel_metric_file.hpp"
#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/process.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"

namespace pmukit {
namespace {

/// A copy of Intel's lists may have been made for the events alone.
enum class IfMissing { fail, skip };

/// curl knows the user's proxies and certificates, and only this command needs it.
std::optional<std::string> download(const std::string& url, IfMissing if_missing) {
  ProgramRun run =
      run_program({"curl", "--fail", "--silent", "--show-error", "--location", "--globoff", "--speed-limit", "1",
                   "--speed-time", "30", "--connect-timeout", "20", "--proto", "=http,https", "--url", url.c_str()});
  if (run.start_error != 0)
    refuse("cannot run curl: {}. Install it, or give a folder with --from", error_text(run.start_error));
  const bool not_found = run.complaint.find("error: 404") != std::string::npos;
  if (!run.succeeded && not_found && if_missing == IfMissing::skip) return std::nullopt;
  if (!run.succeeded) refuse("cannot download {}: {}. Nothing was changed", url, run.complaint);
  return std::move(run.output);
}

std::size_t count_entries(ListKind kind, const std::string& text, const std::string& origin) {
  if (kind == ListKind::metrics) return parse_intel_metrics(text, origin).size();
  if (kind == ListKind::retire_latencies) return parse_retire_latencies(text, origin).size();
  return count_listed_events(text, origin);
}

/// Under sudo, what is made belongs to the invoking user.
void make_folders_above(const std::string& path) {
  const AsInvokingUser user;
  for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      bad_input("cannot make the folder {}: {}", folder, error_text(errno));
    }
  }
}

}  // namespace

std::vector<FetchedList> fetch_event_lists(const CpuModel& model, const std::string& from, const std::string& folder) {
  constexpr std::string_view file_scheme = "file://";
  const bool remote = lower(from).starts_with("http://") || lower(from).starts_with("https://");
  std::string base = from.substr(from.starts_with(file_scheme) ? file_scheme.size() : 0);
  if (!base.ends_with('/')) base += '/';
  const auto get = [&](std::string_view path, IfMissing if_missing) -> std::optional<std::string> {
    const std::string source = base + std::string(path);
    if (remote) return download(source, if_missing);
    if (if_missing == IfMissing::skip && access(source.c_str(), F_OK) != 0) return std::nullopt;
    return read_file(source);
  };

  const std::string mapfile = get(mapfile_name, IfMissing::fail).value_or("");
  std::vector<FetchedList> fetched;
  std::vector<std::pair<std::string, std::string>> files;
  for (const EventList& list : event_lists(mapfile, base + std::string(mapfile_name), model)) {
    const bool has_events = list.kind == ListKind::core_events || list.kind == ListKind::box_events;
    const std::string path = folder + "/" + list.path;
    std::optional<std::string> text = get(list.path, has_events ? IfMissing::fail : IfMissing::skip);
    fetched.push_back({path, text ? count_entries(list.kind, *text, base + list.path) : 0, text ? text->size() : 0});
    if (text) files.emplace_back(path, std::move(*text));
  }
  if (files.empty()) bad_input("{}{} has no event lists for {}", base, mapfile_name, model.id());
  files.emplace_back(fmt::format("{}/{}", folder, mapfile_name), mapfile);

  std::deque<OutputFile> outputs;
  for (const auto& [path, text] : files) {
    make_folders_above(path);
    outputs.emplace_back(path).write(text);
  }
  for (OutputFile& output : outputs) output.commit();
  return fetched;
}

}  // namespace pmukit
