"""Emits a back end's wrappers. Each describes its call, enters, forwards and leaves."""

from collections.abc import Iterator

from classes import FIELDS, LOCAL, NOTHING_AFTER, NOTHING_BEFORE, PASS
from roles import ROLES
from table import Call

# A handler may put a status of its own in place of an ignored one.
REPLACEABLE = ("status", "statuses")

# The roles of the arguments that a fast wrapper compares with those of its cache entry.
COMPARED = ("comm", "type", "op", "dest", "source", "root", "tag", "recvtag")


def declare_parameters(call: Call) -> str:
    declared = (f"{call.c_type(parameter)} {parameter.name}" for parameter in call.parameters)
    return ", ".join(declared).replace("* ", "*") or "void"


def names_of(call: Call) -> list[str]:
    return [parameter.name for parameter in call.parameters]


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


def replaced_fields(call: Call) -> tuple[str, ...]:
    return tuple(field for field in given_fields(call) if field in REPLACEABLE)


def declare_given(call: Call) -> str:
    described = [f".call = MG_CALL_{call.name}", f".mode = MG_MODE_{call.mode.upper() or 'PLAIN'}"]
    described += [f".{field} = {field}" for field in given_fields(call)]
    return f"    struct mg_arguments given = {{ {', '.join(described)} }};"


def emit_recording(call: Call) -> Iterator[str]:
    yield declare_given(call)
    if call.call_class not in NOTHING_BEFORE:
        yield f"    mg_{call.call_class}_before(&active, &given);"
    yield "    MG_FORGET_REGISTERS();"
    yield f"    int result = {forward(call, replaced_fields(call))};"
    if call.call_class not in NOTHING_AFTER:
        yield f"    mg_{call.call_class}_after(&active, &given, result);"
    if call.is_hot:
        yield "    if (!(result | active.frame.duties))"
        yield f"        mg_fast_offer(&active, MG_CLASS_{call.call_class.upper()}, caller,"
        yield "                      generation, MG_LENGTH(args));"
    yield "    return mg_call_leave(&active.frame, result);"


def emit_filters(call: Call, site: str) -> Iterator[str]:
    for index, name, kind in filtered(call):
        yield f"    {name} = MG_FILTER_{kind}({name}, MG_CALL_{call.name}, {index}, {site});"


def emit_opening(call: Call) -> Iterator[str]:
    """It needs a variable `caller`."""
    yield from emit_filters(call, "caller.return_address")
    yield declare_args(call)
    yield "    struct mg_active active;"


def emit_compact_body(call: Call) -> Iterator[str]:
    is_recorded = call.call_class != LOCAL
    enter = (f"mg_call_enter_slowly(&active, MG_CALL_{call.name}, args, caller.record, "
             f"caller.sp, {str(is_recorded).lower()})")
    yield from emit_opening(call)
    if not is_recorded:
        yield f"    {enter};"
        yield f"    return mg_call_leave_slowly(&active.frame, {forward(call)});"
        return
    yield f"    bool recorded = {enter};"
    yield declare_given(call)
    if call.call_class not in NOTHING_BEFORE:
        yield f"    if (recorded) mg_{call.call_class}_before(&active, &given);"
    yield f"    int result = {forward(call, replaced_fields(call))};"
    if call.call_class not in NOTHING_AFTER:
        yield f"    if (recorded) mg_{call.call_class}_after(&active, &given, result);"
    yield "    return mg_call_leave_slowly(&active.frame, result);"


def emit_general_body(call: Call) -> Iterator[str]:
    number = f"MG_CALL_{call.name}"
    yield from emit_opening(call)
    if call.is_hot:
        yield "    uint64_t generation = mg_cache_generation_now();"
    yield f"    if (!mg_call_enter(&active, {number}, args, caller))"
    yield f"        return mg_call_leave(&active.frame, {forward(call)});"
    yield from emit_recording(call)


