pmukit_library(chart PUBLIC pmukit_profile)
pmukit_embed(chart)
