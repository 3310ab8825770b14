/* A library with a table of MPI's functions, which the program refers to. */
#include <mpi.h>

int (*library_table[2])(MPI_Comm) = { 0, MPI_Barrier };
