pmukit_library(events PUBLIC pmukit_measure)
