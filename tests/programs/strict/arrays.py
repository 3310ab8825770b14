"""Correct use of mpi4py and one receive of the wrong type, on 2 ranks."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank
theirs = world.sendrecv({"from": world.rank}, peer, source=peer)
request = world.isend("hello", peer)
greeting = world.recv()
request.wait()
total = world.allreduce(world.bcast(3) + len(world.allgather(greeting)))

if world.rank == 0:
    world.Send(array("i", [1, 2]), 1)
else:
    world.Recv(array("f", [0, 0]), 0)
if world.rank == 0 and theirs == {"from": 1} and total == 10:
    print("OK")
