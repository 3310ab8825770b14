"""Only the workers of a pool use MPI. usage: pool.py START-METHOD terminate|close|crash"""

import ctypes
import multiprocessing
import sys


def work(crash: bool) -> int:
    from mpi4py import MPI

    if crash:
        ctypes.string_at(0)
    return int(MPI.COMM_WORLD.size)


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    if sys.argv[2] == "crash":
        worker = context.Process(target=work, args=(True,))
        worker.start()
        worker.join()
    else:
        pool = context.Pool(2)
        print(pool.map(work, [False] * 4))
        getattr(pool, sys.argv[2])()
        pool.join()
