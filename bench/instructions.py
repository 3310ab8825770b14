"""Counts the instructions that a job's ranks execute outside Open MPI, with callgrind.

A rank that waits spins inside MPI, for however long its peer takes. So MPI's own instructions are
left out, with whatever its progress loop calls. mpiguard's are all counted, which overstates its
share.
"""

import re
from pathlib import Path

# Goes between the launcher and the program.
COUNTER = ["valgrind", "-q", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no",
           "--toggle-collect=opal_progress", "--collect-atstart=yes",
           "--callgrind-out-file=counts.%p"]
OPEN_MPI = re.compile(r"/(libmpi[._]|libopen-(pal|rte)|libpmix|libevent|(lib)?mca_)[^/]*$")


def count_file(path: Path) -> int:
    total = 0
    is_wanted, is_call = True, False
    for line in path.read_text(errors="replace").splitlines():
        if line.startswith("ob="):
            is_wanted = not OPEN_MPI.search(line)
        elif line[:1].isdigit() and is_wanted and not is_call:
            total += sum(map(int, line.split()[1:]))
        is_call = line.startswith("calls=")  # the next line repeats what the callee cost
    return total


def count(folder: Path, ranks: int) -> int:
    """A rank's child leaves a file too, with a copy of the rank's early counts."""
    return sum(sorted(map(count_file, folder.glob("counts.*")))[-ranks:])
