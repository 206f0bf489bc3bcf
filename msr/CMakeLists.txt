add_subdirectory(support)
pmukit_library(msr PUBLIC pmukit_support)
