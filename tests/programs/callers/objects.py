"""Rank 1 makes one sum too many. mpi4py adds up objects on a communicator of its own."""
from mpi4py import MPI

comm = MPI.COMM_WORLD


def total(value):
    return comm.allreduce(value)


def check():
    return total(0.0)


def energy():
    return total(1.0)


for step in range(30):
    if step == 3 and comm.rank == 1:
        check()  # EXTRA
    energy()
comm.Barrier()
