#!/usr/bin/python3
"""What mpiguard adds to mpi4py's 8-byte Allreduce, measured on 2 ranks within one run.

    LD_PRELOAD=libmpiguard.so mpirun --bind-to core -n 2 python3 python_cost.py

Short batches alternate between mpi4py's imports as mpiguard has redirected them, and the MPI
library's own definitions. So a noisy machine slows both alike. That includes the local calls with
which mpi4py examines its arguments. The output is that of call_cost.c.
"""

import ctypes
import importlib
import mmap
import os
import statistics
import subprocess
import time
from array import array
from pathlib import Path

MPI = importlib.import_module("mpi4py.MPI")
BATCHES, CALLS = 1001, 200
DEPTHS = {"mpi4py": 0, "mpi4py_deep": 16}


def readelf(flag: str, path: str) -> list[list[str]]:
    table = subprocess.run(["readelf", "--wide", flag, path], text=True, check=True,
                           capture_output=True).stdout
    return [line.split() for line in table.splitlines()]


def loaded_files() -> dict[str, int]:
    """The address at which each file starts."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return {row[-1]: int(row[0].split("-")[0], 16) for row in reversed(rows)}


def find_imports() -> list[tuple[ctypes.c_size_t, tuple[int, int]]]:
    """mpi4py's slots for MPI's functions, each with its bare and its guarded value."""
    starts = loaded_files()
    own = {row[7].split("@")[0]: start + int(row[1], 16)
           for path, start in starts.items() if "/libmpi" in path and "guard.so" not in path
           for row in readelf("--dyn-syms", path)
           if len(row) > 7 and row[7].startswith("MPI_") and row[3] == "FUNC" and row[6] != "UND"}
    binding = os.path.realpath(str(MPI.__file__))
    imports = []
    for row in readelf("--relocs", binding):
        name = row[4].split("@")[0] if len(row) > 4 else ""
        if name in own:
            address = starts[binding] + int(row[0], 16)
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(address & -mmap.PAGESIZE), mmap.PAGESIZE,
                                       mmap.PROT_READ | mmap.PROT_WRITE)
            slot = ctypes.c_size_t.from_address(address)
            imports.append((slot, (own[name], slot.value)))
    if all(bare == guarded for _, (bare, guarded) in imports):
        raise SystemExit("python_cost.py: mpi4py's calls are not guarded")
    return imports


def time_batch(depth: int) -> float:
    if depth:
        return time_batch(depth - 1)
    comm, mine, total = MPI.COMM_WORLD, array("d", [1.0]), array("d", [0.0])
    comm.Allreduce(mine, total)
    start = time.perf_counter_ns()
    for _ in range(CALLS):
        comm.Allreduce(mine, total)
    return (time.perf_counter_ns() - start) / CALLS


def main() -> None:
    imports = find_imports()
    for name, depth in DEPTHS.items():
        bare_ns, added_ns = [], []
        for batch in range(BATCHES):
            ns = [0.0, 0.0]
            for side in (batch % 2, 1 - batch % 2):
                for slot, values in imports:
                    slot.value = values[side]
                ns[side] = time_batch(depth)
            bare_ns.append(ns[0])
            added_ns.append(ns[1] - ns[0])
        bare, added = statistics.median(bare_ns), statistics.median(added_ns)
        if MPI.COMM_WORLD.rank == 0:
            print(f"{name:12} {bare:8.1f} ns {added:+8.1f} ns {1 + added / bare:7.3f}")


if __name__ == "__main__":
    main()
