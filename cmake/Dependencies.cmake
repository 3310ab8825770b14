# The libraries and tools that the build needs, MPI apart.

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)

# For its C++ demangler.
find_library(MG_LIBIBERTY iberty REQUIRED)
