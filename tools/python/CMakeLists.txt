option(PMUKIT_PYTHON "Build the Python module" ON)
# A sanitized module cannot be loaded into an interpreter that is not.
if(NOT PMUKIT_PYTHON OR PMUKIT_SANITIZE)
  return()
endif()

# The system's interpreter, for which the .deb is made, unless Python3_EXECUTABLE names another.
find_program(Python3_EXECUTABLE python3 HINTS /usr/bin)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(PYBIND11_HEADERS pybind11/pybind11.h REQUIRED)
set(PMUKIT_PYTHON_DIR lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/dist-packages
    CACHE STRING "Where the Python package is installed, below the prefix")

# The module is the package's __init__, so that there is no Python code at all.
set(package ${PROJECT_BINARY_DIR}/python/pmukit)
Python3_add_library(pmukit_python MODULE WITH_SOABI)
pmukit_sources(pmukit_python)
target_include_directories(pmukit_python SYSTEM PRIVATE ${PYBIND11_HEADERS})
target_compile_definitions(pmukit_python PRIVATE PMUKIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(pmukit_python PRIVATE pmukit_api pmukit_chart pmukit_events pmukit_inspect pmukit_record pmukit_validate)
target_link_options(pmukit_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(pmukit_python PROPERTIES OUTPUT_NAME __init__ LIBRARY_OUTPUT_DIRECTORY ${package}
                                               CXX_VISIBILITY_PRESET hidden)
configure_file(pmukit.pyi ${package}/__init__.pyi COPYONLY)
file(TOUCH ${package}/py.typed)

install(TARGETS pmukit_python DESTINATION ${PMUKIT_PYTHON_DIR}/pmukit)
install(FILES ${package}/__init__.pyi ${package}/py.typed DESTINATION ${PMUKIT_PYTHON_DIR}/pmukit)
