"""Plays the scene that the argument names, on 2 ranks. Rank 1 is the one that goes wrong.

With BINDING=ctypes it needs no mpi4py, so that any interpreter will do, and runs on MPICH.
"""

import atexit
import ctypes
import json
import os
import signal
import sys
import threading
import time
import traceback
from array import array
from contextlib import suppress
from functools import partial

MPICH_COMM_WORLD = 0x44000000
TOO_MUCH = 1 << 60

if os.environ.get("BINDING") == "ctypes":
    ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    process = ctypes.CDLL(None)
    process.MPI_Init(None, None)
    atexit.register(process.MPI_Finalize)
    rank = int(os.environ["PMI_RANK"])
    barrier = partial(process.MPI_Barrier, MPICH_COMM_WORLD)
    abort = partial(process.MPI_Abort, MPICH_COMM_WORLD, 3)
else:
    from mpi4py import MPI
    rank, barrier, abort = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier, partial(
        MPI.COMM_WORLD.Abort, 3)


class Gitter:
    def __init__(self):
        barrier()  # IN_INIT


def schritte_zählen():
    barrier()  # IN_GENERATOR
    yield


def killed():
    """The same native path leads to every call, and the compiled code reuses one address."""
    for _ in range(200):
        Gitter()  # MAKES
    for line in range(1, 101):
        exec(compile("\n" * (line - 1) + "barrier()", "made.py", "exec"))
    Gitter()
    next(schritte_zählen())
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    barrier()


def read_settings(text):
    return json.loads(text)  # PARSES


def raises():
    try:
        {}["caught"]
    except KeyError:
        pass
    read_settings("{" if rank == 1 else "{}")  # READS
    barrier()  # WAITS


def own_hook():
    sys.excepthook = lambda *_: abort()
    raises()


def all_raise():
    print("kept", sys.excepthook is sys.__excepthook__)
    read_settings("{")


def catches():
    """Python prints the exception as if nothing had caught it, and the rank leaves too early."""
    if rank == 1:
        ctypes.pythonapi.PyRun_SimpleString(b"{}['caught']")
        return
    barrier()


def leave(code):
    if rank == 1:
        sys.exit(code)  # EXITS


def exits(code="no input"):
    """Before 3.12, an exit has a traceback only once it has passed a handler."""
    with suppress(SystemExit):
        leave("caught")
    try:
        leave(code)
    finally:
        sys.stdout.flush()
    barrier()


def exits_well():
    exits(0)


def exits_plainly():
    leave(7)
    barrier()


class Farewell:
    def __str__(self):
        print("asked", flush=True)
        return "farewell"


class Leaving(SystemExit):
    pass


def all_exit():
    """A thread's exit is none of the rank's."""
    thread = threading.Thread(target=sys.exit, args=[5])
    thread.start()
    thread.join()
    barrier()
    raise Leaving(Farewell())


def misreads():
    """On 3 ranks. The gather is rank 2's alone, and gives it nothing."""
    if rank == 2:
        sum(MPI.COMM_WORLD.gather(rank))
    barrier()


def peek(address):
    return ctypes.string_at(address)  # FAULTS


def crashes():
    if rank == 1:
        peek(8)  # PEEKS
    barrier()


def leaks():
    blocks, numbers = [], []
    for _ in range(40 * rank):
        blocks.append(bytearray(1 << 20))  # LARGE
        numbers.append([float(each) for each in range(30000)])  # SMALL
    if rank == 1:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    barrier()


def runs_out(in_handler=None, afterwards=None):
    if rank == 1:
        try:
            bytearray(TOO_MUCH)  # REFUSED
        except MemoryError as error:
            if in_handler:
                in_handler(error)
        afterwards()
    barrier()


def reraise(error):
    raise error


def report_and_abort(_):
    traceback.print_exc()
    abort()


def abort_on_other_error():
    try:
        int("none")
    except ValueError:
        abort()


def total(op):
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, array("d", [1]), op)  # REDUCES


def disagrees():
    total(MPI.MAX if rank == 1 else MPI.SUM)
    barrier()


def mistypes():
    if rank == 0:
        MPI.COMM_WORLD.Send(array("i", [1]), 1)  # SENDS
    else:
        MPI.COMM_WORLD.Recv(array("f", [0]), 0)  # RECEIVES


def sleeps():
    """Rank 0 calls from a thread that is not the first."""
    if rank == 0:
        threading.Thread(target=total, args=[MPI.SUM]).start()
    time.sleep(3600)


MEMORY_SCENES = {
    "memory_uncaught": partial(runs_out, reraise),
    "memory_aborts": partial(runs_out, report_and_abort),
    "memory_exits": partial(runs_out, lambda _: sys.exit(3)),
    "then_aborts": partial(runs_out, [].append, abort_on_other_error),
    "then_exits": partial(runs_out, None, partial(sys.exit, 3)),
    "then_raises": partial(runs_out, None, partial(read_settings, "{")),
}

{**globals(), **MEMORY_SCENES}[sys.argv[1]]()  # PLAYS
