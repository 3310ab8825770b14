/* Checks what MPI_Win_fence and MPI_Win_post assert, and counts their epochs. Application thread;
   these take the tables' lock. */
#pragma once

#include "strict/checks/windows.h"

/* Before MPI gets the fence, and after it has succeeded. */
void mg_assertions_check_fence(const struct mg_checked_call *call);
void mg_assertions_note_fence(const struct mg_checked_call *call);

/* After it has succeeded. `comm_ranks` are those of its group, or null if they are unknown. */
void mg_assertions_note_post(const struct mg_checked_call *call, const int *comm_ranks, int count);
