pmukit_library(validate PUBLIC pmukit_measure pmukit_events)
pmukit_embed(validate)
