# zstd is loaded when a profile is compressed, so only its header is used here.
find_path(ZSTD_HEADERS zstd.h REQUIRED)
pmukit_library(pebs PUBLIC pmukit_eventdb)
target_include_directories(pmukit_pebs SYSTEM PRIVATE ${ZSTD_HEADERS})
pmukit_embed(pebs)
