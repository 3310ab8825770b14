"""The classes of calls. Each has a pair of handlers in src/interpose/, mg_<class>_before and
mg_<class>_after, which get the parameters listed here as fields of struct mg_arguments."""

# Only a stub: the call cannot block, and must work with no back end and outside MPI's lifetime.
PASS = "pass"

# A wrapper with no handlers: the call is named if it fails or faults, but leaves no record.
LOCAL = "local"

# These classes have only one of the two handlers.
NOTHING_BEFORE = ("arrived", "comm_parent", "rename", "type_new", "type_contents")
NOTHING_AFTER = ("request_free", "type_free")

_MESSAGE = "count datatype dest source tag comm status request"
_COMPLETION = "count requests request_value flag index indices outcount status statuses"
_OBJECT = "comm win file"

FIELDS = {
    "init": "",
    "finalize": "",
    "session_init": "session_out",
    "session_finalize": "session_ref",
    "blocking": f"{_OBJECT} request",
    "send": _MESSAGE,
    "recv": _MESSAGE,
    "sendrecv": f"{_MESSAGE} sendcount sendtype sendtag recvcount recvtype recvtag",
    "probe": _MESSAGE,
    "iprobe": "status flag",
    "partitioned": f"{_MESSAGE} partitions",
    "ready": "request_value partition_low partition_high length",
    "arrived": "request_value flag",
    "start": _COMPLETION,
    "wait": _COMPLETION,
    "test": _COMPLETION,
    "peek": _COMPLETION,
    "request_free": "requests",
    "cancel": "requests",
    "collective": "sendbuf recvbuf count sendcount recvcount sendcounts recvcounts datatype "
    "sendtype recvtype sendtypes recvtypes op root comm request",
    "comm_new": "comm root newcomm request",
    "group_comm": "comm group tag stringtag newcomm",
    "intercomm": "comm local_leader peer_comm remote_leader tag stringtag newcomm",
    "comm_parent": "newcomm",
    "handle_new": "comm name newwin newfile",
    "handle_collective": f"{_OBJECT} request",
    "free": "comm_ref win_ref file_ref",
    "rename": f"{_OBJECT} name",
    "type_new": "count blocklengths types oldtype newtype",
    "type_contents": "datatype datatypes",
    "type_free": "type_ref",
    "active_target": "win group flag",
    "lock": "win target lock_type assertion",
    "unlock": "win target",
    "flush": "win target",
    "access": "win target request",
}
