pmukit_library(uncore PUBLIC pmukit_eventdb)
pmukit_embed(uncore)
