pmukit_library(measure PUBLIC pmukit_metrics pmukit_sim)
target_compile_definitions(pmukit_measure PRIVATE PMUKIT_VERSION="${PROJECT_VERSION}")
