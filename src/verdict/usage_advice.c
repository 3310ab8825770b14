/* The advice for each usage check. Monitor or offline. */
#include "verdict/usage_advice.h"

/* clang-format off */
const struct mg_usage_advice mg_usage_advice[MG_USAGE_CHECKS] = {
    [MG_USAGE_SENTINEL] = { "called",
        "without mpiguard this call uses the wrong memory: the layer between Fortran and C must "
        "pass C's constant" },
    [MG_USAGE_NULL_HANDLE] = { "called",
        "check that the handle was made on this rank and has not been freed since" },
    [MG_USAGE_FREED_HANDLE] = { "freed by",
        "freeing a handle resets only the variable that was passed: free it after the last use of "
        "any copy" },
    [MG_USAGE_UNCOMMITTED_TYPE] = { "made by",
        "call MPI_Type_commit before the type carries data" },
    [MG_USAGE_COUNT] = { "called",
        "a size that overflowed 32 bits is the usual cause" },
    [MG_USAGE_RANK] = { "called",
        "ranks count from 0 within the call's own communicator; MPI_PROC_NULL stands for no "
        "neighbour" },
    [MG_USAGE_TAG] = { "called",
        "tags run from 0 to the attribute MPI_TAG_UB, which need be no more than 32767" },
    [MG_USAGE_NULL_BUFFER] = { "called",
        "check the allocation; a buffer may be null only if it carries no data" },
    [MG_USAGE_ALIASED_BUFFERS] = { "called",
        "use separate buffers, MPI_IN_PLACE in a collective, or MPI_Sendrecv_replace" },
    [MG_USAGE_IN_PLACE] = { "called",
        "MPI_IN_PLACE stands for a collective's send buffer (a scatter's receive buffer), and "
        "where there is a root, only there" },
    [MG_USAGE_REDUCTION] = { "called",
        "choose a type that the operation is defined for, or make one with MPI_Op_create" },
    [MG_USAGE_LIFETIME] = { "called",
        "constructors and destructors of global objects are the usual cause; MPI_Initialized and "
        "MPI_Finalized may be called at any time" },
    [MG_USAGE_SEND_BUFFERING] = { "posted",
        "it deadlocks once MPI does not buffer the message: post the receive first, or use "
        "MPI_Sendrecv" },
    [MG_USAGE_COLLECTIVE_ORDER] = { "called",
        "it deadlocks once MPI makes the call wait for all ranks: use the same order on every "
        "rank, or a non-blocking collective" },
    [MG_USAGE_TYPE_MISMATCH] = { "sent with",
        "MPI converts nothing, so the bits are read as another type: use the same type at both "
        "ends" },
    [MG_USAGE_BYTE_MISMATCH] = { "sent with",
        "the standard lets MPI_BYTE match only MPI_BYTE: use the same type at both ends" },
    [MG_USAGE_TRUNCATION] = { "sent with",
        "enlarge the receive, or learn the size first with MPI_Probe and MPI_Get_count" },
    [MG_USAGE_COLLECTIVE_MISMATCH] = { "called",
        "all members must make the same call with the same root and operation, and expect exactly "
        "what is sent" },
    [MG_USAGE_SEND_BUFFER_CHANGED] = { "completed by",
        "leave the buffer alone until a Wait, a Test or the window's synchronisation has completed "
        "the operation" },
    [MG_USAGE_OVERLAPPING_RECEIVES] = { "posted",
        "give each pending operation bytes of its own, or complete the first before the second" },
    [MG_USAGE_BUFFER_OVERRUN] = { "called",
        "check the count and the datatype against the size of the variable or allocation" },
    [MG_USAGE_REQUEST_LEAK] = { "called",
        "complete each request with a Wait or Test, also after MPI_Cancel" },
    [MG_USAGE_UNRECEIVED_MESSAGE] = { "called",
        "check the destination, the tag and the number of receives" },
    [MG_USAGE_HANDLE_LEAK] = { "called",
        "free each handle after its last use: a line that runs often exhausts MPI's supply" },
    [MG_USAGE_THREAD_LEVEL] = { "called",
        "ask MPI_Init_thread for the level that the program needs, and check what it provides; "
        "only its thread may call MPI_Finalize" },
    [MG_USAGE_EPOCH] = { "called",
        "one-sided calls belong between two fences, a lock and its unlock, or MPI_Win_start and "
        "MPI_Win_complete" },
    [MG_USAGE_WINDOW_RANGE] = { "made by",
        "the displacement counts in the target's units, and the size of a window is in bytes" },
    [MG_USAGE_REQUEST_STATE] = { "posted",
        "start only persistent requests, and only once the previous start has been completed" },
    [MG_USAGE_ARGUMENT] = { "called",
        "check the value against what the standard allows for this parameter" },
    [MG_USAGE_VARIABLE_TYPE] = { "made by",
        "MPI converts nothing: use the datatype that matches the variable's declaration" },
    [MG_USAGE_RECEIVE_BUFFER_CHANGED] = { "completed by",
        "MPI may write the buffer at any moment until the operation completes: leave it alone "
        "until then" },
    [MG_USAGE_BUFFER_IN_USE] = { "posted",
        "complete the pending operation first, or use another buffer" },
    [MG_USAGE_OVERLAPPING_TYPE] = { "made by",
        "each byte may be written only once: check the strides, displacements and extent" },
    [MG_USAGE_FREED_RECEIVE] = { "posted",
        "nothing tells the program when the data has come: use a Wait or Test" },
    [MG_USAGE_ACCESS_CONFLICT] = { "called",
        "the result is undefined: put the calls in separate epochs, or use MPI_Accumulate with "
        "one type and operation for both" },
    [MG_USAGE_WINDOW_MEMORY] = { "called",
        "a window's memory must be as large as its size in bytes, and must last until "
        "MPI_Win_free or MPI_Win_detach returns" },
    [MG_USAGE_FALSE_ASSERTION] = { "called",
        "MPI may skip synchronisation because of an assertion: remove it, or pass 0, which is "
        "always right" },
    [MG_USAGE_WILDCARD_RACE] = { "then called",
        "the job hangs if the messages come in the other order: name the source, or tell the "
        "messages apart by their tags" },
    [MG_USAGE_CONCURRENT_COLLECTIVES] = { "is in",
        "nothing says which calls belong together: give each thread its own MPI_Comm_dup, or "
        "let them take turns" },
    [MG_USAGE_NAN] = { "called",
        "a NaN spreads to all ranks and fails every comparison, so a loop may never end: look "
        "at how this rank computed the value" },
};
/* clang-format on */
