"""Everyday mpi4py. With "guilty", the last rank leaves out the barrier."""

import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
settings = world.bcast({"steps": 3} if world.rank == 0 else None)
total = array("i", [world.rank])
world.Allreduce(MPI.IN_PLACE, total)
neighbours = world.gather(world.sendrecv(world.rank, (world.rank + 1) % world.size))
if sys.argv[1] == "correct" or world.rank < world.size - 1:
    world.Barrier()
if world.rank == 0:
    print(settings, total[0], neighbours)
