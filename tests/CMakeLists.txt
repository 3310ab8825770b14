# Each unit/test_*.c is a cmocka program; the other sources there are helpers for all of them.
# They are built only on request: `cmake --build build --target unit_tests`, then `ctest`.
# The job tests need nothing from here: see docs/testing.md.

pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    message(STATUS "No cmocka, so no unit tests")
    return()
endif()

file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS unit/*.c)
list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")

# mg_monitor brings every other module with it.
add_library(mg_test_helpers STATIC EXCLUDE_FROM_ALL ${helpers})
target_link_libraries(mg_test_helpers PUBLIC mg_monitor PkgConfig::CMOCKA m ${CMAKE_DL_LIBS})
target_include_directories(mg_test_helpers PUBLIC unit)
target_compile_definitions(mg_test_helpers PUBLIC MG_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

add_custom_target(unit_tests)
foreach(source IN LISTS programs)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL "${source}")
    target_link_libraries(${name} PRIVATE mg_test_helpers)
    add_dependencies(unit_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

# A test that needs more, such as a source from inside the rank, says so in unit/test_<topic>.cmake.
file(GLOB settings CONFIGURE_DEPENDS unit/test_*.cmake)
foreach(file IN LISTS settings)
    include("${file}")
endforeach()

include(fuzz/fuzz.cmake OPTIONAL)
include(sanitizers/sanitizers.cmake)
