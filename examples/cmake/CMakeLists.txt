cmake_minimum_required(VERSION 3.20)
project(demo C)

set(KERNELKILN "${CMAKE_CURRENT_SOURCE_DIR}/../.." CACHE PATH "A checkout of kernelkiln")
include("${KERNELKILN}/rules/Kiln.cmake")

kiln_add_library(demo MANIFEST ../make/kernels/kernels.yaml)

add_executable(main ../make/main.c)
target_link_libraries(main PRIVATE demo)
