# With Weft's prefix in CMAKE_PREFIX_PATH:   cmake -B build && cmake --build build && build/main
cmake_minimum_required(VERSION 3.20)
project(brighten C)

find_package(Weft 0.1 REQUIRED)
add_weft_library(brighten FROM brighten.weft PARAMS gain=2)

add_executable(main main.c)
target_link_libraries(main PRIVATE brighten)
