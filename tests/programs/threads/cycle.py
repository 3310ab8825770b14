"""Two ranks receive from each other.

With "timer" a thread sends the missing message in the end, and with "alarm" a signal handler does.
"""
import os
import signal
import sys
import threading

from mpi4py import MPI

comm = MPI.COMM_WORLD
lock = threading.Lock()


def receive():
    with lock:
        comm.recv(source=1 - comm.rank)


def is_open():
    return os.path.exists(os.environ["GATES"] + "/gate")


def send_at_gate():
    while not is_open():
        threading.Event().wait(0.5)
    comm.send(None, dest=1)


def send_if_open(*_):
    if is_open():
        comm.send(None, dest=1)
    else:
        signal.alarm(1)


if "alarm" in sys.argv and comm.rank == 0:
    signal.signal(signal.SIGALRM, send_if_open)
    signal.alarm(3)
threads = [threading.Thread(target=receive) for _ in range(2 if "locks" in sys.argv else 1)]
if "timer" in sys.argv and comm.rank == 0:
    threads.append(threading.Thread(target=send_at_gate))
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if comm.rank == 1:
    comm.send(None, dest=0)
