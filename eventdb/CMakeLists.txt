find_package(simdjson REQUIRED)
# libpfm4 takes longer to load than a short run takes, so it is opened when it is needed.
find_library(PFM_LIBRARY pfm REQUIRED)
pmukit_library(eventdb PUBLIC pmukit_topology PRIVATE simdjson::simdjson)
pmukit_embed(eventdb)