def emit_general_call(call: Call) -> Iterator[str]:
    yield "    MG_FORGET_REGISTERS();"
    yield f"    result = general_{call.name}({', '.join([*names_of(call), 'MG_CALLER'])});"
    yield "    MG_FORGET_REGISTERS(); /* no tail call: the path starts at this frame */"
    yield "    return result;"


def call_next(call: Call) -> str:
    return f"((mg_fn_{call.name} *)mg_next[MG_CALL_{call.name}])({', '.join(names_of(call))})"


def emit_local_body(call: Call) -> Iterator[str]:
    """A call that is not recorded needs only a frame."""
    yield "    int result;"
    yield f"    if (MG_LIKELY(mg_call_is_quick(MG_CALL_{call.name}, MG_CALLER.record))) {{"
    yield "    uint64_t site = MG_CALLER.return_address;"
    yield from emit_filters(call, "site")
    yield declare_args(call)
    yield "    struct mg_frame frame;"
    yield f"    mg_call_enter_quickly(&frame, MG_CALL_{call.name}, args, site);"
    yield f"    return mg_call_leave(&frame, {call_next(call)});"
    yield "    }"
    yield from emit_general_call(call)


def cached_arg(call: Call, index: int) -> str:
    return f"({call.c_type(call.parameters[index])})(intptr_t)cached->args[{index}]"


def emit_reloads(call: Call, only_pointers: bool = False) -> Iterator[str]:
    """The cache entry holds this call's arguments, so a rare step need not save their registers."""
    yield "    MG_FORGET_REGISTERS();"
    for index, parameter in enumerate(call.parameters):
        if not (only_pointers and parameter.role in (*COMPARED, "count")):
            yield f"    {parameter.name} = {cached_arg(call, index)};"


def emit_resizing(call: Call) -> Iterator[str]:
    """A call with two counts has a cache entry only if it has one amount, which the last gives."""
    *others, last = [index for index, each in enumerate(call.parameters) if each.role == "count"]
    count = call.parameters[last].name
    for index in others:
        yield f"    cached->args[{index}] = MG_WORD({call.parameters[index].name});"
    yield f"    if (MG_UNLIKELY({cached_arg(call, last)} != {count})) {{"
    yield f"    if (!mg_cache_can_resize(cached, {count})) goto general;"
    yield f"    cached->args[{last}] = MG_WORD({count});"
    yield f"    mg_cache_resize(cached, {count});"
    yield from emit_reloads(call)
    yield "    }"


def emit_fast_finding(call: Call) -> Iterator[str]:
    """Leaves the call's entry in `cached`, with this call's arguments."""
    yield f"    struct mg_cache_entry *cached = mg_fast_find(MG_CALL_{call.name}, MG_CALLER);"
    yield "    if (MG_UNLIKELY(!cached)) goto general;"
    if call.call_class == "collective":
        yield "    {"
        yield declare_given(call)
        yield "    if (MG_UNLIKELY(!mg_collective_is_uniform(&given))) goto general;"
        yield "    }"
    for index, parameter in enumerate(call.parameters):
        if parameter.role in COMPARED:
            differs = f"{cached_arg(call, index)} != {parameter.name}"
            yield f"    if (MG_UNLIKELY({differs})) goto general;"
    for index, parameter in enumerate(call.parameters):
        if ROLES[parameter.role].filter:
            yield f"    if (!mg_fast_admit(cached, {index}, {parameter.name})) goto general;"
        elif parameter.role not in (*COMPARED, "count"):
            yield f"    cached->args[{index}] = MG_WORD({parameter.name});"
    if any(parameter.role == "count" for parameter in call.parameters):
        yield from emit_resizing(call)


