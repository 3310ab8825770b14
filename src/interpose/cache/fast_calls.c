/* The rare steps of a call that is recorded by its fast path. Application thread. */
#include "interpose/cache/fast_calls.h"

#include "interpose/handlers/collectives.h"

MG_HOT_DATA struct mg_fast_request *mg_fast_awaited = &mg_fast_requests_end;

void mg_fast_post_slowly(const struct mg_fast_path *fast_path, MPI_Request handle, uint64_t order)
{
    const struct mg_route *route = &fast_path->message.route;
    struct mg_op op =
        mg_compact_expand(&mg_record->compact, fast_path->mark + order, route->channel->count);
    bool locked = mg_tables_lock();

    mg_request_follow(handle, &op, route->comm, route->channel, route->flags,
                      mg_compact_posted(order));
    mg_tables_unlock(locked);
}

void mg_fast_miss_anew(struct mg_fast_path *fast_path)
{
    mg_iprobe_miss(&mg_first_recorder, &fast_path->frame);
    fast_path->poll_progress = mg_first_recorder.published->progress;
}

/* Stops following the awaited requests, because we will not learn whether they complete. */
static void forget_awaited(void)
{
    for (struct mg_fast_request *fast_request = mg_fast_awaited; fast_request->handle;
         fast_request = fast_request->next) {
        mg_message_failed(fast_request->route->comm);
        mg_fast_requests_vacate(fast_request);
    }
    mg_fast_awaited = &mg_fast_requests_end;
}

void mg_fast_interrupt(const struct mg_frame *frame)
{
    enum mg_class call_class = mg_call_traits(frame->call)->call_class;

    if (call_class == MG_CLASS_WAIT)
        forget_awaited();

    /* Collectives in the callback must not overwrite this one's entry in the ring. */
    if (call_class == MG_CLASS_COLLECTIVE && !(frame->duties & MG_FRAME_INTERRUPTED))
        mg_first_recorder.in_collective = true;
    mg_fast_paths_close();
}

static void end_message(const struct mg_frame *frame, bool sends, int result)
{
    if (result != MPI_SUCCESS) {
        mg_fast_leave();
        mg_message_failed(mg_fast_path_of(frame)->message.route.comm);
    } else if (sends) {
        mg_send_fast_after(frame, frame->call);
    } else {
        mg_recv_fast_after(frame, frame->call);
    }
}

int mg_fast_end_slowly(struct mg_frame frame, int result)
{
    enum mg_class call_class = mg_call_traits(frame.call)->call_class;

    switch (call_class) {
    case MG_CLASS_SEND:
    case MG_CLASS_RECV:
        end_message(&frame, call_class == MG_CLASS_SEND, result);
        break;
    case MG_CLASS_COLLECTIVE:
        mg_first_recorder.in_collective = !(frame.duties & MG_FRAME_INTERRUPTED);
        mg_recorder_leave(&mg_first_recorder);
        if (result != MPI_SUCCESS)
            mg_collective_failed(mg_fast_path_of(&frame)->collective.comm);
        break;
    case MG_CLASS_WAIT:
        if (result != MPI_SUCCESS)
            forget_awaited();
        mg_wait_fast_after(&frame, frame.call);
        break;
    default:
        break;
    }
    return mg_call_leave(&frame, result);
}
