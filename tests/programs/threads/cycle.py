"""Two ranks receive from each other. With "timer", a thread sends the missing message in the end."""
import os
import sys
import threading

from mpi4py import MPI

comm = MPI.COMM_WORLD
lock = threading.Lock()


def receive():
    with lock:
        comm.recv(source=1 - comm.rank)


def send_at_gate():
    while not os.path.exists(os.environ["GATES"] + "/gate"):
        threading.Event().wait(0.5)
    comm.send(None, dest=1)


threads = [threading.Thread(target=receive) for _ in range(2 if "locks" in sys.argv else 1)]
if "timer" in sys.argv and comm.rank == 0:
    threads.append(threading.Thread(target=send_at_gate))
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if comm.rank == 1:
    comm.send(None, dest=0)
