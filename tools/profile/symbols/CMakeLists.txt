find_package(Boost CONFIG REQUIRED)
# libdw, libelf, libdeflate and Zydis are loaded when a report needs them, so only their headers are used here.
find_path(LIBDW_HEADERS elfutils/libdw.h REQUIRED)
find_path(LIBDEFLATE_HEADERS libdeflate.h REQUIRED)
find_path(ZYDIS_HEADERS Zydis/Zydis.h REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${ZYDIS_LIBRARY} OUTPUT_VARIABLE zydis_headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "SONAME +([^\n]+)" zydis_soname "${zydis_headers}")
# Only its demangler of Rust is linked, which may go into any program.
find_library(IBERTY_LIBRARY iberty REQUIRED)

pmukit_library(symbols PUBLIC pmukit_pebs PRIVATE Boost::headers ${IBERTY_LIBRARY})
target_include_directories(pmukit_symbols SYSTEM PRIVATE ${LIBDW_HEADERS} ${LIBDEFLATE_HEADERS} ${ZYDIS_HEADERS})
target_compile_definitions(pmukit_symbols PRIVATE PMUKIT_ZYDIS_SONAME="${CMAKE_MATCH_1}")
