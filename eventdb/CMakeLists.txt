find_package(simdjson REQUIRED)
# libpfm4 takes longer to load than a short run takes, so it is opened when it is needed.
find_library(PFM_LIBRARY pfm REQUIRED)
pmukit_library(eventdb PUBLIC pmukit_topology PRIVATE simdjson::simdjson)
pmukit_embed(eventdb)

file(GLOB cpus CONFIGURE_DEPENDS data/cpus/*.toml)
set(index ${CMAKE_CURRENT_BINARY_DIR}/built_in_cpus.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/cpu_index.cmake)
add_custom_command(OUTPUT ${index} DEPENDS ${cpus} ${script}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/data/cpus -DOUTPUT=${index} -P ${script})
target_sources(pmukit_eventdb PRIVATE ${index})
