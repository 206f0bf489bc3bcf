pmukit_library(topology PUBLIC pmukit_msr)
