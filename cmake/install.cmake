# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# All layers as one shared library, so that users need know nothing of what the layers link.
get_property(layers GLOBAL PROPERTY PMUKIT_LIBRARIES)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
add_library(pmukit_shared SHARED ${objects})
add_library(pmukit::pmukit ALIAS pmukit_shared)
target_link_libraries(pmukit_shared PUBLIC fmt::fmt PRIVATE ${layers})
target_link_options(pmukit_shared PRIVATE -Wl,-Bsymbolic-functions)
target_compile_features(pmukit_shared INTERFACE cxx_std_20)
target_include_directories(pmukit_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Before 1.0, a minor version may change the binary interface.
set_target_properties(pmukit_shared PROPERTIES OUTPUT_NAME pmukit EXPORT_NAME pmukit LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

install(TARGETS pmukit)
install(TARGETS pmukit_shared EXPORT pmukit)
install(FILES tools/api/pmukit.hpp tools/api/pmukit.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/pmukit)

# The public headers are those that the manual names, and what they include.
file(READ docs/library.md manual)
string(REGEX MATCHALL "[a-z_/]+/[a-z_]+\\.hpp" waiting "${manual}")
list(FILTER waiting EXCLUDE REGEX "^pmukit/")
list(APPEND waiting tools/api/pmukit.hpp)
set(public_headers "")
while(waiting)
  list(POP_FRONT waiting header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    file(STRINGS ${header} included REGEX "^#include \"pmukit/.+/.+\"")
    list(TRANSFORM included REPLACE "^#include \"pmukit/(.+)\".*" "\\1")
    list(APPEND waiting ${included})
  endif()
endwhile()
list(REMOVE_ITEM public_headers tools/api/pmukit.hpp)
foreach(header ${public_headers})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/pmukit/${folder})
endforeach()
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pmukit)
install(EXPORT pmukit NAMESPACE pmukit:: FILE pmukit-targets.cmake DESTINATION ${config_folder})
write_basic_package_version_file(pmukit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/pmukit-config.cmake ${PROJECT_BINARY_DIR}/pmukit-config-version.cmake DESTINATION ${config_folder})

# Paths in the .pc file are relative to it, so that the prefix can be chosen at install time.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pmukit.pc.in pmukit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pmukit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_custom_command(OUTPUT pmukit.1 pmukit.bash DEPENDS pmukit
                   COMMAND pmukit man -o pmukit.1 COMMAND pmukit completion -o pmukit.bash)
add_custom_target(manual ALL DEPENDS pmukit.1 pmukit.bash)
install(FILES ${PROJECT_BINARY_DIR}/pmukit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/pmukit.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME pmukit)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Intel performance counters, register by register")
set(CPACK_PACKAGE_DESCRIPTION "The pmukit program, its C and C++ library with headers, and its Python module.")
set(CPACK_PACKAGE_CONTACT "The pmukit authors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gnuplot-nox | gnuplot, curl, python3-numpy")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "binutils, python3-pandas, bash-completion")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/deb_depends.cmake)
foreach(name pfm dw elf Zydis zstd deflate)
  find_library(PMUKIT_LOADS_${name} ${name} REQUIRED)
  list(APPEND CPACK_PMUKIT_LOADED_LIBRARIES ${PMUKIT_LOADS_${name}})
endforeach()
include(CPack)
