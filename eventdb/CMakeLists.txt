find_package(simdjson REQUIRED)
# libpfm4 and muparser take longer to load than a short run takes, so they are opened when they are needed.
find_library(PFM_LIBRARY pfm REQUIRED)
find_library(MUPARSER_LIBRARY muparser REQUIRED)
pmukit_library(eventdb PUBLIC pmukit_topology PRIVATE simdjson::simdjson)
pmukit_embed(eventdb)
