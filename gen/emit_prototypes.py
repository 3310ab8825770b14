"""Emits what strict mode knows of each call's parameters: struct mg_prototype.

The table holds no pointer, so a job outside strict mode never touches its pages.
"""

from collections.abc import Iterator

from classes import PASS
from roles import HANDLES, ROLES
from table import Call

ABSENT = -1
BUFFER_ROLES = ("sendbuf", "recvbuf", "buffer")

# The members of struct mg_buffer_params, and the member that each role after a buffer fills.
MEMBERS = ("address", "count", "counts", "displs", "type", "types")
MEMBER_OF_ROLE = {"count": "count", "bigcount": "count", "counts": "counts", "displs": "displs",
                  "aints": "displs", "type": "type", "types": "types"}


def group_buffers(call: Call) -> list[dict[str, int]]:
    """For each buffer, its position and those of the parameters that describe it."""
    groups: list[dict[str, int]] = []
    for index, parameter in enumerate(call.parameters):
        if parameter.role in BUFFER_ROLES:
            groups.append({"address": index})
        elif groups and (member := MEMBER_OF_ROLE.get(parameter.role)):
            # A count after a type describes a one-sided call's target, which has no buffer here.
            if member == "count" and "type" in groups[-1]:
                groups.append({})
            groups[-1][member] = index

    # Buffers in a row, as in a reduction, share the count and type that follow the last of them.
    for group, following in reversed(list(zip(groups, groups[1:]))):
        if list(group) == ["address"] and "type" in following \
                and following.get("address") == group["address"] + 1:
            group.update({**following, **group})
    return groups


def describe_buffers(call: Call) -> Iterator[str]:
    for group in group_buffers(call):
        is_written = "address" in group and call.parameters[group["address"]].role != "sendbuf"
        indices = ", ".join(str(group.get(member, ABSENT)) for member in MEMBERS)
        yield f"{{ {indices}, {int(is_written)} }}"


def describe_handles(call: Call, has_buffers: bool) -> Iterator[str]:
    for index, parameter in enumerate(call.parameters):
        kind, passing = HANDLES.get(parameter.role, ("", ""))
        # A buffer's type counts only if there is data, and peer_comm only at the leader.
        if kind and not (kind == "type" and has_buffers) and parameter.name != "peer_comm":
            yield f"{{ {index}, MG_HANDLE_{kind.upper()}, MG_{passing.upper()} }}"


def describe(call: Call) -> str:
    roles = [parameter.role for parameter in call.parameters]
    buffers = list(describe_buffers(call))
    handles = list(describe_handles(call, bool(buffers)))
    first = (str(roles.index(role) if role in roles else ABSENT) for role in ROLES)
    members = {
        "first": f"{{ {', '.join(first)} }}",
        "buffers": buffers and f"{{ {', '.join(buffers)} }}",
        "buffer_count": len(buffers),
        "handles": handles and f"{{ {', '.join(handles)} }}",
        "handle_count": len(handles),
        "has_bare_counts": int(not buffers and ("count" in roles or "length" in roles)),
        "may_be_null": sum(each.may_be_null << index for index, each in enumerate(call.parameters)),
    }
    return ", ".join(f".{name} = {value}" for name, value in members.items() if value)


def emit_prototypes(calls: list[Call]) -> Iterator[str]:
    described = {call.name: describe(call) for call in calls if call.call_class != PASS}
    distinct = list(dict.fromkeys(described.values()))
    yield "static const struct mg_prototype prototypes[] = {"
    yield from (f"    {{ {each} }}," for each in distinct)
    yield "};"
    yield "static const uint16_t prototype_of_call[MG_CALLS] = {"
    for name, description in described.items():
        yield f"    [MG_CALL_{name}] = {distinct.index(description)},"
    yield "};"
