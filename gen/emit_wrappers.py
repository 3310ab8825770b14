"""Emits a back end's wrappers. Each describes its call, enters, forwards and leaves."""

from collections.abc import Iterator

from classes import FIELDS, LOCAL, PASS
from roles import ROLES
from table import Call

# A handler may put a status of its own in place of an ignored one.
REPLACEABLE = ("status", "statuses")

# These can take so little time that it is worth having their wrappers twice.
HOT_CALLS = ("Send Isend Recv Irecv Iprobe Improbe Wait Waitall Waitany Test Testall Testany "
             "Testsome Allreduce Reduce Bcast Barrier").split()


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


def forward(call: Call, replaced: tuple[str, ...] = (), function: str = "active.next") -> str:
    """The arguments come back from the frame, which leaves the registers to the handlers."""
    values = ", ".join(f"given.{parameter.name}" if parameter.name in replaced
                       else f"({call.c_type(parameter)})(intptr_t)args[{index}]"
                       for index, parameter in enumerate(call.parameters))
    return f"((mg_fn_{call.name} *){function})({values})"


def filtered(call: Call) -> Iterator[tuple[int, str, str]]:
    """The position, name and filter of each parameter that has one."""
    for index, parameter in enumerate(call.parameters):
        if kind := ROLES[parameter.role].filter:
            yield index, parameter.name, kind


def emit_frame(call: Call) -> Iterator[str]:
    values = ", ".join(f"MG_WORD({parameter.name})" for parameter in call.parameters)
    yield f"    uint64_t args[] = {{ {values or 0} }};"
    yield "    struct mg_active active;"


def emit_recording(call: Call, function: str) -> Iterator[str]:
    fields = [p.name for p in call.parameters if p.name in FIELDS[call.call_class].split()]
    described = [f".call = MG_CALL_{call.name}", f".mode = MG_MODE_{call.mode.upper() or 'PLAIN'}"]
    described += [f".{field} = {field}" for field in fields]
    yield f"    struct mg_arguments given = {{ {', '.join(described)} }};"
    yield f"    mg_{call.call_class}_before(&active, &given);"
    replaced = tuple(field for field in fields if field in REPLACEABLE)
    yield "    MG_FORGET_REGISTERS();"
    yield f"    int result = {forward(call, replaced, function)};"
    yield f"    mg_{call.call_class}_after(&active, &given, result);"
    yield "    return mg_call_leave(&active, result);"


def emit_general_body(call: Call, caller: str) -> Iterator[str]:
    number = f"MG_CALL_{call.name}"
    yield "{"
    for index, name, kind in filtered(call):
        yield f"    {name} = MG_FILTER_{kind}({name}, {number}, {index}, {caller});"
    yield from emit_frame(call)
    if call.call_class == LOCAL:
        yield f"    mg_call_enter(&active, {number}, args, {caller}, false);"
        yield f"    return mg_call_leave(&active, {forward(call)});"
    else:
        yield f"    if (!mg_call_enter(&active, {number}, args, {caller}, true))"
        yield f"        return mg_call_leave(&active, {forward(call)});"
        yield from emit_recording(call, "active.next")
    yield "}"


def emit_quick_body(call: Call) -> Iterator[str]:
    """With the rare cases in a function of their own, fewer registers need saving."""
    rare = [f"mg_sentinel_is_possible({name})" for _, name, _ in filtered(call)]
    names = ", ".join(parameter.name for parameter in call.parameters)
    yield "{"
    yield f"    if (MG_UNLIKELY({' || '.join(['!mg_call_is_quick()', *rare])}))"
    yield f"        return general_{call.name}({names}, MG_CALLER);"
    yield from emit_frame(call)
    yield f"    mg_call_enter_quickly(&active, MG_CALL_{call.name}, args, MG_CALLER);"
    yield from emit_recording(call, f"mg_next[MG_CALL_{call.name}]")
    yield "}"


def emit_wrapper(call: Call) -> Iterator[str]:
    parameters = declare_parameters(call)
    if call.name in HOT_CALLS:
        yield "__attribute__((noinline))"
        yield f"static int general_{call.name}({parameters}, uint64_t caller)"
        yield from emit_general_body(call, "caller")
    yield f"static int wrap_{call.name}({parameters})"
    yield from (emit_quick_body(call) if call.name in HOT_CALLS
                else emit_general_body(call, "MG_CALLER"))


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
