/* Recognises the process's MPI library and loads the back end for its ABI. Application thread. */
#ifndef MG_PRELOAD_MPI_LIBRARY_H
#define MG_PRELOAD_MPI_LIBRARY_H

#include "interpose/plugin.h"

/* Null while no MPI is loaded, and for good if there is no back end for it. */
const struct mg_backend *mg_mpi_library_backend(const void *caller);

/* Says, once for the host, why there is no back end. */
void mg_mpi_library_warn_unguarded(void);

#endif
