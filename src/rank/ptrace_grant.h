/* Keeps the monitor's leave to take stacks under Yama, which MPI_Init may have replaced.
   Application thread. */
#pragma once

#include "base/compiler.h"

/* Call it after MPI_Init, once the record names the library. */
MG_EXPORT void mg_ptrace_grant_renew(void);
