# Writes OUTPUT, a source file that holds the text of every file below FOLDER.
file(GLOB_RECURSE files RELATIVE ${FOLDER} ${FOLDER}/*)
set(rows "")
foreach(file ${files})
  file(READ ${FOLDER}/${file} text)
  string(APPEND rows "      {\"${file}\", R\"pmukit(${text})pmukit\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"pmukit/msr/support/data_files.hpp\"
namespace pmukit {
std::span<const DataFile> ${NAME}_data() {
  static constexpr DataFile files[] = {
${rows}  };
  return files;
}
}
")
