find_package(tsl-robin-map REQUIRED)
add_subdirectory(symbols)
pmukit_library(profile PUBLIC pmukit_symbols pmukit_results PRIVATE tsl::robin_map)
