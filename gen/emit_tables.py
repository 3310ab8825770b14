"""Emits what needs no mpi.h: the calls' numbers and descriptions.

Strings are offsets into one pool rather than pointers, so that the front library, which every
process of a job loads, has next to nothing to relocate.
"""

from collections.abc import Iterable, Iterator

from classes import FIELDS, LOCAL, PASS
from roles import ROLES
from table import FORMS, Call
from traits import FLOWS, TRAITS


def emit_enum(name: str, members: Iterable[str]) -> Iterator[str]:
    yield f"enum mg_{name} {{"
    yield from (f"    MG_{name.upper()}_{member.upper()}," for member in members)
    yield "};"


def emit_call_numbers(calls: list[Call]) -> Iterator[str]:
    yield "enum mg_call {"
    yield from (f"    MG_CALL_{call.name} = {call.number}," for call in calls)
    yield f"    MG_CALLS = {(calls[-1].number // FORMS + 1) * FORMS}"
    yield "};"
    yield from emit_enum("class", [PASS, LOCAL, *FIELDS])
    yield from emit_enum("mode", ["plain", *sorted({call.mode for call in calls} - {""})])
    yield from emit_enum("flow", FLOWS)
    yield from emit_enum("trait", (f"{trait} = {1 << bit}" for bit, trait in enumerate(TRAITS)))
    yield from emit_enum("role", ROLES)
    yield f"enum {{ MG_ROLES = {len(ROLES)} }};"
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


def emit_traits(calls: list[Call]) -> Iterator[str]:
    yield "static const struct mg_traits family_traits[MG_CALLS / MG_FORMS] = {"
    for family, call in {call.number // FORMS: call for call in calls}.items():
        bits = " | ".join(f"MG_TRAIT_{trait}" for trait in sorted(call.traits)) or 0
        members = f"MG_CLASS_{call.call_class}, MG_MODE_{call.mode or 'plain'}, MG_FLOW_{call.flow}"
        yield f"    [{family}] = {{ {members}, {bits} }},".upper()
    yield "};"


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
                yield f'    {{ "{call.mpi_name(parameter)}", MG_ROLE_{parameter.role.upper()} }},'
    yield "};"
    yield "static const struct call_row rows[MG_CALLS] = {"
    for call in calls:
        name, start = offsets[f"MPI_{call.name}"], starts[call.parameters]
        yield f"    [MG_CALL_{call.name}] = {{ {name}, {start}, {len(call.parameters)} }},"
    yield "};"
    yield from emit_traits(calls)
    yield "static const uint16_t wrapped_by_name[] = {"
    for call in sorted(calls, key=lambda call: [ord(letter) | 0x20 for letter in call.name]):
        if call.call_class != PASS:
            yield f"    MG_CALL_{call.name},"
    yield "};"
