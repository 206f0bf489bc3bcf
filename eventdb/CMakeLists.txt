pmukit_library(eventdb PUBLIC pmukit_topology)
pmukit_embed(eventdb)
