# Most folders are a static library of the same name, made of all their sources. The linker takes
# from them only what a binary uses, which keeps the monitor's half of `record` out of the ranks.

function(mg_list_sources variable)
    list(TRANSFORM ARGN APPEND "/*.[cS]")
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(mg_add_module name)
    mg_list_sources(sources ${name})
    add_library(mg_${name} STATIC ${sources})
    add_dependencies(mg_${name} mg_generated)
    target_link_libraries(mg_${name} PUBLIC ${ARGN})
    include(${name}/module.cmake OPTIONAL)
endfunction()

mg_add_module(base)
mg_add_module(record mg_base)

# Outside the rank: the command, which is also the monitor.
mg_add_module(findings mg_base)
mg_add_module(hang_detect mg_record mg_findings)
mg_add_module(postmortem mg_record mg_findings)
mg_add_module(usage_report mg_record mg_findings)
mg_add_module(verdict mg_hang_detect mg_postmortem mg_usage_report)
mg_add_module(inspect mg_record PkgConfig::ELFUTILS ${MG_LIBIBERTY})
mg_add_module(report mg_record mg_findings PkgConfig::JANSSON)
mg_add_module(monitor mg_verdict mg_inspect mg_report Threads::Threads)

mg_list_sources(sources cli)
add_executable(mpiguard ${sources})
target_link_libraries(mpiguard PRIVATE mg_monitor)
set_target_properties(mpiguard PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Inside the rank: the front library. It is linked with -z now, so that no signal handler or
# allocator meets the dynamic linker, and -Bsymbolic, so that it has few symbols to look up.
mg_add_module(crash mg_record)
mg_add_module(malloc_guard mg_record)

mg_list_sources(sources preload fortran_shims rank)
add_library(mpiguard_preload SHARED ${sources})
add_dependencies(mpiguard_preload mg_generated)
target_link_libraries(mpiguard_preload PRIVATE
    -Wl,--whole-archive mg_crash mg_malloc_guard -Wl,--no-whole-archive Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(mpiguard_preload PRIVATE LINKER:-z,defs,-z,now,-z,nodelete,-Bsymbolic-functions)
set_target_properties(mpiguard_preload PROPERTIES OUTPUT_NAME mpiguard)

# Inside the rank: one back end for each ABI, from the same sources. It finds the front library
# already loaded.
mg_list_sources(sources interpose usage_check)
set_source_files_properties("${MG_GENERATED_DIR}/wrappers.c" PROPERTIES GENERATED TRUE)
foreach(abi IN LISTS MG_BACKENDS)
    set(target mpiguard_backend_${abi})
    add_library(${target} MODULE "${MG_GENERATED_DIR}/wrappers.c" ${sources})
    add_dependencies(${target} mg_generated)
    target_compile_options(${target} PRIVATE ${MG_${abi}_FLAGS} -fno-stack-protector -fno-plt
                           -fno-tree-slp-vectorize)
    target_link_libraries(${target} PRIVATE mpiguard_preload mg_record Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${target} PRIVATE LINKER:-z,defs)
    set_target_properties(${target} PROPERTIES
        PREFIX "" OUTPUT_NAME backend-${abi} SKIP_BUILD_RPATH TRUE
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mpiguard")
    set_property(GLOBAL APPEND PROPERTY MG_BACKEND_TARGETS ${target})
endforeach()
