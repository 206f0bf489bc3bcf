add_subdirectory(engine)
pmukit_library(measure PUBLIC pmukit_engine)
