/* See mutate_job.h. */
#include "mutate_job.h"

#include <stdlib.h>

struct mutator {
    struct mg_job *job;
    unsigned *seed;
};

static size_t below(struct mutator *mutator, size_t limit)
{
    return (size_t)rand_r(mutator->seed) % limit;
}

#define ANY_OF(mutator, list) (&(list).items[below(mutator, (list).count)])

/* Small values come often, since they are the enumerations, ranks, tags and flags. */
static void scribble(struct mutator *mutator, void *item, size_t bytes)
{
    enum { HEAD_BYTES = 128, LONGEST_BYTES = 32 };
    size_t at = below(mutator, bytes > HEAD_BYTES && below(mutator, 2) ? HEAD_BYTES : bytes);
    uint8_t *byte = (uint8_t *)item + at;
    size_t room = bytes - at < LONGEST_BYTES ? bytes - at : LONGEST_BYTES;
    int32_t word = (int32_t)below(mutator, 12) - 4;

    switch (below(mutator, 4)) {
    case 0:
        *byte = (uint8_t)below(mutator, MG_OP_KINDS);
        break;
    case 1:
        *byte ^= 1U << below(mutator, 8);
        break;
    case 2:
        memcpy(byte - at % sizeof word, &word, room < sizeof word ? room : sizeof word);
        break;
    default:
        LLVMFuzzerMutate(byte, room, room);
    }
}

/* Drops an item, adds one of the donor's, or changes one. Ranks may share a list, so it is copied.
 */
static void *mutate_items(struct mutator *mutator, const void *old, size_t *count,
                          const void *donated, size_t item_bytes)
{
    char *items = mg_arena_alloc(&mutator->job->arena, *count + 1, item_bytes);
    size_t choice = *count ? below(mutator, 6) : 0, index = *count ? below(mutator, *count) : 0;

    if (*count)
        memcpy(items, old, *count * item_bytes);
    if (choice == 0) {
        index = (*count)++;
        if (donated)
            memcpy(items + index * item_bytes, donated, item_bytes);
    }
    if (choice == 1)
        memmove(items + index * item_bytes, items + --*count * item_bytes, item_bytes);
    else
        scribble(mutator, items + index * item_bytes, item_bytes);
    return items;
}

#define MUTATE_LIST(list, donor)                                                                   \
    ((list).items =                                                                                \
         mutate_items(mutator, (list).items, &(list).count,                                        \
                      (donor).count ? ANY_OF(mutator, donor) : NULL, sizeof *(list).items))

static void *mutate_part(struct mutator *mutator, const void *own, const void *donated,
                         size_t bytes)
{
    void *part = mg_arena_alloc(&mutator->job->arena, 1, bytes);

    if (own || donated)
        memcpy(part, own ? own : donated, bytes);
    scribble(mutator, part, bytes);
    return part;
}

#define MUTATE_PART(part)                                                                          \
    (rank->part = mutate_part(mutator, rank->part, donor->part, sizeof *rank->part))

static void mutate_thread(struct mutator *mutator, struct mg_thread *thread,
                          const struct mg_thread *donor)
{
    /* clang-format off */
    switch (below(mutator, 9)) {
    case 0:  thread->activity = (enum mg_activity)below(mutator, MG_ACTIVITIES); break;
    case 1:  scribble(mutator, &thread->progress, sizeof thread->progress); break;
    case 2:  thread->call = donor->call; break;
    case 3:  scribble(mutator, &thread->second, sizeof thread->second); break;
    case 4:  MUTATE_LIST(thread->missed, donor->recent); break;
    case 5:  MUTATE_LIST(thread->recent, donor->recent); break;
    case 6:  MUTATE_LIST(thread->stack.frames, donor->stack.frames); break;
    default: scribble(mutator, &thread->call, sizeof thread->call);
    }
    /* clang-format on */
}

