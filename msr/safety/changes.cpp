#include "pmukit/msr/safety/changes.hpp"

#include <fmt/core.h>

#include <iomanip>
#include <sstream>

namespace pmukit {
namespace {

constexpr std::string_view journal_magic = "pmukit-journal-1";

std::uint32_t line_checksum(std::string_view text) {
  std::uint32_t hash = 2166136261;  // FNV-1a
  for (const unsigned char c : text) hash = (hash ^ c) * 16777619;
  return hash;
}

// One list of fields serves writing and reading. `Saved` is const for writing.
template <typename Archive, typename Reg>
void register_fields(Archive& archive, Reg& reg) {
  archive(reg.space, reg.device, reg.address, reg.bytes);
}

template <typename Archive, typename Saved>
void saved_register_fields(Archive& archive, Saved& saved) {
  auto& control = saved.control;
  archive(control.name, control.reg, saved.old, control.kind, control.mask, control.enable, control.transient,
          control.neutral, control.lane, control.verified, control.guard, control.full_width_alias,
          control.sign_extends_to);
}

class LineWriter {
 public:
  explicit LineWriter(std::string_view tag) { text_ << tag << std::hex; }
  void operator()(const auto&... fields) { (put(fields), ...); }
  [[nodiscard]] std::string line() const { return fmt::format("{:08x} {}\n", line_checksum(text_.str()), text_.str()); }

 private:
  void put(const std::string& text) {
    std::string one_line = text;
    for (char& c : one_line) c = c == '\n' ? ' ' : c;
    text_ << ' ' << std::quoted(one_line);
  }
  void put(const Register& reg) { register_fields(*this, reg); }
  template <typename T>
  void put(const std::optional<T>& maybe) {
    put(maybe.has_value());
    if (maybe) put(*maybe);
  }
  void put(const auto& number) { text_ << ' ' << static_cast<std::uint64_t>(number); }

  std::ostringstream text_;
};

class LineReader {
 public:
  explicit LineReader(std::string_view line) : text_{std::string(line)} { text_ >> tag_ >> std::hex; }
  void operator()(auto&... fields) { (get(fields), ...); }
  [[nodiscard]] const std::string& tag() const { return tag_; }
  [[nodiscard]] bool good() const { return !text_.fail(); }

 private:
  void get(std::string& text) { text_ >> std::quoted(text); }
  void get(Register& reg) { register_fields(*this, reg); }
  template <typename T>
  void get(std::optional<T>& maybe) {
    bool present = false;
    get(present);
    if (present) get(maybe.emplace());
  }
  template <typename T>
  void get(T& number) {
    std::uint64_t wide = 0;
    text_ >> wide;
    number = static_cast<T>(wide);
  }

  std::istringstream text_;
  std::string tag_;
};

std::string line_of(std::string_view tag, const auto&... fields) {
  LineWriter writer(tag);
  writer(fields...);
  return writer.line();
}

bool read_register_line(LineReader& reader, Changes& changes) {
  std::size_t index = 0;
  SavedRegister saved;
  reader(index);
  saved_register_fields(reader, saved);
  if (!reader.good() || index > changes.registers.size()) return false;
  if (index == changes.registers.size()) changes.registers.emplace_back();
  changes.registers[index].control = saved.control;
  changes.registers[index].old = saved.old;
  return true;
}

bool read_line(LineReader& reader, Changes& changes) {
  if (reader.tag() == "register") return read_register_line(reader, changes);
  if (reader.tag() == "claim") {
    std::string key;
    reader(key);
    changes.claims.insert(key);
  } else if (reader.tag() == "setting") {
    SavedSetting saved;
    Setting& setting = saved.setting;
    reader(setting.path, saved.old, setting.value, setting.shared);
    setting.attribute = Attribute::from_name(setting.path);
    if (setting.attribute) setting.path.clear();
    if (reader.good()) changes.settings.push_back(saved);
  } else {
    std::size_t index = 0;
    std::uint64_t value = 0;
    reader(index, value);
    if (reader.tag() != "value" || !reader.good() || index >= changes.registers.size()) return false;
    changes.registers[index].written.insert(value);
  }
  return reader.good();
}

/// Takes the next line off `text`, if it is whole.
std::optional<std::string_view> next_sound_line(std::string_view& text) {
  constexpr std::size_t prefix = 9;
  const std::size_t end = text.find('\n');
  if (end == std::string_view::npos || end < prefix) return std::nullopt;
  const std::string_view line = text.substr(prefix, end - prefix);
  if (!text.starts_with(fmt::format("{:08x} ", line_checksum(line)))) return std::nullopt;
  text.remove_prefix(end + 1);
  return line;
}

}  // namespace

std::string journal_line::header(const Changes& changes) {
  return line_of(journal_magic, changes.boot_id, changes.pid, changes.driver);
}

std::string journal_line::claim(const std::string& key) { return line_of("claim", key); }

std::string journal_line::value(std::size_t index, std::uint64_t value) { return line_of("value", index, value); }

std::string journal_line::setting(const SavedSetting& saved) {
  LineWriter writer("setting");
  writer(saved.setting.name(), saved.old, saved.setting.value, saved.setting.shared);
  return writer.line();
}

std::string journal_line::saved_register(std::size_t index, const SavedRegister& saved) {
  LineWriter writer("register");
  writer(index);
  saved_register_fields(writer, saved);
  return writer.line();
}

std::string format_journal(const Changes& changes) {
  std::string text = journal_line::header(changes);
  for (const std::string& key : changes.claims) text += journal_line::claim(key);
  for (const SavedSetting& saved : changes.settings) text += journal_line::setting(saved);
  for (std::size_t i = 0; i < changes.registers.size(); ++i) {
    text += journal_line::saved_register(i, changes.registers[i]);
    for (const std::uint64_t value : changes.registers[i].written) text += journal_line::value(i, value);
  }
  return text;
}

std::optional<Changes> parse_journal(std::string_view text) {
  Changes changes;
  LineReader header(next_sound_line(text).value_or(""));
  header(changes.boot_id, changes.pid, changes.driver);
  if (header.tag() != journal_magic || !header.good()) return std::nullopt;
  while (const auto line = next_sound_line(text)) {
    LineReader reader(*line);
    if (!read_line(reader, changes)) break;
  }
  return changes;
}

}  // namespace pmukit
