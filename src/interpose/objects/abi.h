/* mpi.h, adapted so that a back end links to no MPI library and serves the later versions of its
   ABI too. Include this in its place. Application thread. */
#pragma once

#include "base/compiler.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* The live object behind one of the MPI library's data symbols, or null. */
void *mg_abi_find_data(const char *name);

/* The same, looked up once for each place that uses it. */
#define MG_ABI_DATA(name)                                                                          \
    ({                                                                                             \
        static void *cache_;                                                                       \
        void *found_ = __atomic_load_n(&cache_, __ATOMIC_RELAXED);                                 \
        if (MG_UNLIKELY(!found_))                                                                  \
            __atomic_store_n(&cache_, found_ = mg_abi_find_data(name), __ATOMIC_RELAXED);          \
        found_;                                                                                    \
    })

/* A handle, pointer or integer as one word. */
#define MG_WORD(value) ((uint64_t)(intptr_t)(value))

/* Looked up when the back end loads, for loops over requests. */
extern __attribute__((visibility("hidden"))) struct mg_abi_requests {
    MPI_Request null;
    void *born_complete; /* Open MPI's */
} mg_abi_requests;

#if defined(MG_ABI_STANDARD)

static inline bool mg_abi_request_is_born_complete(MPI_Request request)
{
    (void)request;
    return false;
}

#elif defined(OPEN_MPI)

#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)MG_ABI_DATA(#global))

#if !defined(MPI_SESSION_NULL)
typedef struct ompi_instance_t *MPI_Session;
#endif

/* Whether this is the one handle that stands for all operations that completed at once. */
static inline bool mg_abi_request_is_born_complete(MPI_Request request)
{
    return request == mg_abi_requests.born_complete;
}

#else

#if !defined(MPI_SESSION_NULL)
typedef int MPI_Session;
#endif

#undef MPI_UNWEIGHTED
#undef MPI_WEIGHTS_EMPTY
#define MPI_UNWEIGHTED (*(int **)MG_ABI_DATA("MPI_UNWEIGHTED"))
#define MPI_WEIGHTS_EMPTY (*(int **)MG_ABI_DATA("MPI_WEIGHTS_EMPTY"))

/* A handle's top two bits are 01 if it is built in, and built-in requests are complete. */
static inline bool mg_abi_request_is_born_complete(MPI_Request request)
{
    return (uint32_t)request >> 30 == 1;
}

#endif

/* The optional Fortran types. */
#ifndef MPI_INTEGER1
#define MPI_INTEGER1 MPI_DATATYPE_NULL
#endif
#ifndef MPI_INTEGER2
#define MPI_INTEGER2 MPI_DATATYPE_NULL
#endif
#ifndef MPI_INTEGER4
#define MPI_INTEGER4 MPI_DATATYPE_NULL
#endif
#ifndef MPI_INTEGER8
#define MPI_INTEGER8 MPI_DATATYPE_NULL
#endif
#ifndef MPI_REAL4
#define MPI_REAL4 MPI_DATATYPE_NULL
#endif
#ifndef MPI_REAL8
#define MPI_REAL8 MPI_DATATYPE_NULL
#endif
#ifndef MPI_REAL16
#define MPI_REAL16 MPI_DATATYPE_NULL
#endif
#ifndef MPI_COMPLEX8
#define MPI_COMPLEX8 MPI_DATATYPE_NULL
#endif
#ifndef MPI_COMPLEX16
#define MPI_COMPLEX16 MPI_DATATYPE_NULL
#endif
#ifndef MPI_COMPLEX32
#define MPI_COMPLEX32 MPI_DATATYPE_NULL
#endif
