"""Emits what needs no mpi.h: the calls' numbers and descriptions.

Strings are offsets into one pool rather than pointers, so that the front library, which every
process of a job loads, has next to nothing to relocate.
"""

from collections.abc import Iterable, Iterator

from classes import PASS
from roles import ROLES
from table import FORMS, Call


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
    yield "static const uint16_t wrapped_by_name[] = {"
    for call in sorted(calls, key=lambda call: [ord(letter) | 0x20 for letter in call.name]):
        if call.call_class != PASS:
            yield f"    MG_CALL_{call.name},"
    yield "};"
