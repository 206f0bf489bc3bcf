# Loaded into recorded programs, and so built alone: it links nothing of ours, no C++ library and no sanitizer.
add_library(pmukit_allocation_hooks MODULE)
pmukit_sources(pmukit_allocation_hooks)
target_include_directories(pmukit_allocation_hooks PRIVATE ${PROJECT_BINARY_DIR}/include)
target_compile_options(pmukit_allocation_hooks PRIVATE -O2 -fno-exceptions -fasynchronous-unwind-tables -fno-builtin
                       -fsized-deallocation -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -ftls-model=initial-exec)
target_link_options(pmukit_allocation_hooks PRIVATE -fno-sanitize=all -static-libgcc -s -Wl,-z,now,--exclude-libs,ALL)
target_link_libraries(pmukit_allocation_hooks PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# A launcher may add a precompiled header, which would not agree with these options.
set_target_properties(pmukit_allocation_hooks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools
                                                         CXX_COMPILER_LAUNCHER "")
