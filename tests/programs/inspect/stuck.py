"""Rank 1 sleeps, called back from C, while rank 0 waits for it in a barrier.

With the argument "ctypes" it needs no mpi4py, so that any interpreter will do, and runs on MPICH.
"""

import ctypes
import os
import sys
import threading
import time

MPICH_COMM_WORLD = 0x44000000

if sys.argv[1:] == ["ctypes"]:
    ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    process = ctypes.CDLL(None)
    process.MPI_Init(None, None)
    rank, barrier, arguments = int(os.environ["PMI_RANK"]), process.MPI_Barrier, [MPICH_COMM_WORLD]
else:
    from mpi4py import MPI
    rank, barrier, arguments = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier, []


def größe_laden(item):
    if rank == 1:

        time.sleep(3600)  # SLEEP
    return item


def watch():
    threading.Event().wait()  # WATCH


def step():
    sorted([1], key=größe_laden)  # SORT
    barrier(*arguments)  # BARRIER


threading.Thread(target=watch, daemon=True).start()
step()
