find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
pmukit_library(msr PUBLIC fmt::fmt Threads::Threads PRIVATE tomlplusplus::tomlplusplus)
set_property(TARGET fmt::fmt PROPERTY IMPORTED_GLOBAL ON)
