/* Warns of a program that was started by the launcher of another MPI. Application thread. */
#pragma once

#include "record/identity.h"

/* For a process whose MPI_COMM_WORLD has one rank, although its launcher told of more. */
void mg_wrong_launcher_warn(const struct mg_identity *told);
