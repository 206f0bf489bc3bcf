# Sources say #include "pmukit/msr/plan.hpp", as users of the installed headers do.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/pmukit)
foreach(folder msr topology eventdb uncore pebs tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/pmukit/${folder} SYMBOLIC)
endforeach()
foreach(header pmukit.hpp pmukit.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/api/${header} ${PROJECT_BINARY_DIR}/include/pmukit/${header} SYMBOLIC)
endforeach()

# Adds each folder below `parent` that has a CMakeLists.txt.
function(pmukit_add_subdirectories parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Compiles every source file at or below the current folder into `target`, but for folders that are targets themselves.
function(pmukit_sources target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB lists */CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  # Designated initializers leave members at their defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           $<$<BOOL:${PMUKIT_WERROR}>:-Werror>)
endfunction()

# The current folder as the library pmukit_<name>; further arguments go to target_link_libraries.
function(pmukit_library name)
  add_library(pmukit_${name} STATIC)
  pmukit_sources(pmukit_${name})
  target_include_directories(pmukit_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_link_libraries(pmukit_${name} ${ARGN})
  set_property(GLOBAL APPEND PROPERTY PMUKIT_LIBRARIES pmukit_${name})
endfunction()

# Compiles the files below data/ into pmukit_<name>, as `std::span<const DataFile> <name>_data()`.
function(pmukit_embed name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS data/*)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}_data.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${script}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/data -DOUTPUT=${output} -P ${script})
  target_sources(pmukit_${name} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The current folder as the Boost.Test program tests/test_<name>; further arguments are libraries.
function(pmukit_test name)
  add_executable(test_${name})
  pmukit_sources(test_${name})
  target_compile_options(test_${name} PRIVATE -O0)
  target_link_libraries(test_${name} PRIVATE pmukit_test_support ${ARGN})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()
