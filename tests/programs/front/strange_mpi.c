/* An MPI of an unknown kind, whose Fortran binding never reaches its C functions; and a function of
   an unrelated library that happens to have the name of a Fortran call. */
int PMPI_Group_compare(void)
{
    return 0;
}

int MPI_Init(int *argc, char ***argv)
{
    return argc && argv ? 0 : 1;
}

int MPI_Comm_size(long comm, int *size)
{
    *size = (int)comm;
    return 0;
}

void pmpi_init_(int *ierror)
{
    *ierror = 0;
}

void mpi_init_(int *ierror)
{
    *ierror = 0;
}

void mpi_comm_size_(const int *comm, int *size, int *ierror)
{
    *size = *comm;
    *ierror = 0;
}

double mpi_put(double a, int b, int c, int d, int e, int f, int g, int on_stack, double h)
{
    return a + b + c + d + e + f + g + on_stack + h;
}
