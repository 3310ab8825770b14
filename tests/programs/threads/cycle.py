"""Two ranks receive from each other.

With "timer" a thread sends the missing message in the end. With "alarm" a signal handler does, and
with "usr1" one that has replaced MPICH's own. With "ctypes" it runs on MPICH, without mpi4py.
"""
import ctypes
import os
import signal
import sys
import threading

lock = threading.Lock()


def receive():
    with lock:
        recv(1 - rank)


def is_open():
    return os.path.exists(os.environ["GATES"] + "/gate")


def send_at_gate():
    while not is_open():
        threading.Event().wait(0.5)
    send(1)


def send_if_open(*_):
    if is_open():
        send(1)
    elif "alarm" in sys.argv:
        signal.alarm(1)


if "ctypes" in sys.argv:
    WORLD, BYTE, MULTIPLE, IGNORE = 0x44000000, 0x4c00010d, 3, ctypes.c_void_p(1)
    ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    mpi = ctypes.CDLL(None)
    mpi.MPI_Init_thread(None, None, MULTIPLE, ctypes.byref(ctypes.c_int()))
    rank, finalize = int(os.environ["PMI_RANK"]), mpi.MPI_Finalize

    def send(peer):
        mpi.MPI_Send(None, 0, BYTE, peer, 0, WORLD)

    def recv(peer):
        mpi.MPI_Recv(None, 0, BYTE, peer, 0, WORLD, IGNORE)
else:
    from mpi4py import MPI
    rank, finalize = MPI.COMM_WORLD.rank, MPI.Finalize

    def send(peer):
        MPI.COMM_WORLD.send(None, dest=peer)

    def recv(peer):
        MPI.COMM_WORLD.recv(source=peer)

if "usr1" in sys.argv and rank == 0:
    signal.signal(signal.SIGUSR1, send_if_open)
    with open(os.environ["GATES"] + "/pid", "w") as file:
        print(os.getpid(), file=file)
if "alarm" in sys.argv and rank == 0:
    signal.signal(signal.SIGALRM, send_if_open)
    signal.alarm(3)
threads = [threading.Thread(target=receive) for _ in range(2 if "locks" in sys.argv else 1)]
if "timer" in sys.argv and rank == 0:
    threads.append(threading.Thread(target=send_at_gate))
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if rank == 1:
    send(0)
finalize()
