/* Calls strange_mpi.c through "c", "fortran" or its "namesake". Each prints 42. */
#include <stdio.h>
#include <string.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Comm_size(long comm, int *size);
void mpi_init_(int *ierror);
void mpi_comm_size_(const int *comm, int *size, int *ierror);
double mpi_put(double a, int b, int c, int d, int e, int f, int g, int on_stack, double h);

int main(int argc, char **argv)
{
    int answer = 0, ierror = 0;

    if (strcmp(argv[1], "c") == 0) {
        ierror = MPI_Init(&argc, &argv) | MPI_Comm_size(42, &answer);
    } else if (strcmp(argv[1], "fortran") == 0) {
        mpi_init_(&ierror);
        mpi_comm_size_(&(int){ 42 }, &answer, &ierror);
    } else {
        answer = (int)mpi_put(0.5, 1, 2, 3, 4, 5, 6, 7, 13.5);
    }
    printf("%d\n", answer);
    return ierror;
}
