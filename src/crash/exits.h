/* Notices a rank that exits with MPI still open. */
#ifndef MG_CRASH_EXITS_H
#define MG_CRASH_EXITS_H

/* Must run before main. */
void mg_exits_start(void);

#endif
