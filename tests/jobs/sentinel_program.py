"""Writes a Fortran program that runs every collective with MPI_BOTTOM, and with MPI_IN_PLACE where
that is allowed, in the blocking and the non-blocking form, and checks the data. It wants 3 ranks.

Rank r starts with sent(i) = 100 r + i. The types `at_sent` and `at_got` hold absolute addresses.
"""

from dataclasses import dataclass

SEND, RECV = "MPI_BOTTOM, 1, at_sent", "MPI_BOTTOM, 1, at_got"
SENDV, RECVV = "MPI_BOTTOM, ones, places, at_sent", "MPI_BOTTOM, ones, places, at_got"
RECVW = "MPI_BOTTOM, ones, bytes, all_at_got"
IN_PLACE = "MPI_IN_PLACE, 0, MPI_INTEGER"
SUM = "at_got, absolute_op"

OWN_SLOT, ALL_SENT = "got(rank + 1) = sent(1)", "got = sent"
GATHERED = "all(got == 100 * places + 1)"
AT_ROOT = f"rank /= 0 .or. {GATHERED}"
SCATTERED = "got(1) == rank + 1"
TRANSPOSED = "all(got == 100 * places + rank + 1)"
SUMMED = "all(got == 303 + 3 * places)"
SHARE_OF_SUM = "got(1) == 303 + 3 * rank"
NEIGHBOURS = "got(1) == 100 * mod(rank + 2, 3) + {} .and. got(2) == 100 * mod(rank + 1, 3) + 1"


@dataclass(frozen=True)
class Case:
    call: str
    arguments: str
    holds: str
    before: str = "continue"
    at_root: str = ""  # where the root's arguments differ
    comm: str = "MPI_COMM_WORLD"


CASES = [
    Case("Bcast", "MPI_BOTTOM, 3, at_got, 0", "all(got == places + 1)", ALL_SENT),
    Case("Gather", f"{SEND}, {RECV}, 0", AT_ROOT),
    Case("Gather", f"{SEND}, {RECV}, 0", AT_ROOT, OWN_SLOT, f"{IN_PLACE}, {RECV}, 0"),
    Case("Gatherv", f"{SEND}, {RECVV}, 0", AT_ROOT),
    Case("Gatherv", f"{SEND}, {RECVV}, 0", AT_ROOT, OWN_SLOT, f"{IN_PLACE}, {RECVV}, 0"),
    Case("Scatter", f"{SEND}, {RECV}, 0", SCATTERED),
    Case("Scatter", f"{SEND}, {RECV}, 0", SCATTERED, ALL_SENT, f"{SEND}, {IN_PLACE}, 0"),
    Case("Scatterv", f"{SENDV}, {RECV}, 0", SCATTERED),
    Case("Scatterv", f"{SENDV}, {RECV}, 0", SCATTERED, ALL_SENT, f"{SENDV}, {IN_PLACE}, 0"),
    Case("Allgather", f"{SEND}, {RECV}", GATHERED),
    Case("Allgather", f"{IN_PLACE}, {RECV}", GATHERED, OWN_SLOT),
    Case("Allgatherv", f"{SEND}, {RECVV}", GATHERED),
    Case("Allgatherv", f"{IN_PLACE}, {RECVV}", GATHERED, OWN_SLOT),
    Case("Alltoall", f"{SEND}, {RECV}", TRANSPOSED),
    Case("Alltoall", f"{IN_PLACE}, {RECV}", TRANSPOSED, ALL_SENT),
    Case("Alltoallv", f"{SENDV}, {RECVV}", TRANSPOSED),
    Case("Alltoallv", f"MPI_IN_PLACE, ones, places, at_got, {RECVV}", TRANSPOSED, ALL_SENT),
    Case("Alltoallw", f"MPI_BOTTOM, ones, bytes, all_at_sent, {RECVW}", TRANSPOSED),
    Case("Alltoallw", f"MPI_IN_PLACE, ones, bytes, all_at_got, {RECVW}", TRANSPOSED, ALL_SENT),
    Case("Reduce", f"MPI_BOTTOM, towards_apart, 3, {SUM}, 0",
         "rank /= 0 .or. all(apart == 303 + 3 * places)", f"{ALL_SENT}; apart = -1"),
    Case("Reduce", "sent, got, 3, MPI_INTEGER, MPI_SUM, 0", f"rank /= 0 .or. {SUMMED}", ALL_SENT,
         "MPI_IN_PLACE, got, 3, MPI_INTEGER, MPI_SUM, 0"),
    Case("Allreduce", f"MPI_IN_PLACE, MPI_BOTTOM, 3, {SUM}", SUMMED, ALL_SENT),
    Case("Reduce_scatter", f"MPI_IN_PLACE, MPI_BOTTOM, ones, {SUM}", SHARE_OF_SUM, ALL_SENT),
    Case("Reduce_scatter_block", f"MPI_IN_PLACE, MPI_BOTTOM, 1, {SUM}", SHARE_OF_SUM, ALL_SENT),
    Case("Scan", f"MPI_IN_PLACE, MPI_BOTTOM, 3, {SUM}",
         "all(got == (rank + 1) * (50 * rank + places + 1))", ALL_SENT),
    Case("Exscan", f"MPI_IN_PLACE, MPI_BOTTOM, 3, {SUM}",
         "rank == 0 .or. all(got == rank * (50 * rank - 49 + places))", ALL_SENT),
    Case("Neighbor_allgather", f"{SEND}, {RECV}", NEIGHBOURS.format(1), comm="ring"),
    Case("Neighbor_allgatherv", f"{SEND}, {RECVV}", NEIGHBOURS.format(1), comm="ring"),
    Case("Neighbor_alltoall", f"{SEND}, {RECV}", NEIGHBOURS.format(2), comm="ring"),
    Case("Neighbor_alltoallv", f"{SENDV}, {RECVV}", NEIGHBOURS.format(2), comm="ring"),
    Case("Neighbor_alltoallw", "MPI_BOTTOM, ones, wide, all_at_sent, MPI_BOTTOM, ones, wide, "
         "all_at_got", NEIGHBOURS.format(2), comm="ring"),
]

