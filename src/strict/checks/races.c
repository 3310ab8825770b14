/* Keeps each race until the end, since a later wildcard may make it harmless. Application thread.
 */
#include "strict/checks/races.h"

#include "strict/checks/declared.h"
#include "strict/tracking/contacts.h"
#include "strict/transport/announcements.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { MOST_RACES = 64, MOST_CALLS = 6 };

struct race {
    struct mg_receipt wildcard, loser;
    struct mg_receipt heir; /* the last receive whose message the loser might take instead */
    uint64_t comm_id;
    int32_t taken_world_rank, other_world_rank, tag;
    bool is_sender_deaf;
};

_Atomic bool mg_races_may_be_open;

static struct race *races;
static size_t race_count;
static bool has_synchronous_sends;

/* Those whose loser was waiting for this source, or for any if it is MPI_ANY_SOURCE. */
static void forget_races(uint64_t comm_id, int source)
{
    for (size_t i = race_count; i-- > 0;)
        if (races[i].comm_id == comm_id &&
            (source == MPI_ANY_SOURCE || races[i].loser.source == source))
            races[i] = races[--race_count];
}

/* If a wildcard takes a further message of the same sender, the loser could have had that one. */
void mg_races_note_wildcard(struct mg_communicator *comm, const struct mg_receipt *receipt)
{
    atomic_store_explicit(&mg_races_may_be_open, true, memory_order_relaxed);
    forget_races(comm->id, receipt->source);
    if (receipt->order > comm->wildcard.order)
        comm->wildcard = *receipt;
}

static bool follows_at_once(const struct mg_receipt *wildcard, const struct mg_receipt *loser)
{
    return loser->ended_at <= wildcard->ended_at + 1 + (loser->posted_at == wildcard->ended_at + 1);
}

/* A race takes the place of an earlier one of its line. */
static void keep(const struct race *race)
{
    size_t i = 0;

    while (i < race_count &&
           !(races[i].comm_id == race->comm_id && races[i].loser.source == race->loser.source &&
             races[i].wildcard.place.site == race->wildcard.place.site &&
             races[i].is_sender_deaf == race->is_sender_deaf))
        i++;
    if (i == MOST_RACES || (i < race_count && races[i].wildcard.order == race->wildcard.order))
        return;
    races[i] = *race;
    race_count += i == race_count;
}

static void note_heir(uint64_t comm_id, const struct mg_receipt *receipt, int tag)
{
    for (struct race *race = races; race < races + race_count; race++)
        if (race->comm_id == comm_id && race->loser.source == receipt->source &&
            race->loser.meetings == receipt->meetings &&
            (race->loser.wanted_tag == MPI_ANY_TAG || race->loser.wanted_tag == tag))
            race->heir = *receipt;
}

void mg_races_check(struct mg_communicator *comm, const struct mg_receipt *receipt,
                    const struct mg_announcement *message)
{
    struct mg_receipt *wildcard = &comm->wildcard;

    if (race_count > 0)
        note_heir(comm->id, receipt, message->tag);
    if (!wildcard->order || receipt->order < wildcard->order ||
        receipt->source == wildcard->source ||
        (wildcard->wanted_tag != MPI_ANY_TAG && wildcard->wanted_tag != message->tag))
        return;
    if (!races && !(races = mg_pool_alloc(MOST_RACES * sizeof *races)))
        return;
    struct race race = {
        .wildcard = *wildcard,
        .loser = *receipt,
        .comm_id = comm->id,
        .taken_world_rank =
            mg_communicator_world_rank(comm, comm->first_peer_index + wildcard->source),
        .other_world_rank = message->world_rank,
        .tag = message->tag,
        .is_sender_deaf =
            message->flags & MG_MESSAGE_FROM_DEAF && receipt->meetings <= wildcard->meetings,
    };

    if (!receipt->is_awaited)
        wildcard->order = 0;
    else if (race.is_sender_deaf || follows_at_once(wildcard, receipt))
        keep(&race);
}

void mg_races_note_synchronous_send(void)
{
    has_synchronous_sends = true;
}

void mg_races_note_probe(struct mg_communicator *comm)
{
    MG_TABLES_LOCKED;

    forget_races(comm->id, MPI_ANY_SOURCE);
    comm->wildcard.order = 0;
}

/* The calls that posted and completed a race's receives, each once and in the order of time. */
struct calls {
    uint64_t times[MOST_CALLS], sites[MOST_CALLS];
    size_t count;
};

static void add_call(struct calls *calls, uint64_t time, uint64_t site)
{
    for (size_t i = 0; i < calls->count; i++)
        if (calls->times[i] == time)
            return;
    size_t at = calls->count++;

    for (; at > 0 && calls->times[at - 1] > time; at--) {
        calls->times[at] = calls->times[at - 1];
        calls->sites[at] = calls->sites[at - 1];
    }
    calls->times[at] = time;
    calls->sites[at] = site;
}

/* Whether the program would have waited for the same sender, whatever the wildcard had taken. */
static bool is_blind(const struct race *race)
{
    const struct mg_receipt *receipts[] = { &race->wildcard, &race->loser, &race->heir };
    const struct mg_receipt *last = race->heir.order ? &race->heir : &race->loser;
    struct calls calls = { .count = 0 };

    if (last->is_awaited && last->ended_at <= race->wildcard.ended_at)
        return true;
    if (!race->heir.order && race->wildcard.content &&
        race->wildcard.content == race->loser.content)
        return true;
    for (size_t i = 0; i < MG_LENGTH(receipts) && receipts[i]->order; i++) {
        add_call(&calls, receipts[i]->posted_at, receipts[i]->place.site);
        add_call(&calls, receipts[i]->ended_at, receipts[i]->end_site);
    }
    return last->is_awaited && mg_declared_ignores_source(calls.sites, calls.count);
}

/* Matching a synchronous send tells its sender, who may then tell the other. */
void mg_races_report(void)
{
    for (size_t i = 0; i < race_count && !mg_contacts_are_unknown; i++) {
        const struct race *race = &races[i];

        if ((race->is_sender_deaf || !has_synchronous_sends) && is_blind(race))
            mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_WILDCARD_RACE,
                                                .at = race->wildcard.place,
                                                .other = race->loser.place },
                            "took rank %" PRId32
                            "'s message for MPI_ANY_SOURCE, but could have taken rank %" PRId32
                            "'s with tag %" PRId32 ", and then a later %s would wait for ever",
                            race->taken_world_rank, race->other_world_rank, race->tag,
                            mg_call_name(race->loser.place.call));
    }
}
