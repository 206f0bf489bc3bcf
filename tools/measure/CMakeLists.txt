pmukit_library(measure PUBLIC pmukit_metrics pmukit_sim)
