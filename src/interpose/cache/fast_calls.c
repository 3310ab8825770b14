/* The rare steps of a call that a fast wrapper records. Application thread. */
#include "interpose/cache/fast_calls.h"

#include "rank/python/python.h"

void mg_fast_bind(struct mg_cache_entry *cached, const struct mg_active *active,
                  const uint64_t *record, uint64_t guard)
{
    cached->guard = guard;
    cached->context = &mg_context;
    cached->checks = active->place->checks;
    cached->script = active->place->script;
    cached->last_slot = cached->script ? NULL : &mg_places_end;
    cached->published = active->recorder->published;
    cached->trail = active->recorder->trail;
    cached->frame = active->frame;
    cached->frame.args = cached->args;
    cached->frame.record = record;
    cached->return_slot = record[1];
}

MG_HOT bool mg_fast_script_fits(const struct mg_cache_entry *cached, const uint64_t *slot)
{
    return slot == &mg_places_end && cached->script == (mg_python_fingerprint() | 1);
}

MG_HOT void mg_fast_post_slowly(const struct mg_cache_entry *cached, const struct mg_op *op,
                                bool receives)
{
    mg_request_slot_post(mg_fast_request(cached), op, cached->comm,
                         receives ? cached->channel : NULL, receives ? MG_TRACKED_RECEIVES : 0,
                         cached->args[MG_POST_BUFFER]);
}

void mg_fast_put_back(struct mg_tracked *awaited)
{
    for (struct mg_tracked *next; awaited; awaited = next) {
        next = awaited->next;
        mg_request_slot_put_back(awaited);
    }
}

/* Stops following the awaited requests, because we will not learn whether they complete. */
static void forget_awaited(struct mg_cache_entry *cached)
{
    while (cached->awaited) {
        struct mg_tracked *slot = cached->awaited;

        cached->awaited = slot->next;
        mg_message_failed(slot->comm);
        mg_request_slot_vacate(slot);
    }
}

/* `entry` is the place in the ring of the call in progress, or -1. */
static void list_if_unlisted(const struct mg_cache_entry *cached, int entry)
{
    if (entry < 0 || !cached->published->ring[entry].is_unlisted ||
        mg_call_traits(cached->frame.call)->call_class != MG_CLASS_SEND)
        return;
    cached->published->ring[entry].is_unlisted = false;
    mg_fast_list_send(cached);
}

void mg_fast_interrupt(struct mg_frame *frame)
{
    enum mg_class call_class = mg_call_traits(frame->call)->call_class;
    struct mg_cache_entry *cached = mg_cache_entry_of(frame);

    if (frame->duties & MG_FRAME_INTERRUPTED)
        return;
    frame->duties |= MG_FRAME_INTERRUPTED;
    cached->guard = cached->fingerprint = 0;
    list_if_unlisted(cached, mg_thread_find_call(cached->published));
    if (call_class == MG_CLASS_WAIT)
        forget_awaited(cached);

    /* Collectives in the callback must not overwrite this one's entry in the ring. */
    mg_context.recorder->in_collective = call_class == MG_CLASS_COLLECTIVE;
}

static void end_message(const struct mg_cache_entry *cached, const struct mg_op *op, bool receives)
{
    if (mg_call_only_posts(op->call))
        mg_fast_post_slowly(cached, op, receives);
    else if (receives)
        mg_channel_count_receive(cached->channel);
}

int mg_fast_end_slowly(struct mg_frame *frame, int result)
{
    enum mg_class call_class = mg_call_traits(frame->call)->call_class;
    struct mg_cache_entry *cached = mg_cache_entry_of(frame);
    struct mg_recorder *recorder = mg_context.recorder;
    bool was_interrupted = frame->duties & MG_FRAME_INTERRUPTED;
    int entry = mg_thread_find_call(recorder->published);

    list_if_unlisted(cached, entry);
    if (call_class == MG_CLASS_WAIT) {
        mg_recorder_leave(recorder);
        if (result != MPI_SUCCESS)
            forget_awaited(cached);
        mg_fast_finish_awaited(cached);
    } else if (call_class != MG_CLASS_IPROBE) {
        recorder->in_collective = call_class == MG_CLASS_COLLECTIVE && !was_interrupted;
        mg_recorder_leave(recorder);
        if (result != MPI_SUCCESS && call_class == MG_CLASS_COLLECTIVE)
            mg_collective_correct(
                &(struct mg_counted){ cached->comm, was_interrupted || entry < 0 ? NULL : cached,
                                      .op = &recorder->published->ring[entry < 0 ? 0 : entry] },
                result);
        else if (result != MPI_SUCCESS)
            mg_message_failed(cached->comm);
        else if (call_class != MG_CLASS_COLLECTIVE)
            end_message(cached, entry < 0 ? &cached->op : &recorder->published->ring[entry],
                        call_class == MG_CLASS_RECV);
    }
    result = mg_call_leave(frame, result);
    frame->duties = 0;
    return result;
}
