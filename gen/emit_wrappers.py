"""Emits a back end's wrappers. Each describes its call, enters, forwards and leaves."""

from collections.abc import Iterator

from classes import FIELDS, LOCAL, NOTHING_AFTER, NOTHING_BEFORE, PASS
from roles import ROLES
from table import Call

# A handler may put a status of its own in place of an ignored one.
REPLACEABLE = ("status", "statuses")

# The roles of the arguments that decide what is recorded.
FINGERPRINTED = ("comm", "type", "op", "count", "dest", "source", "root", "tag", "recvtag")
MOST_FINGERPRINTED = 5


def declare_parameters(call: Call) -> str:
    declared = (f"{call.c_type(parameter)} {parameter.name}" for parameter in call.parameters)
    return ", ".join(declared).replace("* ", "*") or "void"


def emit_function_types(calls: list[Call]) -> Iterator[str]:
    for call in calls:
        result = "double" if call.name in ("Wtime", "Wtick") else "int"
        yield f"typedef {result} mg_fn_{call.name}({declare_parameters(call)});"


def forward(call: Call, replaced: tuple[str, ...] = ()) -> str:
    """The arguments come back from the frame, which leaves the registers to the handlers."""
    values = ", ".join(f"given.{parameter.name}" if parameter.name in replaced
                       else f"({call.c_type(parameter)})(intptr_t)args[{index}]"
                       for index, parameter in enumerate(call.parameters))
    return f"((mg_fn_{call.name} *)active.next)({values})"


def filtered(call: Call) -> Iterator[tuple[int, str, str]]:
    """The position, name and filter of each parameter that has one."""
    for index, parameter in enumerate(call.parameters):
        if kind := ROLES[parameter.role].filter:
            yield index, parameter.name, kind


def declare_args(call: Call) -> str:
    values = ", ".join(f"MG_WORD({parameter.name})" for parameter in call.parameters)
    return f"    uint64_t args[] = {{ {values or 0} }};"


def given_fields(call: Call) -> list[str]:
    return [p.name for p in call.parameters if p.name in FIELDS[call.call_class].split()]


def declare_given(call: Call) -> str:
    described = [f".call = MG_CALL_{call.name}", f".mode = MG_MODE_{call.mode.upper() or 'PLAIN'}"]
    described += [f".{field} = {field}" for field in given_fields(call)]
    return f"    struct mg_arguments given = {{ {', '.join(described)} }};"


def emit_recording(call: Call, offers: bool) -> Iterator[str]:
    yield declare_given(call)
    if call.call_class not in NOTHING_BEFORE:
        yield f"    mg_{call.call_class}_before(&active, &given);"
    replaced = tuple(field for field in given_fields(call) if field in REPLACEABLE)
    yield "    MG_FORGET_REGISTERS();"
    yield f"    int result = {forward(call, replaced)};"
    if call.call_class not in NOTHING_AFTER:
        yield f"    mg_{call.call_class}_after(&active, &given, result);"
    if offers:
        yield "    if (result == MPI_SUCCESS)"
        yield f"        mg_{call.call_class}_offer_fast_path(&active, fingerprint);"
    yield "    return mg_call_leave(&active.frame, result);"


def emit_general_body(call: Call, offers: bool) -> Iterator[str]:
    """With `offers`, the fast wrapper falls back on it, and it may give the call a fast path."""
    number, caller = f"MG_CALL_{call.name}", "caller" if offers else "MG_CALLER"
    yield "{"
    if offers:
        yield declare_fingerprint(call, caller)
    for index, name, kind in filtered(call):
        yield f"    {name} = MG_FILTER_{kind}({name}, {number}, {index}, {caller});"
    yield declare_args(call)
    yield "    struct mg_active active;"
    if call.call_class == LOCAL:
        yield f"    mg_call_enter(&active, {number}, args, {caller}, false);"
        yield f"    return mg_call_leave(&active.frame, {forward(call)});"
    else:
        yield f"    if (!mg_call_enter(&active, {number}, args, {caller}, true))"
        yield f"        return mg_call_leave(&active.frame, {forward(call)});"
        yield from emit_recording(call, offers)
    yield "}"


