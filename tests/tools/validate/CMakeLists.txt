find_library(ZYDIS_LIBRARY Zydis REQUIRED)
pmukit_test(validate pmukit_validate ${ZYDIS_LIBRARY})
