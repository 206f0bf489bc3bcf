// libpfm4's tables, which know most names with no download.
#include <perfmon/pfmlib.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/shared_library.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Sets a variable for as long as it lives, so that a measured command does not inherit it.
class TemporaryVariable {
 public:
  TemporaryVariable(const char* name, const char* value) : name_(name) {
    if (const char* before = getenv(name)) before_ = before;
    std::ignore = value != nullptr ? setenv(name, value, 1) : unsetenv(name);
  }
  TemporaryVariable(const TemporaryVariable&) = delete;
  ~TemporaryVariable() { std::ignore = before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

struct Libpfm {
  SharedLibrary library{"libpfm.so.4"};
  PMUKIT_IMPORT(pfm_initialize);
  PMUKIT_IMPORT(pfm_get_pmu_info);
  PMUKIT_IMPORT(pfm_get_event_next);
  PMUKIT_IMPORT(pfm_get_event_info);
  PMUKIT_IMPORT(pfm_get_event_attr_info);
  PMUKIT_IMPORT(pfm_get_os_event_encoding);
  PMUKIT_IMPORT(pfm_strerror);

  Libpfm() {
    const TemporaryVariable any_cpu("LIBPFM_ENCODE_INACTIVE", "1");
    const TemporaryVariable no_forced_cpu("LIBPFM_FORCE_PMU", nullptr);
    // As root, its perf table would walk every tracepoint.
    const TemporaryVariable no_tracepoints("LIBPFM_DISABLED_PMUS", "perf");
    if (const int error = pfm_initialize(); error != PFM_SUCCESS)
      refuse("libpfm4 does not start: {}", pfm_strerror(error));
  }
};

const Libpfm& libpfm() {
  static const Libpfm library;
  return library;
}

constexpr const char* any_filters[] = {":nf=1", ":OPC_DRD", ":OPC_DRD:nf=1", ":ff=1"};

int encode_with_libpfm(const std::string& text, std::vector<std::uint64_t>& words) {
  constexpr int most_words = 8;
  words.assign(most_words, 0);
  pfm_pmu_encode_arg_t encoding{.codes = words.data(), .size = sizeof encoding, .count = most_words};
  const int error = libpfm().pfm_get_os_event_encoding(text.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoding);
  words.resize(error == PFM_SUCCESS ? encoding.count : 0);
  return error;
}

struct UnitMask {
  std::string_view name;
  std::string_view description;
};

struct LibraryEvent {
  int index = 0;
  std::string_view pmu;
  std::string_view name;
  std::string_view description;

  [[nodiscard]] std::vector<UnitMask> masks() const {
    pfm_event_info_t event{.size = sizeof event};
    libpfm().pfm_get_event_info(index, PFM_OS_NONE, &event);
    std::vector<UnitMask> found;
    for (int i = 0; i < event.nattrs; ++i) {
      pfm_event_attr_info_t attribute{.size = sizeof attribute};
      if (libpfm().pfm_get_event_attr_info(index, i, PFM_OS_NONE, &attribute) == PFM_SUCCESS &&
          attribute.type == PFM_ATTR_UMASK) {
        found.push_back({attribute.name, attribute.desc != nullptr ? attribute.desc : ""});
      }
    }
    return found;
  }
};

/// "hswep_unc_ha" of "hswep_unc_ha1".
std::string_view without_index(std::string_view pmu) { return pmu.substr(0, pmu.find_last_not_of("0123456789") + 1); }

class LibpfmSource : public Source {
 public:
  LibpfmSource(std::string pmu, bool for_boxes, const CorePmu& core)
      : pmu_(std::move(pmu)), for_boxes_(for_boxes), extras_(core.extras) {}

  [[nodiscard]] std::string_view kind() const override { return libpfm_source; }
  [[nodiscard]] bool for_boxes() const override { return for_boxes_; }

  std::optional<Definition> find(std::string_view name) override {
    const std::string key = name_key(name);
    const auto parts = split(name, '.');
    for (const LibraryEvent& event : events()) {
      if (key.size() < event.name.size() ||
          !equal_ignoring_case(std::string_view(key).substr(0, event.name.size()), event.name))
        continue;
      const std::string_view rest = name.substr(event.name.size());
      if (rest.empty() && event.masks().empty()) return define(event, {}, event.description);
      if (!rest.starts_with('.') && (!rest.starts_with('_') || parts.size() > 1)) continue;
      // Where Intel has `OCR.A.B`, libpfm4 has the one unit mask `A_B`.
      const std::string_view mask = std::string_view(key).substr(event.name.size() + 1);
      if (auto definition = with_masks(event, {&mask, 1}, false)) return definition;
      if (auto definition = parts.size() > 1 ? with_masks(event, std::span(parts).subspan(1), true) : std::nullopt)
        return definition;
    }
    return std::nullopt;
  }

  std::optional<Definition> find_default(std::string_view name) override {
    for (const LibraryEvent& event : events()) {
      if (!equal_ignoring_case(name, event.name)) continue;
      Definition definition = define(event, {}, event.description);
      if (definition.withheld.empty()) return definition;
    }
    return std::nullopt;
  }

  std::vector<std::string> names(std::string_view prefix) override {
    NameIndex index;
    for (const LibraryEvent& event : events()) {
      const std::size_t common = std::min(prefix.size(), event.name.size());
      if (!equal_ignoring_case(prefix.substr(0, common), event.name.substr(0, common))) continue;
      const auto masks = event.masks();
      if (masks.empty()) index.add(event.name);
      for (const UnitMask& mask : masks) index.add(fmt::format("{}.{}", event.name, mask.name));
    }
    return index.starting_with(prefix);
  }

 private:
  /// A name that ends in `*` means whichever table of that family libpfm4 finds on this machine.
  [[nodiscard]] bool wanted(const pfm_pmu_info_t& pmu) const {
    const std::string_view name = pmu.name;
    if (for_boxes_) return name.starts_with(pmu_);
    if (!pmu_.ends_with('*')) return name == pmu_;
    return pmu.is_present && pmu.type == PFM_PMU_TYPE_CORE && name.starts_with(pmu_.substr(0, pmu_.size() - 1));
  }

  const std::vector<LibraryEvent>& events() {
    if (events_) return *events_;
    const Libpfm& library = libpfm();
    std::set<std::string_view> types;
    events_.emplace();
    for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; ++id) {
      pfm_pmu_info_t pmu{.size = sizeof pmu};
      if (library.pfm_get_pmu_info(static_cast<pfm_pmu_t>(id), &pmu) != PFM_SUCCESS || !wanted(pmu) ||
          !types.insert(without_index(pmu.name)).second)
        continue;
      for (int index = pmu.first_event; index != -1; index = library.pfm_get_event_next(index)) {
        pfm_event_info_t event{.size = sizeof event};
        if (library.pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS) continue;
        events_->push_back({index, pmu.name, event.name, event.desc != nullptr ? event.desc : ""});
      }
    }
    return *events_;
  }

  /// Each part is a unit mask or, with `modifiers`, one of libpfm4's own such as `nf=1`, or a mask as a
  /// number.
  [[nodiscard]] std::optional<Definition> with_masks(const LibraryEvent& event, std::span<const std::string_view> parts,
                                                     bool modifiers) const {
    const auto masks = event.masks();
    std::vector<std::string> names;
    std::string description(event.description);
    for (const std::string_view part : parts) {
      const auto mask =
          std::find_if(masks.begin(), masks.end(), [&](auto m) { return equal_ignoring_case(m.name, part); });
      const bool passed_on = part.find('=') != std::string_view::npos || lower(part).starts_with("0x");
      if (mask == masks.end() && !(modifiers && passed_on)) return std::nullopt;
      names.emplace_back(mask != masks.end() ? mask->name : part);
      if (mask != masks.end())
        description += fmt::format("{} {}", description.ends_with('.') ? "" : ":", mask->description);
    }
    return define(event, names, description);
  }

  [[nodiscard]] Definition define(const LibraryEvent& event, std::vector<std::string> parts,
                                  std::string_view description) const {
    parts.insert(parts.begin(), std::string(event.name));
    Definition definition{.name = join(parts, "."), .description = std::string(description)};
    if (for_boxes_) definition.unit = without_index(event.pmu);
    const std::string text = fmt::format("{}::{}", event.pmu, join(parts, ":"));
    const int error = encode_with_libpfm(text, definition.words);
    if (error != PFM_SUCCESS) {
      // It wants a filter's value first. Any will do to learn the control; the box asks for the real one.
      const bool control_known =
          for_boxes_ && std::any_of(std::begin(any_filters), std::end(any_filters), [&](const char* filter) {
            return encode_with_libpfm(text + filter, definition.words) == PFM_SUCCESS;
          });
      definition.words.resize(control_known ? 1 : 0);
      if (!control_known)
        definition.withheld = fmt::format("libpfm4 cannot encode {}: {}", text, libpfm().pfm_strerror(error));
      return definition;
    }
    // Its latency threshold is only a default, and it gives a second word to some events that have none.
    const bool has_extra = std::any_of(extras_.begin(), extras_.end(), [&](const ExtraRegister& extra) {
      return extra.code == evtsel::code.get(definition.words.front()) && extra.term != "ldlat";
    });
    if (!for_boxes_ && !has_extra) definition.words.resize(1);
    return definition;
  }

  std::string pmu_;
  bool for_boxes_;
  std::vector<ExtraRegister> extras_;
  std::optional<std::vector<LibraryEvent>> events_;
};

}  // namespace

void add_libpfm_sources(SourceList& sources, const CoreRules& rules) {
  if (!rules.libpfm.empty()) sources.push_back(std::make_unique<LibpfmSource>(rules.libpfm, false, rules.core));
  if (!rules.libpfm_boxes.empty())
    sources.push_back(std::make_unique<LibpfmSource>(rules.libpfm_boxes, true, rules.core));
}

}  // namespace pmukit
