/* Rank 0 reaches MPI_Barrier in every way that there is, and rank 1 just calls it. If one way is not
   seen, the ranks seem to disagree on the broadcast that follows. It also checks what the loader
   says. With an argument, the ranks then hang. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

typedef int barrier_fn(MPI_Comm);

extern barrier_fn *library_table[2];
static barrier_fn *const own_table[] = { MPI_Barrier, PMPI_Barrier };

int main(int argc, char **argv)
{
    int rank;

#ifdef MPICH
    MPI_Info info;
    dlopen("libnothing.so", RTLD_NOW);
    MPI_Info_create(&info);
    MPI_Info_free(&info);
    if (!dlerror())
        puts("the loader's error was lost");
#endif
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    Dl_info library, found;
    dladdr(dlsym(RTLD_NEXT, "MPI_Wtime"), &library);
    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    barrier_fn *volatile ways[] = { own_table[argc > 9], own_table[argc < 9], library_table[1],
                                    dlsym(RTLD_DEFAULT, "MPI_Barrier"),
                                    dlsym(RTLD_DEFAULT, "PMPI_Barrier"),
                                    dlsym(RTLD_NEXT, "MPI_Barrier"), dlsym(handle, "MPI_Barrier") };
    if (ways[0] != MPI_Barrier || ways[2] != MPI_Barrier || ways[3] != MPI_Barrier)
        puts("one function has two addresses");
    if (!dladdr(ways[6], &found) || found.dli_fbase != library.dli_fbase)
        puts("MPI_Barrier is not in the MPI library");
    struct link_map *module;
    if (!dladdr1(ways[6], &found, (void **)&module, RTLD_DL_LINKMAP) ||
        strcmp(module->l_name, library.dli_fname) != 0)
        puts("dladdr1 names another library");
    if (dlsym(RTLD_DEFAULT, "mpi_barrier__f08_") || !dlerror() || dlsym(handle, "mpi_send_") ||
        !strstr(dlerror(), "mpi_send_"))
        puts("a missing name was found");

    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        (rank == 0 ? ways[i] : MPI_Barrier)(MPI_COMM_WORLD);
    MPI_Bcast(&argc, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (argc > 1 && rank == 0)
        ways[6](MPI_COMM_WORLD); /* WAITS */
    return MPI_Finalize();
}
