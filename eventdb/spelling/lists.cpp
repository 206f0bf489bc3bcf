// Lists of events: commas, `{groups}` and `@FILE`.
#include <algorithm>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_event_file_bytes = std::size_t{4} << 20;
/// What follows it, to the end of the line, is the place of an event.
constexpr std::string_view place_mark = " \t# ";

/// Where the terms that start after the slash at `open` end: at their closing slash, or, since pcm-raw writes none,
/// at the last of its words.
std::size_t end_of_terms(std::string_view list, std::size_t open) {
  std::size_t last = open;
  for (std::size_t start = open + 1; start <= list.size();) {
    const std::size_t end = std::min(list.find_first_of(",/}\t", start), list.size());
    if (!is_pcm_term(trim(list.substr(start, end - start)))) break;
    if (end < list.size() && list[end] == '/') return end;
    last = end - 1;
    if (end == list.size() || list[end] != ',') return last;
    start = end + 1;
  }
  const std::size_t close = std::min(list.find('/', open + 1), list.size() - 1);
  if (last == open) return close;
  // A word that is not pcm's is another term, unless the next slash opens the terms of another event.
  const std::string_view after = trim(list.substr(close + 1, list.find_first_of(",}:\t", close) - close - 1));
  const bool closes = list[close] == '/' && after.find_first_of("=/") == nowhere && !is_pcm_term(after);
  return closes ? close : last;
}

/// Cuts at the commas outside `/../` and `{..}`.
std::vector<std::string_view> cut_at_commas(std::string_view list) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  std::size_t word = 0;
  int depth = 0;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    if (list.substr(i).starts_with(place_mark)) i = std::min(list.find('\n', i), list.size());
    const char c = i < list.size() ? list[i] : ',';
    if (c == '/' && !trim(list.substr(start, i - start)).starts_with('@')) {
      const std::string_view before = trim(list.substr(word, i - word));
      // The slash of `08H/04H` has no partner.
      const bool manual = before.size() <= 5 && lower(before).ends_with('h') && to_number(before);
      if (!manual) i = end_of_terms(list, i);
      continue;
    }
    depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
    if (depth < 0 || depth > 1 || (depth > 0 && i == list.size())) bad_input("the braces of '{}' do not pair up", list);
    if (c == ',' || c == '{') word = i + 1;
    if (c != ',' || depth > 0) continue;
    pieces.push_back(trim(list.substr(start, i - start)));
    if (pieces.back().empty()) bad_input("an event is missing in '{}'", list);
    start = i + 1;
  }
  return pieces;
}

/// Reads the files of nanoBench, pcm-raw and PerfSpect, and our own. In the last three, `;` ends a group.
class EventFileReader {
 public:
  EventFileReader(std::string path, std::vector<std::string>& events) : path_(std::move(path)), events_(events) {}

  void read() {
    const std::string text = read_lines_of_text(path_, max_event_file_bytes);
    const std::size_t before = events_.size();
    std::size_t number = 0;
    for (const std::string_view line : lines(text)) {
      const std::string place = fmt::format("{}:{}", printable(path_), ++number);
      try {
        read_line(trim(line.substr(0, line.find('#'))), place);
      } catch (const Error& error) {
        bad_input("{}: {}", place, error.what());
      }
    }
    if (has_groups_) end_group();
    events_.insert(events_.end(), open_group_.begin(), open_group_.end());
    if (events_.size() == before) bad_input("{} has no events", path_);
  }

 private:
  void read_line(std::string_view line, const std::string& place) {
    const bool ends_group = line.ends_with(';');
    if (ends_group || line.ends_with(',')) line = trim(line.substr(0, line.size() - 1));
    if (line == "EVENTSET" || line.starts_with("SHORT "))
      bad_input("this is a group of likwid's; give it with -g FILE");
    if (!line.empty()) {
      for (const std::string_view piece : is_nanobench(line) ? std::vector{line} : cut_at_commas(line))
        add_piece(piece, place);
    }
    if (ends_group) end_group();
  }

