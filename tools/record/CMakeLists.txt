find_package(tsl-robin-map REQUIRED)
add_subdirectory(hooks)
pmukit_library(record PUBLIC pmukit_measure pmukit_profile PRIVATE tsl::robin_map)

# The hooks travel inside the program, the library and the Python module alike.
set(hooks ${PROJECT_BINARY_DIR}/tools/libpmukit_allocation_hooks.so)
add_dependencies(pmukit_record pmukit_allocation_hooks)
set_source_files_properties(hooks_library.cpp PROPERTIES OBJECT_DEPENDS ${hooks} SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS PMUKIT_HOOKS_FILE="${hooks}")
