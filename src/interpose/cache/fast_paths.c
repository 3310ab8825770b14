/* Chooses which calls get a fast path, and fills it in. Application thread, and only while the
   rank's tables need no lock. */
#include "interpose/cache/fast_paths.h"

#include "interpose/cache/fast_requests.h"

#include <string.h>

/* How often a call must be offered before it evicts a fast path that may still be in use. Each
   eviction costs a search of the record, so two busy calls must not keep evicting each other. */
enum { OFFERS_TO_EVICT = 64 };

/* What is needed only to choose a place. It is kept out of the cache lines that fast calls read. */
struct place {
    uint64_t candidate;  /* the fingerprint that was last offered here */
    uint64_t generation; /* of its fast path; 0 if nothing in the record refers to it */
    uint32_t refusals;
    bool is_collective;
};

struct mg_fast_path mg_fast_paths[1 << MG_TEMPLATE_BITS];

MG_HOT_DATA uint64_t mg_fingerprint_factors[] = { 0xbf58476d1ce4e5b9, 0x94d049bb133111eb };

static struct place places[MG_LENGTH(mg_fast_paths)];
static bool is_closed;

/* Expands every compact entry and fast request, so that none refers to a template. */
static void expand_compact_entries(void)
{
    struct mg_op *ring = mg_record->threads[0].ring;

    for (struct mg_op *entry = ring; entry < ring + 2 * MG_RECORD_RING; entry++) {
        if (!mg_compact_is_used_by(entry->order))
            continue;
        struct mg_op op = mg_compact_read(&mg_record->compact, entry);
        const size_t rest = offsetof(struct mg_op, comm_id);

        /* A reader keeps using the template until `order` changes, so that comes last. */
        entry->site = op.site;
        memcpy((char *)entry + rest, (char *)&op + rest, sizeof op - rest);
        __atomic_store_n(&entry->order, op.order, __ATOMIC_RELEASE);
    }
    bool locked = mg_tables_lock();
    mg_fast_requests_clear();
    mg_tables_unlock(locked);
}

/* Only the first thread does this. The arrival of any other thread has made the fast paths out of
   date already, and that thread must not write to the first one's ring. */
void mg_fast_paths_close(void)
{
    if (is_closed || mg_context.recorder != &mg_first_recorder)
        return;
    is_closed = true;
    mg_cache_outdate();
    expand_compact_entries();
}

/* Afterwards nothing refers to the template of this place, or of any place that is out of date. */
static void vacate(struct place *place)
{
    if (!place->generation)
        return;
    expand_compact_entries();
    for (struct place *other = places; other < places + MG_LENGTH(places); other++)
        if (other->generation != mg_cache_generation_now())
            other->generation = 0;
}

static bool is_taken(unsigned index)
{
    return places[index].generation == mg_cache_generation_now();
}

/* A call gets a fast path when it is offered twice in a row at either of its two places. Returns
   the index of the place, or -1. */
static int choose_place(uint64_t fingerprint)
{
    unsigned first = mg_fast_path_index(fingerprint, 0),
             second = mg_fast_path_index(fingerprint, 1);
    bool is_repeat =
        places[first].candidate == fingerprint || places[second].candidate == fingerprint;

    places[first].candidate = places[second].candidate = fingerprint;
    if (!is_repeat || mg_fast_path_find(fingerprint))
        return -1;
    if (!is_taken(first))
        return (int)first;
    if (!is_taken(second))
        return (int)second;
    if (++places[first].refusals % OFFERS_TO_EVICT != 0)
        return -1;
    return (int)(places[first].refusals / OFFERS_TO_EVICT % 2 ? first : second);
}

/* Returns the call's new fast path, for the caller to complete, or null. `op` is null for a call
   that takes no entry in the ring. */
static struct mg_fast_path *make(const struct mg_active *active, uint64_t fingerprint,
                                 const struct mg_op *op)
{
    int index = choose_place(fingerprint);

    if (index < 0)
        return NULL;
    struct mg_fast_path *fast_path = &mg_fast_paths[index];
    struct place *place = &places[index];

    vacate(place);
    if (place->is_collective && fast_path->collective.next)
        mg_digest_catch_up(fast_path->collective.comm);
    place->generation = mg_cache_generation_now();
    place->is_collective = false;
    mg_record->compact.changes++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (op)
        mg_record->compact.templates[index].op = *op;

    fast_path->fingerprint = fingerprint;
    fast_path->mark = mg_compact_mark((unsigned)index);
    fast_path->next = active->next;
    fast_path->frame = active->frame;
    fast_path->frame.args = fast_path->args;
    memcpy(fast_path->args, active->frame.args,
           mg_call_params(active->frame.call).count * sizeof *fast_path->args);
    return fast_path;
}

/* A frame without duties did not enter slowly and ran no callback, so its cache entry is intact. */
static bool may_offer(const struct mg_active *active)
{
    return !active->frame.duties && !is_closed && !mg_tables_need_lock() &&
           active->recorder == &mg_first_recorder;
}

static struct mg_fast_path *make_for_message(const struct mg_active *active, uint64_t fingerprint)
{
    const struct mg_cache_entry *cached = active->cached;
    struct mg_fast_path *fast_path =
        may_offer(active) && cached->route.channel ? make(active, fingerprint, &cached->op) : NULL;

    if (!fast_path)
        return NULL;
    fast_path->message.route = cached->route;
    if (mg_call_only_posts(active->frame.call))
        mg_fast_requests_open();
    return fast_path;
}

void mg_send_offer_fast_path(const struct mg_active *active, uint64_t fingerprint)
{
    static uint64_t uncounted; /* a send is counted when it is posted */
    struct mg_fast_path *fast_path = make_for_message(active, fingerprint);

    if (!fast_path)
        return;
    fast_path->message.completions = &uncounted;
    memcpy(fast_path->message.latest, &active->channel->last_bytes,
           sizeof fast_path->message.latest);
}

void mg_recv_offer_fast_path(const struct mg_active *active, uint64_t fingerprint)
{
    struct mg_fast_path *fast_path = make_for_message(active, fingerprint);

    if (fast_path)
        fast_path->message.completions = &active->channel->count;
}

void mg_collective_offer_fast_path(const struct mg_active *active, uint64_t fingerprint)
{
    const struct mg_cache_entry *cached = active->cached;
    struct mg_fast_path *fast_path = may_offer(active) && cached && cached->generation
                                         ? make(active, fingerprint, &cached->op)
                                         : NULL;

    if (!fast_path)
        return;
    struct mg_template *published = &mg_record->compact.templates[fast_path - mg_fast_paths];

    places[fast_path - mg_fast_paths].is_collective = true;
    published->terms = cached->terms;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    fast_path->collective =
        (struct mg_deferred){ NULL, cached->route.comm, published, cached->site_total };
}

void mg_wait_offer_fast_path(const struct mg_active *active, uint64_t fingerprint)
{
    if (may_offer(active) && !active->unknown)
        make(active, fingerprint, active->op);
}

void mg_iprobe_offer_fast_path(const struct mg_active *active, uint64_t fingerprint)
{
    struct mg_fast_path *fast_path = may_offer(active) ? make(active, fingerprint, NULL) : NULL;

    if (fast_path)
        fast_path->poll_progress = 0;
}
