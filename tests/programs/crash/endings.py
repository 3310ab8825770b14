"""Ways for a Python program to end. The last rank runs the one that the argument names."""

import ctypes
import faulthandler
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == world.size - 1:
    if sys.argv[1] == "faulthandler":
        faulthandler.enable()
        ctypes.string_at(8)  # faulthandler_LINE
    try:
        world.Send(bytearray(4), dest=17)
    except MPI.Exception as error:
        print("raised", error.Get_error_class() == MPI.ERR_RANK)
    world.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    print("fatal", world.Get_errhandler() == MPI.ERRORS_ARE_FATAL)
world.Barrier()
