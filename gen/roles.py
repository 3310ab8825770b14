"""What each parameter of an MPI call means: its C type, and what a wrapper does to it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    c_type: str
    large_c_type: str = ""  # in the large-count form, where it differs
    filter: str = ""  # what replaces the argument first; see src/interpose/entry/filters.h


ROLES = {
    # Data. Whatever is a buffer gets Fortran's MPI_BOTTOM and MPI_IN_PLACE translated.
    "sendbuf": Role("const void *", filter="sentinel"),
    "recvbuf": Role("void *", filter="sentinel"),
    "buffer": Role("void *", filter="sentinel"),
    "count": Role("int", "MPI_Count"),
    "bigcount": Role("MPI_Count"),
    "counts": Role("const int *", "const MPI_Count *"),
    "displs": Role("const int *", "const MPI_Aint *"),
    "aints": Role("const MPI_Aint *"),
    "type": Role("MPI_Datatype"),
    "types": Role("const MPI_Datatype *"),
    # Addressing.
    "dest": Role("int"),
    "source": Role("int"),
    "root": Role("int"),
    "target": Role("int"),
    "tag": Role("int"),
    "recvtag": Role("int"),
    "target_disp": Role("MPI_Aint"),
    # Handles that are passed in.
    "comm": Role("MPI_Comm"),
    "win": Role("MPI_Win"),
    "file": Role("MPI_File"),
    "op": Role("MPI_Op"),
    "group": Role("MPI_Group"),
    "info": Role("MPI_Info"),
    "root_info": Role("MPI_Info"),  # significant only at the root
    "errhandler": Role("MPI_Errhandler"),
    "session": Role("MPI_Session"),
    "request_value": Role("MPI_Request"),
    # Handles that are made.
    "request": Role("MPI_Request *"),
    "newcomm": Role("MPI_Comm *"),
    "newwin": Role("MPI_Win *"),
    "newfile": Role("MPI_File *"),
    "newtype": Role("MPI_Datatype *"),
    "newop": Role("MPI_Op *"),
    "newgroup": Role("MPI_Group *"),
    "newinfo": Role("MPI_Info *"),
    "newerrhandler": Role("MPI_Errhandler *"),
    # Handles that are changed or freed.
    "requests": Role("MPI_Request *"),
    "comm_ref": Role("MPI_Comm *"),
    "win_ref": Role("MPI_Win *"),
    "file_ref": Role("MPI_File *"),
    "type_ref": Role("MPI_Datatype *"),
    "op_ref": Role("MPI_Op *"),
    "group_ref": Role("MPI_Group *"),
    "info_ref": Role("MPI_Info *"),
    "errhandler_ref": Role("MPI_Errhandler *"),
    # Arguments with a Fortran sentinel of their own.
    "status": Role("MPI_Status *", filter="sentinel"),
    "statuses": Role("MPI_Status *", filter="sentinel"),
    "weights": Role("const int *", filter="sentinel"),
    "errcodes": Role("int *", filter="sentinel"),
    "argv": Role("char **", filter="sentinel"),
    "argvs": Role("char ***", filter="sentinel"),
    # The rest.
    "callback": Role("void *", filter="callback"),
    "message": Role("MPI_Message *"),
    "length": Role("int"),  # of an array of requests
    "int": Role("int"),
    "bigint": Role("int", "MPI_Count"),
    "aint": Role("MPI_Aint"),
    "offset": Role("MPI_Offset"),
    "string": Role("const char *"),
    "int_out": Role("int *"),
    "out": Role("void *"),  # MPI always writes through it, so it must not be null
    "pointer": Role("void *"),
}

# The roles that are one handle: its kind, and how it is passed.
HANDLES = {
    "request": ("request", "made"),
    "request_value": ("request", "by_value"),
    **{role: (kind, passing)
       for kind in ("comm", "type", "win", "file", "op", "group", "info", "errhandler")
       for role, passing in ((kind, "by_value"), (f"{kind}_ref", "by_reference"),
                             (f"new{kind}", "made"))},
}

# MPI's names for the parameters that the table names otherwise, to give each field one type.
# Reports use these.
MPI_NAMES = {
    "comm_ref": "comm",
    "win_ref": "win",
    "file_ref": "fh",
    "type_ref": "datatype",
    "group_ref": "group",
    "info_ref": "info",
    "errhandler_ref": "errhandler",
    "session_ref": "session",
    "session_out": "session",
    "result_out": "result",
    "request_value": "request",
    "file": "fh",
    "newfile": "fh",
    "newwin": "win",
    "newinfo": "info",
    "newerrhandler": "errhandler",
    "assertion": "assert",
    "requests": "array_of_requests",
    "statuses": "array_of_statuses",
    "blocklengths": "array_of_blocklengths",
    "types": "array_of_types",
}

# The role of a parameter that the table gives none, unless its name is itself a role.
USUAL_ROLES = {
    "sendcount": "count",
    "recvcount": "count",
    "sendcounts": "counts",
    "recvcounts": "counts",
    "blocklengths": "counts",
    "sdispls": "displs",
    "rdispls": "displs",
    "datatype": "type",
    "sendtype": "type",
    "recvtype": "type",
    "oldtype": "type",
    "sendtypes": "types",
    "recvtypes": "types",
    "sendtag": "tag",
    "flag": "int_out",
    "index": "int_out",
    "indices": "int_out",
    "outcount": "int_out",
}
