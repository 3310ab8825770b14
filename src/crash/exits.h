/* Notices a rank that exits with MPI still open. */
#pragma once

/* Must run before main. */
void mg_exits_start(void);
