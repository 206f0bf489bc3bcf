pmukit_library(validate PUBLIC pmukit_measure)
pmukit_embed(validate)
