find_package(Boost CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
pmukit_library(results PUBLIC pmukit_msr PRIVATE nlohmann_json::nlohmann_json Boost::headers)