static void mutate_state(struct mutator *mutator, struct mg_rank *rank)
{
    struct mg_job *job = mutator->job;
    struct mg_host *host = ANY_OF(mutator, job->hosts);

    /* clang-format off */
    switch (below(mutator, 12)) {
    case 0:  rank->life = (enum mg_life)below(mutator, MG_LIVES); break;
    case 1:  rank->phase = (enum mg_phase)below(mutator, MG_PHASES); break;
    case 2:  rank->thread_level = (enum mg_thread_level)below(mutator, MG_THREAD_MULTIPLE + 1); break;
    case 3:  rank->gaps ^= 1U << below(mutator, 12); break;
    case 4:  rank->steady = !rank->steady; break;
    case 5:  rank->process.wait_status = (int32_t)below(mutator, 32) << 8 * below(mutator, 2); break;
    case 6:  host->oom_kills = !host->oom_kills; break;
    case 7:  host->ending_signal = (int32_t)below(mutator, 16); break;
    case 8:  rank->host = (uint32_t)job->hosts.count;
             MG_PUSH(&job->arena, job->hosts)->name = "other"; break;
    case 9:  job->world_size++; break;
    case 10: *rank = job->ranks.items[job->ranks.count - 1];
             job->ranks.count -= job->ranks.count > 1; break;
    default: job->check = (uint32_t)below(mutator, 3);
    }
    /* clang-format on */
}

/* Makes or changes a call path, and lets one of the rank's lines use it. */
static void mutate_path(struct mutator *mutator, struct mg_rank *rank)
{
    struct mg_job *job = mutator->job;
    uint64_t frames[MG_LOCATION_MOST_CALLERS + 2];
    size_t count = 1 + below(mutator, below(mutator, 4) ? 4 : MG_LENGTH(frames));

    if (!job->locations.all.count)
        return;
    for (size_t i = 0; i < count; i++)
        frames[i] = ANY_OF(mutator, job->locations.all)->id;
    uint64_t site = mg_locations_add_site(&job->arena, &job->locations, frames, count);
    struct mg_location *location = ANY_OF(mutator, job->locations.all);
    const struct mg_location *donor = ANY_OF(mutator, job->locations.all);

    if (below(mutator, 2))
        MUTATE_LIST(location->callers.frames, donor->callers.frames);
    else if (below(mutator, 2))
        location->owner = (enum mg_owner)below(mutator, MG_OWNERS);
    if (rank->threads.count && below(mutator, 2))
        ANY_OF(mutator, rank->threads)->call.site = site;
    else if (rank->site_totals.count)
        ANY_OF(mutator, rank->site_totals)->site = site;
}

void mg_fuzz_mutate_job(struct mg_job *job, unsigned *seed)
{
    struct mutator *mutator = &(struct mutator){ job, seed };
    struct mg_rank *rank = ANY_OF(mutator, job->ranks);
    const struct mg_rank *donor = ANY_OF(mutator, job->ranks);

    /* clang-format off */
    switch (below(mutator, 20)) {
    case 0:  MUTATE_LIST(rank->comms, donor->comms); break;
    case 1:  MUTATE_LIST(rank->runs, donor->runs); break;
    case 2:  MUTATE_LIST(rank->site_totals, donor->site_totals); break;
    case 3:  MUTATE_LIST(rank->channels, donor->channels); break;
    case 4:  MUTATE_LIST(rank->requests, donor->requests); break;
    case 5:  MUTATE_LIST(rank->origins, donor->origins); break;
    case 6:  MUTATE_LIST(rank->process.samples, donor->process.samples); break;
    case 7:  MUTATE_PART(memory); break;
    case 8:  MUTATE_PART(usage); break;
    case 9:
    case 10: MUTATE_PART(death); break;
    case 11:
    case 12:
    case 13: mutate_state(mutator, rank); break;
    case 18:
    case 19: mutate_path(mutator, rank); break;
    default:
        if (rank->threads.count && donor->threads.count)
            mutate_thread(mutator, ANY_OF(mutator, rank->threads), ANY_OF(mutator, donor->threads));
    }
    /* clang-format on */
}
