"""Reads calls.txt, and expands each family into its calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from classes import FIELDS, LOCAL, PASS
from roles import MPI_NAMES, ROLES, USUAL_ROLES
from traits import COLLECTIVE_MODES, TRAITS

# A call's number is its family's number times FORMS, plus these bits.
LARGE, NONBLOCKING, PERSISTENT = 1, 2, 4
FORMS = 8

# These can take so little time that each gets a fast wrapper too, for calls that repeat.
HOT_CALLS = """Send Ssend Isend Issend Recv Irecv Iprobe Wait Waitall
               Barrier Bcast Reduce Allreduce Allgather Alltoall"""

# Programs make these often too, so their wrappers are made for speed. All others are made small,
# since a rank maps them all.
COMMON_CALLS = """Send_c Isend_c Recv_c Irecv_c Bcast_c Allreduce_c Rsend Bsend Sendrecv Probe
                  Improbe Mprobe Waitany Waitsome Test Testall Testany Testsome Start Startall
                  Gather Gatherv Scatter Scatterv Allgatherv Alltoallv Iallreduce Put Get Comm_rank
                  Comm_size Comm_test_inter Get_count Type_size Type_get_extent Type_get_extent_x
                  Type_get_extent_c Pack Unpack"""


class TableError(Exception):
    """A mistake in the table."""


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    may_be_null: bool = False


@dataclass(frozen=True)
class Call:
    number: int
    name: str  # without "MPI_"
    call_class: str
    mode: str
    flow: str
    traits: frozenset[str]
    parameters: tuple[Parameter, ...]

    @property
    def is_hot(self) -> bool:
        return self.name in HOT_CALLS.split()

    @property
    def is_common(self) -> bool:
        return self.name in COMMON_CALLS.split()

    def c_type(self, parameter: Parameter) -> str:
        role = ROLES[parameter.role]
        return role.large_c_type if self.number & LARGE and role.large_c_type else role.c_type

    def mpi_name(self, parameter: Parameter) -> str:
        roles = {each.role for each in self.parameters}
        if parameter.role == "requests" and "length" not in roles:
            return "request"
        if parameter.role == "target":
            return "target_rank" if "target_disp" in roles else "rank"
        if parameter.role == "newinfo" and "info" in roles:
            return parameter.name
        return MPI_NAMES.get(parameter.name, parameter.name)


def parse_parameter(word: str, call_name: str) -> Parameter:
    name, _, role = word.rstrip("?").partition(":")
    role = role or USUAL_ROLES.get(name, name)
    if role not in ROLES:
        raise TableError(f"parameter {name} has the unknown role {role}")
    is_hint = role == "info" and not call_name.startswith("Info_")
    return Parameter(name, role, is_hint or word.endswith("?"))


def parse_traits(call_class: str, mode: str, words: list[str]) -> tuple[str, frozenset[str]]:
    """The flow and the traits of a row."""
    flow, implied = "none", ""
    if call_class == "collective":
        if mode not in COLLECTIVE_MODES:
            raise TableError(f"a collective needs one of the modes {', '.join(COLLECTIVE_MODES)}")
        flow, implied = COLLECTIVE_MODES[mode]
    traits = frozenset([*implied.split(), *(word[1:] for word in words if word[0] == "+")])
    if unknown := traits.difference(TRAITS):
        raise TableError(f"unknown trait {min(unknown)}")
    return flow, traits


def nonblocking_name(name: str) -> str:
    for prefix in ("File_", "Comm_", "Buffer_", "Session_"):
        if name.startswith(prefix):
            return f"{prefix}i{name[len(prefix):]}"
    return f"I{name.lower()}"


def expand(words: list[str]) -> Iterator[Call]:
    if len(words) < 4 or not words[0].isdigit():
        raise TableError("a row needs a number, a name, a class and variants")
    name, variants = words[1], set(words[3].split(","))
    call_class, _, mode = words[2].partition(":")
    if call_class not in (*FIELDS, LOCAL, PASS):
        raise TableError(f"unknown class {call_class}")
    if not variants <= {"-", "i", "init", "c"}:
        raise TableError(f"unknown variants {words[3]}")

    flow, traits = parse_traits(call_class, mode, words[4:])
    parameters = tuple(parse_parameter(word, name) for word in words[4:] if word[0] != "+")
    posted = tuple(parameter for parameter in parameters if parameter.role != "status")
    request = Parameter("request", "request")
    forms = [(0, name, parameters)]
    if "i" in variants:
        forms.append((NONBLOCKING, nonblocking_name(name), (*posted, request)))
    if "init" in variants:
        info = (parse_parameter("info", name),) if call_class == "collective" else ()
        forms.append((PERSISTENT, f"{name}_init", (*posted, *info, request)))
    if "c" in variants:
        forms += [(bits | LARGE, f"{form}_c", listed) for bits, form, listed in forms]
    for bits, form, listed in forms:
        yield Call(int(words[0]) * FORMS + bits, form, call_class, mode, flow, traits, listed)


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each row's first line number and its words."""
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        words = line.partition("#")[0].split()
        if words and rows and line[0].isspace():
            rows[-1][1].extend(words)
        elif words:
            rows.append((number, words))
    return rows


def read_calls(path: Path) -> list[Call]:
    calls: dict[int, Call] = {}
    for line, words in read_rows(path):
        try:
            for call in expand(words):
                if call.number < FORMS or call.number in calls:
                    raise TableError(f"the number {words[0]} is taken")
                calls[call.number] = call
        except TableError as error:
            raise TableError(f"{path}:{line}: {error}") from None
    return sorted(calls.values(), key=lambda call: call.number)
