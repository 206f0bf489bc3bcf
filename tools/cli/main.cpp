#include <algorithm>
#include <exception>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/tools/cli/command.hpp"
#include "pmukit/tools/cli/output.hpp"

namespace pmukit::cli {
namespace {

/// The commands whose name starts with `prefix`, a line each.
std::string command_list(std::string_view prefix) {
  std::string text;
  for (const Command& command : commands()) {
    if (std::string_view(command.name).starts_with(prefix)) {
      text += fmt::format("  {:<16}{}\n", command.name, command.summary);
    }
  }
  return text;
}

int dispatch(const std::vector<std::string>& typed) {
  std::vector<std::string> given(typed.begin() + 1, typed.end());
  if (!given.empty() && given[0] == "help") {
    given.erase(given.begin());
    given.emplace_back("--help");
  }
  for (const Command& command : commands()) {
    const auto name = words(command.name);
    if (given.size() < name.size() || !std::equal(name.begin(), name.end(), given.begin())) continue;
    Arguments arguments = parse_arguments(command, {given.begin() + std::ssize(name), given.end()});
    arguments.typed = typed;
    if (!arguments.has("help")) return command.run(arguments);
    print(help(command));
    return 0;
  }
  const std::string first = given.empty() ? "" : given[0];
  if (first == "--version") {
    print("pmukit " PMUKIT_VERSION "\n");
    return 0;
  }
  const std::string family = command_list(first + " ");
  const std::string list = "Commands:\n" + (family.empty() ? command_list("") : family);
  if (given.empty() || (given.back() != "--help" && given.back() != "-h" && given.back() != "help")) {
    const std::string asked = family.empty() || given.size() == 1 ? first : first + " " + given[1];
    bad_input("{}. {}", asked.empty() ? "no command given" : fmt::format("'{}' is not a command", asked), trim(list));
  }
  print("Usage: pmukit COMMAND [OPTION]...\n\nPrograms Intel performance counters register by register.\n\n" + list +
        "\n'pmukit COMMAND --help' gives options and examples. Add '--machine sim:haswell-ep' to try any of them\n"
        "with no PMU and no root. Exit status: 2 bad input, 3 the machine refuses, 4 a result is invalid.\n");
  return 0;
}

int run_and_report(const std::vector<std::string>& typed) {
  try {
    return dispatch(typed);
  } catch (const Error& error) {
    note(error.what());
    return static_cast<int>(error.fault());
  } catch (const std::exception& error) {
    note(std::string("internal error: ") + error.what());
    return 1;
  }
}

}  // namespace
}  // namespace pmukit::cli

int main(int argc, char** argv) {
  const pmukit::StandardStreamsHeld streams;
  pmukit::CommandFiles files;
  const int status = pmukit::cli::run_and_report({argv, argv + argc});
  for (const std::string& text : files.take_notes()) pmukit::cli::note(text);
  return status;
}
