// The man page and the bash completion, both made from the table of commands.
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/cli/output.hpp"

namespace pmukit::cli {
namespace {

constexpr std::string_view man_head = R"(.TH PMUKIT 1 "" "pmukit )" PMUKIT_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
pmukit \- program Intel performance counters register by register
.SH SYNOPSIS
.B pmukit
.I COMMAND
.RI [ OPTION ]...
.SH DESCRIPTION
pmukit counts and samples core, uncore and energy events.
It shows every register access, leaves the machine as it found it, and prints no number that it did not measure.
With
.B \-\-machine sim:haswell\-ep
a command runs on a simulated machine, with no PMU and no root.
.SH COMMANDS
)";

constexpr std::string_view man_tail = R"(.SH ENVIRONMENT
.TP
.B PMUKIT_PERFMON
The folder of Intel's event lists.
.TP
.B PMUKIT_CONFIG
The folder of your own CPUs, boxes, events and groups.
.TP
.B PMUKIT_RANKS
With
.BR off ,
pmukit takes no notice of mpirun and srun.
.SH EXIT STATUS
2 for bad input, 3 if the machine refuses, 4 if a result is invalid or a validation failed;
otherwise that of the measured command, or 0.
.SH SEE ALSO
.BR perf (1),
.BR perf_event_open (2),
.BR msr (4),
and the manual in
.IR share/doc/pmukit .
)";

// _pmukit_words sets `words` to what may follow a command's name, and `values` to its options that take a value.
constexpr std::string_view completion_tail = R"(    *) return 1 ;;
    esac
}

_pmukit() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words= values= i
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$current")
        return 0
    done
    { ((COMP_CWORD > 2)) && _pmukit_words "${COMP_WORDS[1]} ${COMP_WORDS[2]}"; } ||
        _pmukit_words "${COMP_WORDS[*]:1:COMP_CWORD > 1}" || return 0
    if [[ " $values " == *" $previous "* ]]; then
        case $previous in
        --format) words='table csv json' ;;
        --access) words='auto msr msr-safe perf' ;;
        --method) words='slice rerun' ;;
        --isolate) words='single-thread one-core no-prefetch' ;;
        *) return 0 ;;
        esac
    elif [[ $words == -* && $current != -* ]]; then
        return 0
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _pmukit pmukit
)";

std::string as_roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\'' ? "\\(aq" : std::string(1, c);
  return escaped;
}

/// "-o" and "--output".
std::vector<std::string> spellings_of(const Option& option) {
  const auto names = split(option.name, ',');
  std::vector<std::string> spellings{fmt::format("--{}", names[0])};
  if (names.size() > 1) spellings.insert(spellings.begin(), fmt::format("-{}", names[1]));
  return spellings;
}

std::string man_page() {
  std::string page(man_head);
  for (const Command& command : commands()) {
    page += fmt::format(".SS {}\n{}.\n", as_roff(usage(command)), as_roff(command.summary));
    for (const Option& option : command.options()) {
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", as_roff(join(spellings_of(option), ", ")),
                          as_roff(option.value != nullptr ? option.value : ""), as_roff(option.help));
    }
    page += ".PP\nExamples:\n.RS\n";
    for (const std::string_view line : lines(command.examples)) page += as_roff(line) + "\n.br\n";
    page += ".RE\n";
  }
  return page + std::string(man_tail);
}

std::string bash_completion() {
  std::string script = "# bash completion for pmukit\n\n_pmukit_words() {\n    case $1 in\n";
  std::map<std::string_view, std::vector<std::string>> next_words;
  for (const Command& command : commands()) {
    const auto name = words(command.name);
    if (!next_words.contains(name[0])) next_words[""].emplace_back(name[0]);
    std::vector<std::string>& family = next_words[name[0]];
    if (name.size() > 1) family.emplace_back(name[1]);
    std::vector<std::string> all{"--help"}, with_value;
    for (const Option& option : command.options()) {
      all.push_back(spellings_of(option).back());
      if (option.value != nullptr) with_value.push_back(join(spellings_of(option), " "));
    }
    script += fmt::format("    '{}') words='{}' values='{}' ;;\n", command.name, join(all, " "), join(with_value, " "));
  }
  next_words[""].emplace_back("--help --version");
  for (const auto& [start, next] : next_words) {
    if (!next.empty()) script += fmt::format("    '{}') words='{}' ;;\n", start, join(next, " "));
  }
  return script + std::string(completion_tail);
}

Options manual_options() { return {{"output,o", "FILE", "write it to FILE"}}; }

template <std::string (*text)()>
int print_manual(const Arguments& arguments) {
  Output output(arguments);
  output.write(text());
  output.commit();
  return 0;
}

const Registration man_registration({"man", "Print the man page", nullptr, false, manual_options,
                                     "pmukit man | man -l -", print_manual<man_page>});
const Registration completion_registration({"completion", "Print the completion script for bash", nullptr, false,
                                            manual_options, "source <(pmukit completion)",
                                            print_manual<bash_completion>});

}  // namespace
}  // namespace pmukit::cli
