# Writes OUTPUT, a source file with a row for each CPU's file in FOLDER, so that a run parses only the files of its own CPU.

# The quoted words of the top-level `key` in `text`, separated by spaces. `before` is what stands ahead of each word.
function(quoted_words text key before result)
  string(REGEX MATCH "\n${key} = (\"[^\"]*\"|\\[(\"[^\"]*\"|[^]\"])*\\])" statement "\n${text}")
  string(REGEX MATCHALL "${before}\"[^\"]*\"" words "${statement}")
  list(JOIN words " " words)
  string(REGEX REPLACE "${before}\"([^\"]*)\"" "\\1" words "${words}")
  set(${result} "${words}" PARENT_SCOPE)
endfunction()

file(GLOB files ${FOLDER}/*.toml)
set(rows "")
foreach(file ${files})
  file(READ ${file} text)
  cmake_path(GET file STEM name)
  foreach(key base models aliases events)
    quoted_words("${text}" ${key} "" ${key})
  endforeach()
  quoted_words("${text}" cores "file = " cores)
  string(APPEND rows "      {\"${name}\", \"${base}\", \"${models}\", \"${aliases}\", \"${cores}\", \"${events}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"pmukit/eventdb/cpu_index.hpp\"
namespace pmukit {
std::span<const CpuEntry> built_in_cpus() {
  static constexpr CpuEntry entries[] = {
${rows}  };
  return entries;
}
}
")
