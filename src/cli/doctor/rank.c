/* A rank of the doctor's job: `mpiguard doctor-rank LIBRARY...`. Application thread.

   It loads the first of the MPI libraries that it can, at run time as Python does, so the doctor
   needs neither a compiler nor mpi.h. Then each of the two ranks waits for the other. */
#include "cli/cli.h"
#include "cli/doctor/doctor.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

/* A pointer or an int, by the ABI; either travels in one register. */
typedef uintptr_t comm_handle;

enum { MPICH_COMM_WORLD = 0x44000000, STANDARD_COMM_WORLD = 0x101, VERSION_BYTES = 8192 };

/* The global scope, where the preloaded library comes ahead of MPI. */
static void *function(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address) {
        fprintf(stderr, "doctor-rank: the library has no %s\n", name);
        exit(MG_EXIT_UNUSABLE);
    }
    return address;
}

static comm_handle world_of(void *library)
{
    int major = 0, minor = 0;
    int (*abi_version)(int *, int *) = dlsym(library, "PMPI_Abi_get_version");
    if (abi_version && abi_version(&major, &minor) == 0 && major > 0)
        return STANDARD_COMM_WORLD;
    void *open_mpi_world = dlsym(library, "ompi_mpi_comm_world");
    return open_mpi_world ? (comm_handle)open_mpi_world : MPICH_COMM_WORLD;
}

static void announce(void)
{
    int (*library_version)(char *, int *) = function("MPI_Get_library_version");
    char version[VERSION_BYTES] = "";
    int length;
    library_version(version, &length);
    printf(MG_DOCTOR_RANK_STARTED "%s\n", version);
    fflush(stdout);
}

int mg_cli_doctor_rank(int argc, char **argv)
{
    void *library = NULL;
    for (int i = 1; i < argc && !library; i++)
        library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        fprintf(stderr, "doctor-rank: %s\n", argc > 1 ? dlerror() : "no MPI library was named");
        return MG_EXIT_UNUSABLE;
    }
    int (*init)(int *, char ***) = function("MPI_Init");
    int (*comm_rank)(comm_handle, int *) = function("MPI_Comm_rank");
    int (*comm_size)(comm_handle, int *) = function("MPI_Comm_size");
    int (*probe)(int, int, comm_handle, void *) = function("MPI_Probe");
    int (*finalize)(void) = function("MPI_Finalize");

    int world_rank = 0, world_size = 0;
    uint64_t status[8];
    comm_handle world = world_of(library);
    init(NULL, NULL);
    comm_rank(world, &world_rank);
    comm_size(world, &world_size);
    if (world_size == 2) {
        if (world_rank == 0)
            announce();
        probe(1 - world_rank, 0, world, status);
    }
    fprintf(stderr, "doctor-rank: MPI_COMM_WORLD has size %d; is this the launcher's own MPI?\n",
            world_size);
    finalize();
    return MG_EXIT_FOUND;
}
