#include "pmukit/tools/cli/command.hpp"

#include <algorithm>
#include <boost/program_options.hpp>
#include <sstream>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit::cli {
namespace {

namespace po = boost::program_options;

std::vector<Command>& registry() {
  static std::vector<Command> all;
  return all;
}

po::options_description describe(const Options& options, const char* title = "") {
  constexpr unsigned line_length = 110;
  po::options_description description(title, line_length, line_length / 2);
  for (const Option& option : options) {
    if (option.value == nullptr) {
      description.add_options()(option.name, option.help);
    } else {
      description.add_options()(option.name, po::value<std::string>()->value_name(option.value), option.help);
    }
  }
  return description;
}

const Options help_option{{"help,h", nullptr, "show this text"}};

std::string_view long_name(const Option& option) { return split(option.name, ',')[0]; }

bool repeats(const Options& options, std::string_view name) {
  return std::any_of(options.begin(), options.end(),
                     [&](const Option& option) { return option.repeats && long_name(option) == name; });
}

/// What perf, likwid or another of our commands calls something, and the option that does it here.
struct Habit {
  std::string_view typed, needs, advice;
};

constexpr Habit habits[] = {
    {"--model", "machine", "For a CPU that you do not have, use --machine sim:MODEL"},
    {"-a", "cpus", "To count on every CPU, use -C all"},
    {"-c", "cpus", "CPUs are chosen with -C"},
    {"-x", "format", "Use --format csv"},
    {"-O", "format", "Use --format csv"},
    {"-m", "regions", "Marked regions are counted with --regions"},
    {"-t", "interval", "A timeline is counted with -I"},
};

/// A sentence for an option that the command lacks, or nothing.
std::string advice_for(const Command& command, const Options& options, std::string_view typed) {
  typed = typed.substr(0, typed.starts_with("--") ? typed.find('=') : 2);
  for (const Option& option : options) {
    const std::string_view name = long_name(option);
    for (const Habit& habit : habits) {
      if (habit.typed == typed && habit.needs == name) return fmt::format("{}. ", habit.advice);
    }
    if (typed.size() > 3 && name.starts_with(typed.substr(2))) return fmt::format("Did you mean --{}? ", name);
  }
  const bool names_input = command.operands != nullptr && (typed == "-i" || typed == "-e");
  return names_input ? fmt::format("Give {} with no option. ", command.operands) : "";
}

}  // namespace

Options operator+(Options first, const Options& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

std::string Arguments::text(std::string_view name, std::string_view absent) const {
  const auto found = options.find(name);
  return found != options.end() ? found->second.back() : std::string(absent);
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = options.find(name);
  return found != options.end() ? found->second : std::vector<std::string>();
}

std::uint64_t Arguments::number(std::string_view name, std::uint64_t absent, std::uint64_t min,
                                std::uint64_t max) const {
  return has(name) ? parse_number(text(name), fmt::format("--{}", name), min, max) : absent;
}

std::optional<double> Arguments::real(std::string_view name, double min, double max) const {
  if (!has(name)) return std::nullopt;
  return parse_real(text(name), fmt::format("--{}", name), min, max);
}

Registration::Registration(const Command& command) {
  const auto by_name = [](const Command& a, const Command& b) { return std::string_view(a.name) < b.name; };
  registry().insert(std::upper_bound(registry().begin(), registry().end(), command, by_name), command);
}

const std::vector<Command>& commands() { return registry(); }

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  Arguments arguments;
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (dashes != words.end()) {
    if (!command.runs_command) bad_input("'{}' runs no command, so nothing may follow --", command.name);
    arguments.command.assign(dashes + 1, words.end());
    if (arguments.command.empty()) bad_input("no command follows --");
  }
  const Options options = command.options();
  const po::options_description description = describe(options + help_option);
  try {
    const auto style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
    const std::vector<std::string> ours(words.begin(), dashes);
    for (const po::option& given : po::command_line_parser(ours).options(description).style(style).run().options) {
      const std::string value = given.value.empty() ? "" : given.value[0];
      if (given.string_key.empty()) {
        arguments.operands.push_back(value);
        continue;
      }
      if (arguments.has(given.string_key) && !repeats(options, given.string_key)) {
        bad_input("--{} is given twice", given.string_key);
      }
      if (!given.value.empty() && value.empty()) bad_input("--{} is given an empty value", given.string_key);
      arguments.options[given.string_key].push_back(value);
    }
  } catch (const po::unknown_option& error) {
    bad_input("{}. {}See 'pmukit {} --help'", error.what(), advice_for(command, options, error.get_option_name()),
              command.name);
  } catch (const po::error& error) {
    bad_input("{}. See 'pmukit {} --help'", error.what(), command.name);
  }
  if (command.operands == nullptr && !arguments.operands.empty()) {
    bad_input("unexpected argument '{}'{}", arguments.operands[0],
              command.runs_command ? ". A command to run goes after --" : "");
  }
  return arguments;
}

std::string usage(const Command& command) {
  return fmt::format("pmukit {} [OPTION]...{}{}{}", command.name, command.operands != nullptr ? " " : "",
                     command.operands != nullptr ? command.operands : "", command.runs_command ? " [-- COMMAND]" : "");
}

std::string help(const Command& command) {
  std::ostringstream text;
  text << "Usage: " << usage(command) << "\n\n" << command.summary << ".\n\nExamples:\n";
  for (const std::string_view line : lines(command.examples)) text << "  " << line << '\n';
  Options common, others = command.options() + help_option;
  for (const std::string_view name : words(command.common)) {
    const auto is_named = [&](const Option& option) { return long_name(option) == name; };
    std::copy_if(others.begin(), others.end(), std::back_inserter(common), is_named);
    std::erase_if(others, is_named);
  }
  if (!common.empty()) text << '\n' << describe(common, "Common options");
  text << '\n' << describe(others, common.empty() ? "Options" : "More options");
  return text.str();
}

}  // namespace pmukit::cli
