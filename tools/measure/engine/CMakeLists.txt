pmukit_library(engine PUBLIC pmukit_metrics pmukit_sim)
target_compile_definitions(pmukit_engine PRIVATE PMUKIT_VERSION="${PROJECT_VERSION}")
