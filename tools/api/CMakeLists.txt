pmukit_library(api PUBLIC pmukit_measure)
