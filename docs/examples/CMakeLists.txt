# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(pmukit_examples LANGUAGES C CXX)
find_package(pmukit 0.2 REQUIRED)

foreach(source count.cpp sweep.cpp registers.cpp regions.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE pmukit::pmukit)
endforeach()
