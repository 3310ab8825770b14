# The libraries and tools that the build needs, MPI apart. scripts/test-old-toolchain builds with the
# oldest versions that are allowed here.

include(CheckCSourceCompiles)
include(CheckSymbolExists)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 7.5)
    message(FATAL_ERROR "GCC ${CMAKE_C_COMPILER_VERSION} is too old; mpiguard needs 7.5 or later.")
endif()
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_c_source_compiles("#include <features.h>
    int main(void) { _Static_assert(__GLIBC_PREREQ(2, 28), \"\"); return 0; }" MG_HAS_GLIBC_2_28)
if(NOT MG_HAS_GLIBC_2_28)
    message(FATAL_ERROR "mpiguard needs glibc 2.28 or later.")
endif()
check_symbol_exists(gettid unistd.h MG_HAS_GETTID)
if(NOT MG_HAS_GETTID)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-include${PROJECT_SOURCE_DIR}/src/base/old_glibc.h>")
endif()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.7)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw>=0.176 libelf>=0.176)

# For its C++ demangler. Debian keeps the header in a folder of its own, and RHEL does not.
find_library(MG_LIBIBERTY iberty REQUIRED)
find_path(MG_LIBIBERTY_HEADERS demangle.h PATH_SUFFIXES libiberty REQUIRED)
include_directories(SYSTEM "${MG_LIBIBERTY_HEADERS}")
