cmake_minimum_required(VERSION 3.18)
project(mpiguard VERSION 0.1.0 LANGUAGES C ASM
        DESCRIPTION "Names the rank, the line and the cause when an MPI job hangs or dies")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Settings)
include(Dependencies)
include(FindBackEnds)

add_subdirectory(gen)
add_subdirectory(src)
include(Install)
include(bench/scale.cmake)

include(CTest)
if(BUILD_TESTING)
    add_subdirectory(tests)
endif()
