"""Rank 1 makes an extra barrier, late in a loop whose messages have a new tag in each round."""

from mpi4py import MPI

comm = MPI.COMM_WORLD
for step in range(3000):
    comm.allreduce(step)
    if step == 2500 and comm.rank == 1:
        comm.Barrier()  # EXTRA
