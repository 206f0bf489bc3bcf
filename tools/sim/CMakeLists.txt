pmukit_library(sim PUBLIC pmukit_uncore pmukit_pebs)
pmukit_embed(sim)
