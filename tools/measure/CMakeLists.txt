find_package(nlohmann_json REQUIRED)
pmukit_library(measure PUBLIC pmukit_uncore pmukit_pebs PRIVATE nlohmann_json::nlohmann_json)
