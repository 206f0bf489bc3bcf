#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit::cli {

struct Option {
  const char* name;   ///< "format", or with a letter, "output,o".
  const char* value;  ///< "FILE"; null for a flag.
  const char* help;
  bool repeats = false;
};

using Options = std::vector<Option>;
[[nodiscard]] Options operator+(Options first, const Options& more);

/// A parsed command line. Options are asked for by their long name.
struct Arguments {
  std::map<std::string, std::vector<std::string>, std::less<>> options;
  std::vector<std::string> operands;
  std::vector<std::string> command;  ///< What follows `--`.
  std::vector<std::string> typed;    ///< The whole command line.

  [[nodiscard]] bool has(std::string_view name) const { return options.contains(name); }
  [[nodiscard]] std::string text(std::string_view name, std::string_view absent = "") const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
  [[nodiscard]] std::uint64_t number(std::string_view name, std::uint64_t absent, std::uint64_t min,
                                     std::uint64_t max) const;
  [[nodiscard]] std::optional<double> real(std::string_view name, double min, double max) const;
};

struct Command {
  const char* name;  ///< "stat", or two words: "events list".
  const char* summary;
  const char* operands;       ///< For the usage line, as "FILE..."; null if it takes none.
  bool runs_command = false;  ///< Whether `-- CMD` may follow.
  Options (*options)();
  const char* examples;
  int (*run)(const Arguments&);  ///< Returns the exit status.
  const char* common = "";       ///< The long names of the options that most uses need, which --help shows first.
};

/// A command adds itself by a constant of this type in its own file.
struct Registration {
  explicit Registration(const Command& command);
};

/// Sorted by name.
[[nodiscard]] const std::vector<Command>& commands();
/// `words` are those after the command's name.
[[nodiscard]] Arguments parse_arguments(const Command& command, const std::vector<std::string>& words);
[[nodiscard]] std::string usage(const Command& command);
[[nodiscard]] std::string help(const Command& command);

}  // namespace pmukit::cli
