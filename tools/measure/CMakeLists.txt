pmukit_library(measure PUBLIC pmukit_results pmukit_sim)
