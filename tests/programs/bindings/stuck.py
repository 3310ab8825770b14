"""Rank 1 sleeps while rank 0 waits for it in an allreduce. Run on 2 ranks."""

import time

from mpi4py import MPI


def load_mesh():
    time.sleep(600)  # ASLEEP


if MPI.COMM_WORLD.rank == 1:
    load_mesh()
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [bytearray(4), MPI.INT])  # WAITS
