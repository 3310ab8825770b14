# Builds each folder as layers.txt says. A folder's further settings are in its module.cmake.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.txt)
file(STRINGS layers.txt rows REGEX "^[a-z]")
foreach(row IN LISTS rows)
    string(REGEX MATCH "^([a-z_]+) *\\| ([a-z ]*[a-z]) *\\|([a-z_ ]*)\\|" row "${row}")
    set(folder ${CMAKE_MATCH_1})
    set(runs_in "${CMAKE_MATCH_2}")
    separate_arguments(uses UNIX_COMMAND "${CMAKE_MATCH_3}")
    list(TRANSFORM uses PREPEND mg_)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.[cS]")

    if(runs_in STREQUAL "back end")
        list(APPEND back_end_sources ${sources})
        continue()
    endif()

    # From a static library the linker takes only what a binary uses.
    add_library(mg_${folder} STATIC ${sources})
    add_dependencies(mg_${folder} mg_generated)
    target_link_libraries(mg_${folder} PUBLIC ${uses} ${common})
    include(${folder}/module.cmake OPTIONAL)
    if(runs_in STREQUAL "both")
        list(PREPEND common mg_${folder})
    elseif(runs_in STREQUAL "front library")
        list(APPEND front_objects $<TARGET_OBJECTS:mg_${folder}>)
    endif()
endforeach()

# The command, which is also the monitor.
add_executable(mpiguard $<TARGET_OBJECTS:mg_cli>)
target_link_libraries(mpiguard PRIVATE mg_cli ${CMAKE_DL_LIBS})
set_target_properties(mpiguard PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# The front library. It is linked with -z now, so that no signal handler or allocator meets the
# dynamic linker, and -Bsymbolic, so that it has few symbols to look up.
add_library(mpiguard_preload SHARED ${front_objects})
target_link_libraries(mpiguard_preload PRIVATE mg_preload Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(mpiguard_preload PRIVATE LINKER:-z,defs,-z,now,-z,nodelete,-Bsymbolic-functions)
set_target_properties(mpiguard_preload PROPERTIES OUTPUT_NAME mpiguard)

# One back end for each ABI, from the same sources. It finds the front library already loaded.
set_source_files_properties("${MG_GENERATED_DIR}/wrappers.c" PROPERTIES GENERATED TRUE)
foreach(abi IN LISTS MG_BACKENDS)
    set(target mpiguard_backend_${abi})
    add_library(${target} MODULE "${MG_GENERATED_DIR}/wrappers.c" ${back_end_sources})
    add_dependencies(${target} mg_generated)
    target_compile_options(${target} PRIVATE ${MG_${abi}_FLAGS} -fno-stack-protector -fno-plt
                           -fno-tree-slp-vectorize)
    target_link_libraries(${target} PRIVATE mpiguard_preload ${common} Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${target} PRIVATE LINKER:-z,defs)
    set_target_properties(${target} PROPERTIES
        PREFIX "" OUTPUT_NAME backend-${abi} SKIP_BUILD_RPATH TRUE
        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mpiguard")
    set_property(GLOBAL APPEND PROPERTY MG_BACKEND_TARGETS ${target})
endforeach()
