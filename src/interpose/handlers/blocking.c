/* The handlers of calls that may block on something that the record does not describe, such as a
   file system. Application thread. */
#include "interpose/handlers/handlers.h"
#include "interpose/handlers/point_to_point.h"

void mg_blocking_before(struct mg_active *active, struct mg_arguments *given)
{
    struct mg_op *op = mg_active_prepare(
        active, given, given->mode == MG_MODE_DETACH ? MG_OP_DETACH : MG_OP_OTHER);

    /* At most one of them is set. */
    active->comm =
        mg_comm_lookup(MG_WORD(given->comm) | MG_WORD(given->win) | MG_WORD(given->file));
    op->comm_id = active->comm->id;
    mg_recorder_enter(active->recorder);
}

void mg_blocking_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (result != MPI_SUCCESS || !given->request)
        return;
    if (mg_backend_is_strict)
        mg_request_post_locking(*given->request, active->op, active->comm, NULL, 0, 0);
    else
        mg_request_slot_post(*given->request, active->op, active->comm, NULL, 0, 0);
}
