# Finds the MPI headers to build back ends against. A back end links to no MPI library, so all that
# it needs from a compiler wrapper is the flags that lead to mpi.h.
#
# Sets MG_BACKENDS, and for each of those MG_<backend>_FLAGS.

set(MPIGUARD_MPICC "" CACHE STRING
    "MPI C compiler wrappers to build back ends for, separated by semicolons; empty: search for them")

# Sets `abi` to openmpi, mpich or abi, and `flags`; or `abi` to nothing if the wrapper is of no use.
function(mg_examine_wrapper wrapper)
    set(abi "" PARENT_SCOPE)
    foreach(query -show --showme --cray-print-opts=cflags)
        execute_process(COMMAND "${wrapper}" ${query} OUTPUT_VARIABLE command ERROR_QUIET
                        RESULT_VARIABLE failed)
        if(NOT failed)
            break()
        endif()
    endforeach()
    if(failed)
        return()
    endif()

    separate_arguments(words UNIX_COMMAND "${command}")
    list(FILTER words INCLUDE REGEX "^-(I|isystem|D).")
    list(TRANSFORM words REPLACE "^-I" "-isystem")
    execute_process(COMMAND "${CMAKE_C_COMPILER}" ${words} -E -dM -include mpi.h -x c /dev/null
                    OUTPUT_VARIABLE macros ERROR_QUIET)
    if(macros MATCHES "#define MPI_ABI_VERSION 1\n" AND NOT macros MATCHES "#define (OPEN_MPI|MPICH_NAME) ")
        set(abi abi PARENT_SCOPE)
        list(APPEND words -DMG_ABI_STANDARD)
    elseif(macros MATCHES "#define OPEN_MPI ")
        set(abi openmpi PARENT_SCOPE)
    elseif(macros MATCHES "#define MPICH_(NAME|VERSION) ")
        set(abi mpich PARENT_SCOPE)
    endif()
    set(flags "${words}" PARENT_SCOPE)
endfunction()

set(wrappers ${MPIGUARD_MPICC})
if(NOT wrappers)
    set(wrappers ${MPI_C_COMPILER})
    foreach(name mpicc.openmpi mpicc.mpich mpicc mpiicx mpicc_abi)
        find_program(MG_WRAPPER_${name} ${name})
        mark_as_advanced(MG_WRAPPER_${name})
        list(APPEND wrappers ${MG_WRAPPER_${name}})
    endforeach()
    list(APPEND wrappers /usr/lib64/openmpi/bin/mpicc /usr/lib64/mpich/bin/mpicc) # Fedora, RHEL
endif()

set(MG_BACKENDS "")
foreach(wrapper IN LISTS wrappers)
    mg_examine_wrapper("${wrapper}")
    if(abi AND NOT abi IN_LIST MG_BACKENDS)
        message(STATUS "Back end ${abi}: from ${wrapper}")
        list(APPEND MG_BACKENDS ${abi})
        set(MG_${abi}_FLAGS ${flags})
    elseif(NOT abi AND MPIGUARD_MPICC)
        message(FATAL_ERROR "MPIGUARD_MPICC names '${wrapper}', which is not a working compiler "
                            "wrapper of Open MPI, the MPICH family or the MPI-5 standard ABI.")
    endif()
endforeach()

if(NOT MG_BACKENDS)
    message(FATAL_ERROR "No MPI was found. Install libopenmpi-dev or libmpich-dev, or name the "
                        "compiler wrappers with -DMPIGUARD_MPICC=/path/to/mpicc.")
endif()
