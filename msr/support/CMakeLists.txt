find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
pmukit_library(support PUBLIC fmt::fmt Threads::Threads PRIVATE tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})
set_property(TARGET fmt::fmt PROPERTY IMPORTED_GLOBAL ON)
