pmukit_library(sim PUBLIC pmukit_uncore pmukit_pebs pmukit_workloads)
pmukit_embed(sim)
