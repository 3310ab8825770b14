"""What a call is, beyond its class. C code reads these through mg_call_traits in src/calls/."""

# A row of calls.txt takes one of these as "+name". Each becomes a bit, MG_TRAIT_<NAME>.
TRAITS = (
    "sends_blocks",  # a collective whose send buffer has one block for each peer
    "receives_blocks",  # the same for its receive buffer
    "exclusive",  # a scan that leaves out the rank's own data, so rank 0 receives nothing
    "any_time",  # may be called before MPI_Init and after MPI_Finalize, from any thread
    "any_thread",  # may be called from any thread, whatever the thread level
    "meets_outsiders",  # makes a communicator with processes of another job
    "describes_mpi",  # returns an info object that is the program's to free only in some libraries
    "regular",  # makes a datatype whose layout follows a fixed pattern, not a list
)

# Which way a collective's data goes. Each becomes MG_FLOW_<NAME>.
FLOWS = ("none", "from_root", "to_root", "among_all", "among_neighbours")

# The modes of the class "collective": the flow of each, and the traits that it implies.
COLLECTIVE_MODES = {
    "barrier": ("none", ""),
    "bcast": ("from_root", ""),
    "scatter": ("from_root", "sends_blocks"),
    "scatterv": ("from_root", "sends_blocks"),
    "reduce": ("to_root", ""),
    "gather": ("to_root", "receives_blocks"),
    "gatherv": ("to_root", "receives_blocks"),
    "allreduce": ("among_all", ""),
    "scan": ("among_all", ""),
    "reduce_scatter": ("among_all", "sends_blocks"),
    "allgather": ("among_all", "receives_blocks"),
    "allgatherv": ("among_all", "receives_blocks"),
    "alltoallv": ("among_all", "sends_blocks receives_blocks"),
    "neighbours": ("among_neighbours", "receives_blocks"),
}
