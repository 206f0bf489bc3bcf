#include "pmukit/tools/profile/code_labels.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/symbols/debug_info.hpp"

namespace pmukit {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return text.starts_with(start); });
}

bool is_runtime_library(std::string_view path) {
  return starts_with_any(path_end(path, 1), {"libc.so", "libc-", "ld-linux", "ld-2", "libstdc++", "libc++", "libgcc_s",
                                             "libgfortran", "pmukit-hooks-"});
}

bool is_runtime_source(std::string_view path) {
  return starts_with_any(path, {"/usr/include/", "/usr/lib/", "/rustc/"}) ||
         path.find("/include/c++/") != std::string_view::npos;
}

bool is_runtime_function(std::string_view raw_name) {
  // Manglings of std::, of its members and abbreviations, of __gnu_cxx:: and of operator new.
  return starts_with_any(raw_name, {"_ZSt", "_ZNS", "_ZNKS", "_ZN9__gnu_cxx", "_Znw", "_Zna"});
}

}  // namespace

Naming CodeLabels::symbol(const Symbol* symbol) const {
  if (symbol == nullptr) return {{std::string(unknown_label), binary_.name()}};
  const std::string origin = binary_.origin_of(*symbol);
  return {{.name = binaries_.demangled(symbol->raw_name), .dso = binary_.name(), .origin = origin}, origin};
}

std::string CodeLabels::function_name(std::uint64_t address) const {
  const Symbol* function = binary_.function(address);
  return function != nullptr ? binaries_.demangled(function->raw_name) : std::string(unknown_label);
}

SourceLine CodeLabels::innermost_line(std::uint64_t address) const {
  return binary_.debug_info() != nullptr ? binary_.debug_info()->line(address) : SourceLine{};
}

/// The line of the function itself, not of what was inlined into it.
SourceLine CodeLabels::own_line(std::uint64_t address) const {
  DebugInfo* debug = binary_.whole_debug_info(address);
  if (debug == nullptr) return {};
  const std::vector<SourceLine> calls = debug->call_lines(address);
  return calls.empty() ? debug->line(address) : calls.front();
}

Naming CodeLabels::written_in(std::uint64_t address) const {
  DebugInfo* debug = binary_.whole_debug_info(address);
  if (debug == nullptr) {
    Naming naming = symbol(binary_.function(address));
    if (binary_.debug_info() != nullptr) naming.label.name += " (inlining unknown)";
    return naming;
  }
  const std::string_view inlined = debug->inlined_function(address);
  const std::string_view home = debug->file_of_static_function(address);
  return {{.name = inlined.empty() ? function_name(address) : binaries_.demangled(inlined),
           .dso = binary_.name(),
           .origin = std::string(home)},
          std::string(debug->within_project(home))};
}

Naming CodeLabels::line_naming(const SourceLine& source, std::string function) const {
  if (source.file.empty()) return {{function + " (no line)", binary_.name(), function}};
  const std::string file(source.file);
  return {{source.text(), binary_.name(), std::move(function), file, source.line, file, /*is_place=*/true},
          std::string(binary_.debug_info()->within_project(file))};
}

Naming CodeLabels::line(std::uint64_t address) const {
  DebugInfo* debug = binary_.whole_debug_info(address);
  const std::string_view inlined = debug != nullptr ? debug->inlined_function(address) : "";
  return line_naming(innermost_line(address), inlined.empty() ? function_name(address) : binaries_.demangled(inlined));
}

Naming CodeLabels::call_line(std::uint64_t address) const {
  return line_naming(own_line(address), function_name(address));
}

Naming CodeLabels::file(std::uint64_t address) const {
  const SourceLine source = innermost_line(address);
  if (source.file.empty()) return symbol(nullptr);
  Naming naming = line_naming({source.file}, "");
  naming.label.name = path_end(source.file, 1);
  return naming;
}

Naming CodeLabels::loop(std::uint64_t address) const {
  const Symbol* function = binary_.function(address);
  Naming naming = symbol(function);
  Label& label = naming.label;
  label.function = label.name;
  const std::vector<CodeLoop>* loops = function != nullptr ? binary_.loops(*function) : nullptr;
  if (loops == nullptr) {
    label.name += " (loops unknown)";
    return naming;
  }
  const std::uint64_t offset = address - function->address;
  const auto innermost =
      std::find_if(loops->begin(), loops->end(), [&](CodeLoop one) { return offset >= one.begin && offset < one.end; });
  if (innermost == loops->end()) {
    label.name += " (outside loops)";
    return naming;
  }
  // The closing branch has the line of the `for` or `while`, or of the call whose inlined code ends the loop.
  const SourceLine source = own_line(function->address + innermost->end - 1);
  label.name +=
      fmt::format("+{:#x}..{:#x}{}", innermost->begin, innermost->end, source.file.empty() ? "" : " " + source.text());
  label.file = source.file;
  label.line = source.line;
  return naming;
}

Label CodeLabels::stretch(std::uint64_t address, std::uint64_t bytes) const {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> names;
  if (binary_.function(address) != nullptr) names.push_back(function_name(address));
  const std::span<const Symbol> later = binary_.functions_within(address, address + bytes - 1);
  for (const Symbol& function : later.first(std::min(later.size(), most_named)))
    names.push_back(binaries_.demangled(function.raw_name));
  if (later.size() > most_named) names.push_back(fmt::format("and {} more", later.size() - most_named));
  return {hex(address), binary_.name(), names.empty() ? std::string(unknown_label) : join(names, ", ")};
}

std::optional<Naming> CodeLabels::allocation(std::uint64_t address) const {
  if (is_runtime_library(binary_.identity().path)) return std::nullopt;
  const Symbol* function = binary_.function(address);
  if (const SourceLine innermost = innermost_line(address); !innermost.file.empty()) {
    DebugInfo* debug = binary_.whole_debug_info(address);
    std::vector<SourceLine> lines = debug != nullptr ? debug->call_lines(address) : std::vector<SourceLine>();
    lines.push_back(innermost);
    const auto own =
        std::find_if(lines.rbegin(), lines.rend(), [](const SourceLine& one) { return !is_runtime_source(one.file); });
    return own != lines.rend() ? std::optional(line_naming(*own, function_name(address))) : std::nullopt;
  }
  if (function != nullptr && is_runtime_function(function->raw_name)) return std::nullopt;
  Naming naming = symbol(function);
  naming.label.function = naming.label.name;
  naming.label.name = function != nullptr ? fmt::format("{}+{:#x}", naming.label.name, address - function->address)
                                          : fmt::format("{}+{:#x}", binary_.name(), address);
  return naming;
}

}  // namespace pmukit
