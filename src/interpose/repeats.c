/* The rarer steps of a call that is recorded by its shortcut. Application thread. */
#include "interpose/repeats.h"

#include "interpose/collectives.h"

MG_HOT_DATA struct mg_parked *mg_repeat_awaited = &mg_parking_end;

void mg_repeat_post_slowly(const struct mg_shortcut *shortcut, MPI_Request handle, uint64_t order)
{
    const struct mg_route *route = &shortcut->message.route;
    struct mg_op op =
        mg_shorthand_expand(&mg_record->shorthand, shortcut->mark + order, route->channel->count);
    bool locked = mg_tables_lock();

    mg_request_follow(handle, &op, route->comm, route->channel, route->flags,
                      mg_shorthand_posted(order));
    mg_tables_unlock(locked);
}

void mg_repeat_miss_anew(struct mg_shortcut *shortcut)
{
    mg_iprobe_miss(&mg_first_recorder, &shortcut->frame);
    shortcut->poll_progress = mg_first_recorder.shown->progress;
}

/* Nothing will say how these requests end, or whether. */
static void forget_awaited(void)
{
    for (struct mg_parked *parked = mg_repeat_awaited; parked->handle; parked = parked->next) {
        mg_message_failed(parked->route->comm);
        mg_parking_vacate(parked);
    }
    mg_repeat_awaited = &mg_parking_end;
}

void mg_repeat_interrupt(const struct mg_frame *frame)
{
    enum mg_repeat_class kind = mg_repeat_class_of(frame->call);

    if (kind == MG_REPEAT_WAIT)
        forget_awaited();

    /* The callback's collectives must not take this one's place in the ring. */
    if (kind == MG_REPEAT_COLLECTIVE && !(frame->duties & MG_FRAME_INTERRUPTED))
        mg_first_recorder.in_collective = true;
    mg_shortcuts_close();
}

static void end_message(const struct mg_frame *frame, bool sends, int result)
{
    if (result != MPI_SUCCESS) {
        mg_repeat_leave();
        mg_message_failed(mg_repeat_shortcut(frame)->message.route.comm);
    } else if (sends) {
        mg_send_repeat_after(frame, frame->call);
    } else {
        mg_recv_repeat_after(frame, frame->call);
    }
}

int mg_repeat_end_slowly(struct mg_frame frame, int result)
{
    enum mg_repeat_class kind = mg_repeat_class_of(frame.call);

    switch (kind) {
    case MG_REPEAT_SEND:
    case MG_REPEAT_RECV:
        end_message(&frame, kind == MG_REPEAT_SEND, result);
        break;
    case MG_REPEAT_COLLECTIVE:
        mg_first_recorder.in_collective = !(frame.duties & MG_FRAME_INTERRUPTED);
        mg_recorder_leave(&mg_first_recorder);
        if (result != MPI_SUCCESS)
            mg_collective_failed(mg_repeat_shortcut(&frame)->collective.comm);
        break;
    case MG_REPEAT_WAIT:
        if (result != MPI_SUCCESS)
            forget_awaited();
        mg_wait_repeat_after(&frame, frame.call);
        break;
    case MG_REPEAT_IPROBE:
    case MG_REPEAT_NONE:
        break;
    }
    return mg_call_leave(&frame, result);
}
