find_package(Boost CONFIG REQUIRED)
find_package(tsl-robin-map REQUIRED)
# libdw, libelf and Zydis are loaded when a report needs them, so only their headers are used here.
find_path(LIBDW_HEADERS elfutils/libdw.h REQUIRED)
find_path(ZYDIS_HEADERS Zydis/Zydis.h REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${ZYDIS_LIBRARY} OUTPUT_VARIABLE zydis_headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "SONAME +([^\n]+)" zydis_soname "${zydis_headers}")

pmukit_library(profile PUBLIC pmukit_pebs pmukit_results PRIVATE tsl::robin_map Boost::headers)
target_include_directories(pmukit_profile SYSTEM PRIVATE ${LIBDW_HEADERS} ${ZYDIS_HEADERS})
target_compile_definitions(pmukit_profile PRIVATE PMUKIT_ZYDIS_SONAME="${CMAKE_MATCH_1}")
