/* Stand-ins for MPI functions that nothing in the process defines. Application thread.

   A program that probes for MPI with a weak symbol or dlsym finds the stubs, and may call them. */
#ifndef MG_PRELOAD_ABSENT_H
#define MG_PRELOAD_ABSENT_H

void *mg_absent_stand_in(unsigned call);

#endif
