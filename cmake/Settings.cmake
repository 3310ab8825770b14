# Compiler settings and the layout of the build tree, which mirrors an installed prefix.

option(MPIGUARD_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

set(MG_GENERATED_DIR "${PROJECT_BINARY_DIR}/generated")
include_directories("${PROJECT_SOURCE_DIR}/src" "${MG_GENERATED_DIR}")
add_compile_definitions(_GNU_SOURCE MG_VERSION="${PROJECT_VERSION}")
add_compile_options(-ffunction-sections -fdata-sections -Wall -Wextra -Wshadow -Wformat=2
                    -Wstrict-prototypes -Wmissing-prototypes -Wvla)
add_link_options(LINKER:--gc-sections)
if(MPIGUARD_WERROR)
    add_compile_options(-Werror)
endif()