def declare_fingerprint(call: Call, caller: str) -> str:
    words = [f"MG_FINGERPRINT_WORD({p.name})" for p in call.parameters if p.role in FINGERPRINTED]
    padded = ", ".join([*words, *["0"] * (MOST_FINGERPRINTED - len(words))])
    return f"    uint64_t fingerprint = mg_fingerprint(MG_CALL_{call.name}, {caller}, {padded});"


def emit_reloads(call: Call) -> Iterator[str]:
    """The fast path holds this call's pointers, so they need not stay in registers."""
    yield "    MG_FORGET_REGISTERS();"
    for index, parameter in enumerate(call.parameters):
        if parameter.role not in FINGERPRINTED:
            value = f"({call.c_type(parameter)})(intptr_t)fast_path->args[{index}]"
            yield f"    {parameter.name} = {value};"


def emit_fast_body(call: Call) -> Iterator[str]:
    """See src/interpose/cache/fast_calls.h."""
    number, handler = f"MG_CALL_{call.name}", f"mg_{call.call_class}_fast"
    names = ", ".join(parameter.name for parameter in call.parameters)
    yield "{"
    yield declare_fingerprint(call, "MG_CALLER")
    yield "    struct mg_fast_path *fast_path = mg_fast_path_find(fingerprint);"
    yield "    if (MG_UNLIKELY(!fast_path)) goto general;"
    for index, parameter in enumerate(call.parameters):
        if ROLES[parameter.role].filter:
            yield f"    if (!mg_fast_admit(fast_path, {index}, {parameter.name})) goto general;"
        elif parameter.role not in FINGERPRINTED:
            yield f"    fast_path->args[{index}] = MG_WORD({parameter.name});"
    yield "    struct mg_frame frame;"
    yield "    mg_fast_begin(&frame, fast_path);"
    yield from emit_reloads(call)
    yield declare_given(call)
    yield f"    if (MG_UNLIKELY(!{handler}_before(fast_path, &given))) {{"
    yield "        mg_fast_step_back(&frame);"
    yield from emit_reloads(call)
    yield "        goto general;"
    yield "    }"
    yield from emit_reloads(call)
    yield f"    int result = ((mg_fn_{call.name} *)fast_path->next)({names});"
    yield "    if (MG_UNLIKELY(result | frame.duties))"
    yield "        return mg_fast_end_slowly(frame, result);"
    yield f"    {handler}_after(&frame, {number});"
    yield "    mg_context.frame = NULL;"
    yield "    return MPI_SUCCESS;"
    yield "general:"
    yield "    MG_FORGET_REGISTERS();"
    yield f"    return offer_{call.name}({names}, MG_CALLER);"
    yield "}"


def emit_wrapper(call: Call) -> Iterator[str]:
    parameters = declare_parameters(call)
    yield f"static int wrap_{call.name}({parameters})"
    yield from emit_general_body(call, offers=False)
    if call.is_hot:
        yield f"MG_NOINLINE static int offer_{call.name}({parameters}, uint64_t caller)"
        yield from emit_general_body(call, offers=True)
        yield f"MG_FAST_WRAPPER static int fast_{call.name}({parameters})"
        yield from emit_fast_body(call)


def emit_wrappers(calls: list[Call]) -> Iterator[str]:
    wrapped = [call for call in calls if call.call_class != PASS]
    yield '#include "interpose/entry/wrappers.h"'
    yield "MG_BEGIN_FAST_WRAPPERS;"
    for call in wrapped:
        yield ""
        yield from emit_wrapper(call)
    yield ""
    yield "void *mg_wrapper_find(unsigned call, bool with_fast_paths)"
    yield "{"
    yield "    switch (call) {"
    for call in wrapped:
        choice = f"with_fast_paths ? fast_{call.name} : " if call.is_hot else ""
        yield f"    case MG_CALL_{call.name}: return (void *)({choice}wrap_{call.name});"
    yield "    default: return NULL;"
    yield "    }"
    yield "}"
