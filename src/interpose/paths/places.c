/* Makes a thread's places. Application thread. */
#include "interpose/paths/places.h"

#include "interpose/cache/call_cache.h"
#include "interpose/paths/frames.h"
#include "rank/python/python.h"

#include <string.h>

enum {
    CHECK_WORDS = sizeof(struct mg_check) / sizeof(uint64_t),
    PLACE_WORDS =
        sizeof(struct mg_place) / sizeof(uint64_t) + CHECK_WORDS, /* with its last check */
    MOST_WORDS_FOR_A_CALL = 2 * (PLACE_WORDS + MG_WALK_CHECKS * CHECK_WORDS),
};

const uint64_t mg_places_end = 0;

static MG_HOT_DATA uint32_t loads;

/* A fast wrapper does not look at `loads`, but it needs an entry of the new generation. */
static void note_load(void)
{
    __atomic_fetch_add(&loads, 1, __ATOMIC_RELAXED);
    mg_cache_outdate();
}

void mg_places_start(void)
{
    mg_rules_watch_loads(note_load);
}

static void forget(struct mg_places *places)
{
    if (!places->used_words)
        return;
    memset(places->buckets, 0, sizeof places->buckets);
    places->used_words = 0;
    mg_cache_outdate();
}

void mg_places_adopt(struct mg_places *places)
{
    forget(places);
    mg_walker_adopt(&places->walker);
}

/* The key of the place that follows from finding this value. */
MG_INLINE uint64_t branch(uint64_t key, uint64_t value)
{
    return (key << 29 | key >> 35) * MG_HASH_MULTIPLIER + value;
}

MG_INLINE struct mg_place **bucket_of(struct mg_places *places, uint64_t key)
{
    return &places->buckets[key * MG_HASH_MULTIPLIER >> (64 - MG_PLACES_BUCKET_BITS)];
}

MG_INLINE const struct mg_place *look_up(struct mg_places *places, uint64_t key)
{
    const struct mg_place *place = *bucket_of(places, key);

    while (MG_LIKELY(place) && MG_UNLIKELY(place->key != key))
        place = place->next;
    return place;
}

/* Null if the call's place is new. `key` is then the key that it needs, and `checked` the number of
   slots that it need not compare. */
MG_INLINE const struct mg_place *search(struct mg_places *places, uint64_t *key, size_t *checked)
{
    for (const struct mg_place *place; MG_LIKELY(place = look_up(places, *key));) {
        const uint64_t *slot;
        const struct mg_check *failed = mg_checks_run(place->checks + place->first_check, &slot);

        if (MG_LIKELY(slot == &mg_places_end))
            return place;
        *key = branch(branch(*key, (uintptr_t)slot), *slot);
        *checked = (size_t)(failed - place->checks) + 1;
    }
    return NULL;
}

static struct mg_place *add(struct mg_places *places, uint64_t key, const struct mg_walk *walk,
                            size_t checked)
{
    struct mg_place **bucket = bucket_of(places, key);
    struct mg_place *place = (struct mg_place *)&places->room[places->used_words];
    size_t count = walk->check_count;

    *place = (struct mg_place){ key, *bucket, .first_check = checked < count ? checked : count };
    memcpy(place->checks, walk->checks, count * sizeof *walk->checks);
    place->checks[count] = (struct mg_check){ &mg_places_end, 1 };
    places->used_words += (uint32_t)(PLACE_WORDS + count * CHECK_WORDS);
    return *bucket = place;
}

/* Where the record is full, the line of Python says more than a return address in mpi4py. */
static uint64_t enter_path(struct mg_walk *walk, uint64_t script, uint64_t site)
{
    bool is_whole = walk->end == MG_WALK_WHOLE;

    if (script)
        walk->depth +=
            mg_python_describe(walk->frames + walk->depth, MG_PATH_DEPTH - walk->depth, &is_whole);
    uint64_t path = mg_frames_add(walk->frames, walk->depth, is_whole);

    return path ? path : walk->depth ? walk->frames[0] : site;
}

MG_INLINE uint64_t key_of(const struct mg_caller *caller, const struct mg_frame *frame)
{
    return mg_place_key(caller, frame->from_shim ? frame->site : 0);
}

static MG_NOINLINE const struct mg_place *learn(struct mg_places *places, const uint64_t *record,
                                                uint64_t return_address, uint64_t sp,
                                                const struct mg_frame *frame)
{
    const struct mg_caller caller = { record, return_address, sp };
    uint64_t key = key_of(&caller, frame);
    uint32_t loads_now = __atomic_load_n(&loads, __ATOMIC_RELAXED);
    struct mg_walk walk;
    size_t checked = 0;

    if (places->loads != loads_now)
        mg_walker_forget_rules(&places->walker);
    if (places->loads != loads_now ||
        places->used_words > MG_PLACES_ROOM_WORDS - MOST_WORDS_FOR_A_CALL)
        forget(places);
    places->loads = loads_now;
    bool is_known = search(places, &key, &checked);
    uint64_t script = 0;

    mg_walk(&places->walker, &caller, frame->site, &walk);
    if (walk.end == MG_WALK_AT_PYTHON) {
        if (!is_known)
            add(places, key, &walk, checked);
        script = mg_python_fingerprint();
        key = branch(key, script);
    }
    struct mg_place *place = add(places, key, &walk, checked);

    place->site = enter_path(&walk, script, frame->site);
    place->script = walk.end == MG_WALK_AT_PYTHON ? script | 1 : 0;
    return place;
}

MG_HOT const struct mg_place *mg_places_find(struct mg_places *places, const uint64_t *record,
                                             uint64_t return_address, uint64_t sp,
                                             const struct mg_frame *frame)
{
    uint64_t key = key_of(&(struct mg_caller){ record, return_address, sp }, frame);
    const struct mg_place *place = NULL;
    size_t checked = 0;

    if (MG_LIKELY(places->loads == __atomic_load_n(&loads, __ATOMIC_RELAXED)))
        place = search(places, &key, &checked);
    if (place && !place->site)
        place = look_up(places, branch(key, mg_python_fingerprint()));
    return MG_LIKELY(place) ? place : learn(places, record, return_address, sp, frame);
}
