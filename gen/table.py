"""Reads calls.txt, and expands each family into its calls and the symbols that lead to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from classes import FIELDS, LOCAL, PASS
from roles import ROLES, USUAL_ROLES

# A call's number is its family's number times FORMS, plus these bits.
LARGE, NONBLOCKING, PERSISTENT = 1, 2, 4
FORMS = 8

# These can take so little time that each is worth a shorter stub, and a second wrapper for calls
# that repeat.
HOT_CALLS = """Send Ssend Isend Issend Recv Irecv Iprobe Wait Waitall
               Barrier Bcast Reduce Allreduce Allgather Alltoall"""

# Programs make these as often.
BUSY_CALLS = "Comm_rank Comm_size Wtime Sendrecv Test Testall Testany Waitany"


class TableError(Exception):
    """A mistake in the table."""


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str


@dataclass(frozen=True)
class Call:
    number: int
    name: str  # without "MPI_"
    call_class: str
    mode: str
    parameters: tuple[Parameter, ...]

    @property
    def is_hot(self) -> bool:
        return self.name in HOT_CALLS.split()

    def c_type(self, parameter: Parameter) -> str:
        role = ROLES[parameter.role]
        return role.large_c_type if self.number & LARGE and role.large_c_type else role.c_type


@dataclass(frozen=True)
class Stub:
    symbol: str
    call: Call
    kind: str  # "mpi", "pmpi" or "fortran"

    @property
    def is_direct(self) -> bool:
        """These come first; see src/preload/stubs.S."""
        return self.call.is_hot and self.kind != "fortran"

    @property
    def is_busy(self) -> bool:
        """These come next, so that their code and their targets share few pages."""
        usual = self.kind != "fortran" or self.symbol == f"mpi_{self.call.name}_".lower()
        return usual and (self.call.is_hot or self.call.name in BUSY_CALLS.split())


def parse_parameter(word: str) -> Parameter:
    name, _, role = word.partition(":")
    role = role or USUAL_ROLES.get(name, name)
    if role not in ROLES:
        raise TableError(f"parameter {name} has the unknown role {role}")
    return Parameter(name, role)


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

    parameters = tuple(parse_parameter(word) for word in words[4:])
    posted = tuple(parameter for parameter in parameters if parameter.role != "status")
    request = Parameter("request", "request")
    forms = [(0, name, parameters)]
    if "i" in variants:
        forms.append((NONBLOCKING, nonblocking_name(name), (*posted, request)))
    if "init" in variants:
        info = (Parameter("info", "info"),) if call_class == "collective" else ()
        forms.append((PERSISTENT, f"{name}_init", (*posted, *info, request)))
    if "c" in variants:
        forms += [(bits | LARGE, f"{form}_c", listed) for bits, form, listed in forms]
    for bits, form, listed in forms:
        yield Call(int(words[0]) * FORMS + bits, form, call_class, mode, listed)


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


def fortran_symbols(call: Call, prefix: str) -> list[str]:
    lower = f"{prefix}_{call.name}".lower()
    if lower.endswith("_c"):
        # Only mpi_f08 has large counts. MPICH 4 says _large, and MPI-4.1 says _c.
        stem = lower.removesuffix("_c")
        return [f"{stem}_f08_large_", f"{stem}_f08ts_large_", f"{lower}_f08_", f"{lower}_f08ts_"]
    stems = [lower]
    if any(parameter.name == "baseptr" for parameter in call.parameters):
        stems.append(f"{lower}_cptr")
    manglings = [form for stem in stems for form in (stem, f"{stem}_", f"{stem}__", stem.upper())]
    return [*manglings, f"{lower}_f08_", f"{lower}_f08ts_"]


def list_stubs(calls: list[Call]) -> list[Stub]:
    stubs: list[Stub] = []
    for call in calls:
        prefixes = ["MPI"]
        if call.call_class == "collective" and call.number % FORMS == PERSISTENT:
            prefixes.append("MPIX")  # as Open MPI 4 names them
        for prefix in prefixes:
            stubs.append(Stub(f"{prefix}_{call.name}", call, "mpi"))
            stubs.append(Stub(f"P{prefix}_{call.name}", call, "pmpi"))
            if call.call_class != PASS:
                stubs += [Stub(name, call, "fortran") for name in fortran_symbols(call, prefix)]
    return sorted(stubs, key=lambda stub: (not stub.is_direct, not stub.is_busy))