def emit_fast_checks(call: Call) -> Iterator[str]:
    if call.call_class == "iprobe":
        yield "    if (MG_UNLIKELY(!mg_fast_poll_fits(cached))) goto general;"
        return
    yield "    const uint64_t *slot;"
    yield "    if (MG_UNLIKELY(!mg_fast_path_fits(cached, &slot))) {"
    yield "    if (!mg_fast_script_fits(cached, slot)) goto give_up;"
    yield from emit_reloads(call)
    yield "    }"
    yield "    if (MG_UNLIKELY(cached->published->recalled)) goto give_up;"


def emit_fast_recording(call: Call) -> Iterator[str]:
    yield "    mg_fast_begin(cached);"
    if call.call_class == "iprobe":
        return
    if call.call_class == "collective":
        yield "    uint64_t seq = mg_digest_defer(cached);"
        yield "    if (MG_UNLIKELY(!seq)) {"
        yield "    seq = mg_digest_add_repeat(cached);"
        yield from emit_reloads(call)
        yield "    }"
        yield "    mg_fast_enter(cached, MG_FAST_COLLECTIVE, seq);"
        return
    yield declare_given(call)
    yield f"    if (MG_UNLIKELY(!mg_{call.call_class}_fast_before(cached, &given))) {{"
    yield "    mg_context.frame = NULL;"
    yield "    goto give_up;"
    yield "    }"


def emit_fast_body(call: Call) -> Iterator[str]:
    """See src/interpose/cache/fast_calls.h."""
    handler = f"mg_{call.call_class}_fast"
    yield from emit_fast_finding(call)
    yield from emit_fast_checks(call)
    yield from emit_fast_recording(call)
    yield "    mg_fast_commit(cached);"
    if call.call_class != "iprobe":  # a poll has registers to spare
        yield from emit_reloads(call, only_pointers=True)
    yield f"    int result = {call_next(call)};"
    yield "    if (MG_UNLIKELY(result) || MG_UNLIKELY(cached->frame.duties))"
    yield "        return mg_fast_end_slowly(&cached->frame, result);"
    yield f"    {handler}_after(cached, MG_CALL_{call.name});"
    yield "    cached->context->frame = NULL;"
    yield "    return MPI_SUCCESS;"
    if call.call_class != "iprobe":
        yield "give_up:"
        yield from emit_reloads(call)
    yield "general:"
    yield from emit_general_call(call)


def emit_wrapper(call: Call) -> Iterator[str]:
    parameters = declare_parameters(call)
    general = f"static int general_{call.name}({parameters}, struct mg_caller caller)"
    wrapper = f"static int wrap_{call.name}({parameters})"
    if call.is_hot:
        yield from (f"MG_NOINLINE {general}", "{", *emit_general_body(call), "}")
        group = "collectives" if call.call_class == "collective" else "messages"
        yield from (f"MG_FAST_WRAPPER({group}) {wrapper}", "{", *emit_fast_body(call), "}")
    elif call.is_common and call.call_class == LOCAL:
        yield from (f"MG_NOINLINE {general}", "{", *emit_compact_body(call), "}")
        yield from (wrapper, "{", *emit_local_body(call), "}")
    else:
        body = emit_general_body(call) if call.is_common else emit_compact_body(call)
        yield wrapper if call.is_common else f"MG_COLD {wrapper}"
        yield from ("{", "    struct mg_caller caller = MG_CALLER;", *body, "}")


def emit_wrappers(calls: list[Call]) -> Iterator[str]:
    wrapped = [call for call in calls if call.call_class != PASS]
    yield '#include "interpose/entry/wrappers.h"'
    yield "MG_BEGIN_FAST_WRAPPERS(collectives);"
    yield "MG_BEGIN_FAST_WRAPPERS(messages);"
    for call in wrapped:
        yield ""
        yield from emit_wrapper(call)
    yield ""
    yield "void *mg_wrapper_find(unsigned call)"
    yield "{"
    yield "    switch (call) {"
    for call in wrapped:
        yield f"    case MG_CALL_{call.name}: return (void *)wrap_{call.name};"
    yield "    default: return NULL;"
    yield "    }"
    yield "}"
