pmukit_library(inspect PUBLIC pmukit_measure)
