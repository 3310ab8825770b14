"""Emits what needs no mpi.h: the calls' numbers and descriptions, and the front library's stubs.

Strings are offsets into one pool rather than pointers, so that the front library, which every
process of a job loads, has next to nothing to relocate.
"""

from collections.abc import Iterable, Iterator

from roles import ROLES
from table import FORMS, Call, Stub


def emit_call_numbers(calls: list[Call]) -> Iterator[str]:
    yield "enum mg_call {"
    yield from (f"    MG_CALL_{call.name} = {call.number}," for call in calls)
    yield f"    MG_CALLS = {(calls[-1].number // FORMS + 1) * FORMS}"
    yield "};"
    yield "enum mg_role {"
    yield from (f"    MG_ROLE_{role.upper()}," for role in ROLES)
    yield "};"
    yield f"enum {{ MG_MOST_PARAMS = {max(len(call.parameters) for call in calls)} }};"


def pool_offsets(strings: Iterable[str]) -> dict[str, int]:
    offsets, length = {"": 0}, 1
    for string in strings:
        if string not in offsets:
            offsets[string] = length
            length += len(string) + 1
    return offsets


def emit_pool(offsets: dict[str, int]) -> Iterator[str]:
    yield "static const char names[] ="
    yield from (f'    "{string}\\0"' for string in offsets)
    yield "    ;"


def emit_call_table(calls: list[Call]) -> Iterator[str]:
    offsets = pool_offsets(f"MPI_{call.name}" for call in calls)
    yield from emit_pool(offsets)
    starts: dict[object, int] = {}
    length = 0
    yield "static const struct mg_param params[] = {"
    for call in calls:
        if call.parameters not in starts:
            starts[call.parameters] = length
            length += len(call.parameters)
            for parameter in call.parameters:
                yield f'    {{ "{parameter.name}", MG_ROLE_{parameter.role.upper()} }},'
    yield "};"
    yield "static const struct call_row rows[MG_CALLS] = {"
    for call in calls:
        name, start = offsets[f"MPI_{call.name}"], starts[call.parameters]
        yield f"    [MG_CALL_{call.name}] = {{ {name}, {start}, {len(call.parameters)} }},"
    yield "};"


def emit_stub_table(stubs: list[Stub]) -> Iterator[str]:
    offsets = pool_offsets(stub.symbol for stub in stubs)
    yield from emit_pool(offsets)
    yield "static const struct stub_row rows[] = {"
    for stub in stubs:
        kind = f"MG_STUB_{stub.kind.upper()}"
        yield f"    {{ {offsets[stub.symbol]}, MG_CALL_{stub.call.name}, {kind} }},"
    yield "};"


def emit_stub_list(stubs: list[Stub], fortran: bool) -> Iterator[str]:
    """Two assembler macros, which between them use the macro `stub` once for each symbol."""
    yield f"#define MG_STUBS {len(stubs)}"
    yield f"#define MG_DIRECT_STUBS {sum(stub.is_direct for stub in stubs)}"
    for busy, name in ((True, "busy_stubs"), (False, "other_stubs")):
        yield f".macro {name}"
        for index, stub in enumerate(stubs):
            if (stub.kind == "fortran") == fortran and stub.is_busy == busy:
                detail = stub.call.number if fortran else int(stub.is_direct)
                yield f"    stub {stub.symbol}, {index}, {detail}"
        yield ".endm"
