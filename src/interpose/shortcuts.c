/* Chooses which calls get a shortcut, and makes it. Application thread, unshared tables. */
#include "interpose/shortcuts.h"

#include "interpose/parking.h"

#include <string.h>

/* How often a call must ask before it takes the place of one that may still be in use. Each such
   change costs a search of the record, so two busy calls must not take turns. */
enum { PATIENCE = 64 };

/* What only the choosing needs, apart from the lines that shortcuts read. */
struct place {
    uint64_t candidate; /* the fingerprint that was last offered here */
    uint64_t era;       /* of its shortcut; 0 if nothing in the record can name it */
    uint32_t refusals;
    bool is_collective;
};

struct mg_shortcut mg_shortcuts[1 << MG_TEMPLATE_BITS];

MG_HOT_DATA uint64_t mg_fingerprint_factors[] = { 0xbf58476d1ce4e5b9, 0x94d049bb133111eb };

static struct place places[MG_LENGTH(mg_shortcuts)];
static bool is_closed;

/* Puts whatever names a template into its long form. */
static void write_out(void)
{
    struct mg_op *ring = mg_record->threads[0].ring;

    for (struct mg_op *entry = ring; entry < ring + 2 * MG_RECORD_RING; entry++) {
        if (!mg_shorthand_is_used_by(entry->order))
            continue;
        struct mg_op op = mg_shorthand_read(&mg_record->shorthand, entry);
        const size_t rest = offsetof(struct mg_op, comm_id);

        /* A reader goes by the template until `order` changes. */
        entry->site = op.site;
        memcpy((char *)entry + rest, (char *)&op + rest, sizeof op - rest);
        __atomic_store_n(&entry->order, op.order, __ATOMIC_RELEASE);
    }
    bool locked = mg_tables_lock();
    mg_parking_clear();
    mg_tables_unlock(locked);
}

/* Any other thread has outdated the shortcuts by its coming, and must leave the ring alone. */
void mg_shortcuts_close(void)
{
    if (is_closed || mg_context.recorder != &mg_first_recorder)
        return;
    is_closed = true;
    mg_plans_outdate();
    write_out();
}

/* Sees to it that nothing names this place's template, nor that of any outdated place. */
static void vacate(struct place *place)
{
    if (!place->era)
        return;
    write_out();
    for (struct place *other = places; other < places + MG_LENGTH(places); other++)
        if (other->era != mg_plan_era_now())
            other->era = 0;
}

static bool is_taken(unsigned index)
{
    return places[index].era == mg_plan_era_now();
}

/* A call gets a shortcut when it is offered twice in a row at either of its places. Returns the
   place's index, or -1. */
static int choose_place(uint64_t fingerprint)
{
    unsigned first = mg_shortcut_index(fingerprint, 0), second = mg_shortcut_index(fingerprint, 1);
    bool repeats =
        places[first].candidate == fingerprint || places[second].candidate == fingerprint;

    places[first].candidate = places[second].candidate = fingerprint;
    if (!repeats || mg_shortcut_find(fingerprint))
        return -1;
    if (!is_taken(first))
        return (int)first;
    if (!is_taken(second))
        return (int)second;
    if (++places[first].refusals % PATIENCE != 0)
        return -1;
    return (int)(places[first].refusals / PATIENCE % 2 ? first : second);
}

/* Returns the call's new shortcut, for the caller to complete, or null. `op` is null for a call
   that takes no entry in the ring. */
static struct mg_shortcut *make(const struct mg_active *active, uint64_t fingerprint,
                                const struct mg_op *op)
{
    int index = choose_place(fingerprint);

    if (index < 0)
        return NULL;
    struct mg_shortcut *shortcut = &mg_shortcuts[index];
    struct place *place = &places[index];

    vacate(place);
    if (place->is_collective && shortcut->collective.next)
        mg_digest_catch_up(shortcut->collective.comm);
    place->era = mg_plan_era_now();
    place->is_collective = false;
    mg_record->shorthand.changes++;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (op)
        mg_record->shorthand.templates[index].op = *op;

    shortcut->fingerprint = fingerprint;
    shortcut->mark = mg_shorthand_mark((unsigned)index);
    shortcut->next = active->next;
    shortcut->frame = active->frame;
    shortcut->frame.args = shortcut->args;
    memcpy(shortcut->args, active->frame.args,
           mg_call_params(active->frame.call).count * sizeof *shortcut->args);
    return shortcut;
}

/* With no duties the call came by the quick entry and ran no callback, so its plan is intact. */
static bool may_offer(const struct mg_active *active)
{
    return !active->frame.duties && !is_closed && !mg_tables_need_lock() &&
           active->recorder == &mg_first_recorder;
}

static struct mg_shortcut *make_for_message(const struct mg_active *active, uint64_t fingerprint)
{
    const struct mg_plan *plan = active->plan;
    struct mg_shortcut *shortcut =
        may_offer(active) && plan->route.channel ? make(active, fingerprint, &plan->op) : NULL;

    if (!shortcut)
        return NULL;
    shortcut->message.route = plan->route;
    if (mg_call_only_posts(active->frame.call))
        mg_parking_open();
    return shortcut;
}

void mg_send_offer_shortcut(const struct mg_active *active, uint64_t fingerprint)
{
    static uint64_t uncounted; /* a send is counted when it is posted */
    struct mg_shortcut *shortcut = make_for_message(active, fingerprint);

    if (!shortcut)
        return;
    shortcut->message.completions = &uncounted;
    memcpy(shortcut->message.latest, &active->channel->last_bytes, sizeof shortcut->message.latest);
}

void mg_recv_offer_shortcut(const struct mg_active *active, uint64_t fingerprint)
{
    struct mg_shortcut *shortcut = make_for_message(active, fingerprint);

    if (shortcut)
        shortcut->message.completions = &active->channel->count;
}

void mg_collective_offer_shortcut(const struct mg_active *active, uint64_t fingerprint)
{
    const struct mg_plan *plan = active->plan;
    struct mg_shortcut *shortcut =
        may_offer(active) && plan && plan->era ? make(active, fingerprint, &plan->op) : NULL;

    if (!shortcut)
        return;
    struct mg_template *shown = &mg_record->shorthand.templates[shortcut - mg_shortcuts];

    places[shortcut - mg_shortcuts].is_collective = true;
    shown->terms = plan->terms;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    shortcut->collective = (struct mg_deferred){ NULL, plan->route.comm, shown, plan->tally };
}

void mg_wait_offer_shortcut(const struct mg_active *active, uint64_t fingerprint)
{
    if (may_offer(active) && !active->unknown)
        make(active, fingerprint, active->op);
}

void mg_iprobe_offer_shortcut(const struct mg_active *active, uint64_t fingerprint)
{
    struct mg_shortcut *shortcut = may_offer(active) ? make(active, fingerprint, NULL) : NULL;

    if (shortcut)
        shortcut->poll_progress = 0;
}
