# Run by cpack. dpkg-shlibdeps cannot see libraries that are loaded on demand, and their packages' names vary by release.
if(CPACK_GENERATOR STREQUAL DEB)
  foreach(library ${CPACK_PMUKIT_LOADED_LIBRARIES})
    file(REAL_PATH ${library} file)
    cmake_path(GET file FILENAME name)
    list(APPEND patterns */${name})
  endforeach()
  execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE ":[^\n]*\n" ";" packages "${owners}")
  string(APPEND packages libfmt-dev)  # Our headers include fmt's.
  list(REMOVE_DUPLICATES packages)
  list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
endif()