  void add_piece(std::string_view piece, const std::string& place) {
    if (piece.starts_with('@')) bad_input("a file of events cannot name another");
    const bool group = group_members(piece).has_value();
    if (!group) std::ignore = parse_spelling(piece);
    // Neither a group nor a name with commas can be a member of another.
    can_join_ = can_join_ && !group && !is_nanobench(piece);
    open_group_.push_back(with_place(piece, place));
  }

  /// As in pcm-raw, a group that is too large is split, which is what perf calls weak.
  void end_group() {
    if (can_join_ && open_group_.size() > 1) open_group_ = {fmt::format("{{{}\n}}:W", join(open_group_, "\n,"))};
    events_.insert(events_.end(), open_group_.begin(), open_group_.end());
    open_group_.clear();
    can_join_ = has_groups_ = true;
  }

  std::string path_;
  std::vector<std::string>& events_;
  std::vector<std::string> open_group_;
  bool can_join_ = true;
  bool has_groups_ = false;
};

/// `cpu/../` takes the letters of `:u` directly; pcm's `core/..` first needs its slash.
std::string with_modifiers(std::string member, std::string_view modifiers) {
  if (modifiers.empty()) return member;
  const bool open = std::count(member.begin(), member.end(), '/') == 1 && member.find('=') != nowhere &&
                    member.find('/') < member.find(':');
  if (open) member += '/';
  return member.append(modifiers.substr(member.ends_with('/') ? 1 : 0));
}

}  // namespace

std::string with_place(std::string_view text, std::string_view place) {
  return fmt::format("{}{}{}", text, place_mark, place);
}

Piece read_piece(std::string_view text) {
  const std::size_t mark = text.rfind(place_mark);
  if (mark == nowhere || trim(text.substr(mark)).find('\n') != nowhere) return {std::string(trim(text))};
  return {std::string(trim(text.substr(0, mark))), std::string(trim(text.substr(mark + place_mark.size())))};
}

std::optional<std::vector<Piece>> group_members(std::string_view text) {
  const Piece whole = read_piece(text);
  text = whole.text;
  // perf lets a group have a name.
  const std::size_t open = text.find('{');
  if (open == nowhere || text.substr(0, open).find_first_of("/:= \t") != nowhere) return std::nullopt;
  const std::size_t close = text.rfind('}');
  if (close == nowhere || close < open) bad_input("the braces of '{}' do not pair up", text);
  const std::string_view modifiers = text.substr(close + 1);
  if (!modifiers.empty() && !modifiers.starts_with(':')) bad_input("'{}' must have a ':' before its modifiers", text);
  std::vector<Piece> members;
  for (const std::string_view member : cut_at_commas(text.substr(open + 1, close - open - 1))) {
    if (member.starts_with('{')) bad_input("'{}' has a group inside a group", text);
    Piece& piece = members.emplace_back(read_piece(member));
    // A file's `;` is no part of its events' names.
    piece.weak = modifiers == ":W";
    if (!piece.weak) piece.text = with_modifiers(piece.text, modifiers);
    if (piece.place.empty()) piece.place = whole.place;
  }
  return members;
}

std::vector<std::string> split_events(std::string_view list) {
  std::vector<std::string> events;
  for (const std::string_view piece : cut_at_commas(list)) {
    if (piece.starts_with('@')) {
      EventFileReader(std::string(piece.substr(1)), events).read();
    } else {
      events.emplace_back(piece);
    }
  }
  return events;
}

std::vector<std::string> split_all_events(std::span<const std::string> lists) {
  std::vector<std::string> texts;
  for (const std::string& list : lists) {
    for (std::string& text : split_events(list)) texts.push_back(std::move(text));
  }
  return texts;
}

}  // namespace pmukit
