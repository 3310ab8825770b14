"""Emits a back end's wrappers. Each describes its call, enters, forwards and leaves."""

from collections.abc import Iterator

from classes import FIELDS, LOCAL, PASS
from roles import ROLES
from table import Call

# A handler may put a status of its own in place of an ignored one.
REPLACEABLE = ("status", "statuses")


def declare_parameters(call: Call) -> str:
    declared = (f"{call.c_type(parameter)} {parameter.name}" for parameter in call.parameters)
    return ", ".join(declared).replace("* ", "*") or "void"


def emit_signatures(calls: list[Call]) -> Iterator[str]:
    for call in calls:
        result = "double" if call.name in ("Wtime", "Wtick") else "int"
        yield f"typedef {result} mg_fn_{call.name}({declare_parameters(call)});"
    yield "enum mg_mode {"
    yield "    MG_MODE_PLAIN,"
    yield from (f"    MG_MODE_{mode.upper()}," for mode in sorted({c.mode for c in calls} - {""}))
    yield "};"


def forward(call: Call, replaced: tuple[str, ...] = ()) -> str:
    names = (parameter.name for parameter in call.parameters)
    values = ", ".join(f"given.{name}" if name in replaced else name for name in names)
    return f"((mg_fn_{call.name} *)active.next)({values})"


def emit_entry(call: Call) -> Iterator[str]:
    for index, parameter in enumerate(call.parameters):
        if kind := ROLES[parameter.role].filter:
            name = parameter.name
            yield f"    {name} = MG_FILTER({kind}, {name}, MG_CALL_{call.name}, {index});"
    values = ", ".join(f"MG_WORD({parameter.name})" for parameter in call.parameters)
    yield f"    const uint64_t args[] = {{ {values or 0} }};"
    yield "    struct mg_active active;"


def emit_wrapper(call: Call) -> Iterator[str]:
    yield f"static int wrap_{call.name}({declare_parameters(call)})"
    yield "{"
    yield from emit_entry(call)
    arguments = f"&active, MG_CALL_{call.name}, args, MG_CALLER"
    if call.call_class == LOCAL:
        yield f"    mg_call_enter_local({arguments});"
        yield f"    return mg_call_leave(&active, {forward(call)});"
        yield "}"
        return
    fields = [p.name for p in call.parameters if p.name in FIELDS[call.call_class].split()]
    described = [f".call = MG_CALL_{call.name}", f".mode = MG_MODE_{call.mode.upper() or 'PLAIN'}"]
    described += [f".{field} = {field}" for field in fields]
    yield f"    if (!mg_call_enter({arguments}))"
    yield f"        return mg_call_leave(&active, {forward(call)});"
    yield f"    struct mg_arguments given = {{ {', '.join(described)} }};"
    yield f"    mg_{call.call_class}_before(&active, &given);"
    yield f"    int result = {forward(call, tuple(f for f in fields if f in REPLACEABLE))};"
    yield f"    mg_{call.call_class}_after(&active, &given, result);"
    yield "    return mg_call_leave(&active, result);"
    yield "}"


def emit_wrappers(calls: list[Call]) -> Iterator[str]:
    wrapped = [call for call in calls if call.call_class != PASS]
    yield '#include "interpose/wrappers.h"'
    for call in wrapped:
        yield ""
        yield from emit_wrapper(call)
    yield ""
    yield "void *mg_wrapper_find(unsigned call)"
    yield "{"
    yield "    switch (call) {"
    yield from (f"    case MG_CALL_{c.name}: return (void *)wrap_{c.name};" for c in wrapped)
    yield "    default: return NULL;"
    yield "    }"
    yield "}"
