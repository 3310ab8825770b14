/* Warns of a program that was started by the launcher of another MPI. Application thread.

   Its MPI then finds no launcher that it knows, so each process starts as a job of one rank. */
#include "rank/wrong_launcher.h"

#include "rank/loader/dynamic.h"
#include "rank/rank.h"

#include <errno.h>

void mg_wrong_launcher_warn(const struct mg_identity *told)
{
    bool uses_open_mpi = mg_dynamic_first_symbol("ompi_mpi_comm_world");
    bool from_open_mpi = told->launcher == MG_LAUNCHER_OPEN_MPI;

    /* A wrapper script may run a tool of the same MPI alone on purpose. */
    if (told->launcher == MG_LAUNCHER_GENERAL || told->world_rank != 0 || told->world_size < 2 ||
        (told->lineage.elder_pid && uses_open_mpi == from_open_mpi))
        return;
    mg_rank_warn_once("launcher",
                      "warning: %s launcher started %d processes, but %s is rank 0 of 1 in each, "
                      "so they do not work together; use the mpirun of the MPI that it was "
                      "built with%s",
                      from_open_mpi ? "Open MPI's" : "an MPICH-style", told->world_size,
                      program_invocation_short_name,
                      uses_open_mpi && !from_open_mpi ? ", Open MPI" : "");
}