BINDINGS = {
    "mpif.h": "implicit none\ninclude 'mpif.h'",
    "mpi": "use mpi\nimplicit none",
    "mpi_f08": "use mpi_f08\nimplicit none",
}

OPENING = """program sentinels
use iso_c_binding
{binding}
{Datatype} :: at_sent, at_got, all_at_sent(3), all_at_got(3)
{Comm} :: ring
{Op} :: absolute_op
{Request} :: request
{external} :: absolute_sum
integer, volatile :: sent(3), got(3), apart(3)
integer, pointer :: towards_apart
integer :: ones(3) = 1, places(3) = [0, 1, 2], bytes(3) = [0, 4, 8], beside(2)
integer :: rank, checked = 0, ierr
integer(MPI_ADDRESS_KIND) :: address(1), wide(3) = [0, 4, 8]
call MPI_Init(ierr)
call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
beside = mod(rank + [2, 1], 3)
call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, beside, ones, 2, beside, ones, &
                                    MPI_INFO_NULL, .false., ring, ierr)
address = loc(sent)
call MPI_Type_create_hindexed(1, ones, address, MPI_INTEGER, at_sent, ierr)
address = loc(got)
call MPI_Type_create_hindexed(1, ones, address, MPI_INTEGER, at_got, ierr)
call MPI_Type_commit(at_sent, ierr)
call MPI_Type_commit(at_got, ierr)
call set_displacement(address)
call c_f_pointer(transfer(loc(apart) - loc(got), c_null_ptr), towards_apart)
call MPI_Op_create(absolute_sum, .true., absolute_op, ierr)
all_at_sent = at_sent
all_at_got = at_got
sent = 100 * rank + places + 1
"""

STEP = """got = -1
{case.before}
if (rank == 0) call {name}({at_root}, {case.comm}{request}, ierr)
if (rank /= 0) call {name}({case.arguments}, {case.comm}{request}, ierr)
{wait}
if (.not. ({case.holds})) print *, 'WRONG: {name}({at_root})', rank, got
checked = checked + 1
"""

CLOSING = """if (rank == 0) print '(a, i0)', 'checked ', checked
call MPI_Finalize(ierr)
end program sentinels
"""


def steps(left_out):
    for case in CASES:
        at_root = case.at_root or case.arguments
        for name, request in ((f"MPI_{case.call}", ""), (f"MPI_I{case.call.lower()}", ", request")):
            wait = "call MPI_Wait(request, MPI_STATUS_IGNORE, ierr)" if request else ""
            if not f"{name}({at_root})".startswith(left_out):
                yield STEP.format(case=case, name=name, at_root=at_root, request=request, wait=wait)


def write(path, binding, left_out=()):
    """Returns how many calls the program checks. `left_out` holds the beginnings of calls."""
    modern = binding == "mpi_f08"
    types = {name: f"type(MPI_{name})" if modern else "integer"
             for name in ("Datatype", "Comm", "Op", "Request")}
    external = "procedure(MPI_User_function)" if modern else "external"
    body = list(steps(left_out))
    path.write_text("".join([OPENING.format(binding=BINDINGS[binding], external=external, **types),
                             *body, CLOSING]))
    return len(body)
