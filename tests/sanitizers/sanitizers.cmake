# Instruments the code that runs inside a rank. It needs Clang and a build of its own, which
# scripts/test-sanitizers makes.

set(MPIGUARD_SANITIZE "" CACHE STRING "For scripts/test-sanitizers: asan or tsan")
if(MPIGUARD_SANITIZE STREQUAL "asan")
    set(undefined -fsanitize=undefined)
    set(flags -fsanitize=address ${undefined})
elseif(MPIGUARD_SANITIZE STREQUAL "tsan")
    set(flags -fsanitize=thread)
else()
    return()
endif()

get_property(back_ends GLOBAL PROPERTY MG_BACKEND_TARGETS)
foreach(target IN LISTS back_ends ITEMS mg_base mg_calls mg_record mg_rank mg_fortran_shims mg_crash
                                        mg_preload)
    target_compile_options(${target} PRIVATE ${flags})
endforeach()
# ASan and TSan call malloc while they start, before they have the memory that their checks read.
target_compile_options(mg_malloc_guard PRIVATE ${undefined})
# The loader runs this file's code even earlier.
set_source_files_properties("${PROJECT_SOURCE_DIR}/src/rank/loader/link_order.c"
                            TARGET_DIRECTORY mg_rank PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# UCX calls syscall(2) while a thread ends, after TSan has forgotten the thread.
if(MPIGUARD_SANITIZE STREQUAL "tsan")
    set_source_files_properties("${PROJECT_SOURCE_DIR}/src/crash/raw_calls.c"
                                TARGET_DIRECTORY mg_crash PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

add_library(start_first MODULE "${CMAKE_CURRENT_LIST_DIR}/start_first.c")
target_compile_definitions(start_first PRIVATE START_SANITIZER=__${MPIGUARD_SANITIZE}_init)
target_link_options(start_first PRIVATE -nostartfiles LINKER:-z,initfirst)

target_link_options(mpiguard_preload PRIVATE ${flags} -shared-libsan)
foreach(target IN LISTS back_ends)
    target_link_options(${target} PRIVATE ${flags} -shared-libsan)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_LIST_DIR}/planted_faults.c")
    add_dependencies(${target} start_first)
endforeach()
