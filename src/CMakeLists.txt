# Each folder is a static library of the same name, made of all its sources. The linker takes from
# them only what a binary uses, which keeps the monitor's half of `record` out of the ranks.

function(mg_add_module name)
    file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
    file(CONFIGURE OUTPUT empty.c CONTENT "typedef int mg_empty;")
    add_library(mg_${name} STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    add_dependencies(mg_${name} mg_generated)
    target_link_libraries(mg_${name} PUBLIC ${ARGN})
    include(${name}/module.cmake OPTIONAL)
endfunction()

mg_add_module(base)
mg_add_module(record mg_base)
mg_add_module(findings mg_base)
mg_add_module(hang_detect mg_record mg_findings)
mg_add_module(postmortem mg_record mg_findings)
mg_add_module(usage_report mg_record mg_findings)
mg_add_module(verdict mg_hang_detect mg_postmortem mg_usage_report)
mg_add_module(inspect mg_record PkgConfig::ELFUTILS ${MG_LIBIBERTY})
mg_add_module(report mg_record mg_findings PkgConfig::JANSSON)
mg_add_module(monitor mg_verdict mg_inspect mg_report Threads::Threads)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
if(cli_sources)
add_executable(mpiguard ${cli_sources})
target_link_libraries(mpiguard PRIVATE mg_monitor)
set_target_properties(mpiguard PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
