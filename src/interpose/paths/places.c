/* Makes a thread's places. Application thread. */
#include "interpose/paths/places.h"

#include "interpose/cache/call_cache.h"
#include "interpose/paths/frames.h"
#include "rank/python/python.h"

#include <string.h>

enum {
    CHECK_WORDS = sizeof(struct mg_check) / sizeof(uint64_t),
    PLACE_WORDS = sizeof(struct mg_place) / sizeof(uint64_t) + 1, /* with its null slot */
    MOST_WORDS_FOR_A_CALL = 2 * PLACE_WORDS + MG_WALK_CHECKS * CHECK_WORDS,
};

static MG_HOT_DATA uint32_t loads;

/* A fast wrapper does not look at `loads`, but it needs a cache entry of the new generation. */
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
    if (places->used_words)
        memset(places->buckets, 0, sizeof places->buckets);
    places->used_words = 0;
}

void mg_places_adopt(struct mg_places *places)
{
    forget(places);
    mg_walker_adopt(&places->walker);
}

static void add(struct mg_places *places, unsigned call, uint64_t key, uint64_t site,
                const struct mg_check *checks, size_t count)
{
    const struct mg_place **bucket = &places->buckets[key >> (64 - MG_PLACES_BUCKET_BITS)];
    struct mg_place *place = (struct mg_place *)&places->room[places->used_words];

    *place = (struct mg_place){ key, mg_place_hash(call, site), site, *bucket };
    memcpy(place->checks, checks, count * sizeof *checks);
    place->checks[count].slot = NULL;
    places->used_words += (uint32_t)(PLACE_WORDS + count * CHECK_WORDS);
    *bucket = place;
}

/* Where the record is full, the line of Python says more than a return address in mpi4py. */
static uint64_t enter_path(struct mg_walk *walk, uint64_t site)
{
    bool is_whole = walk->end == MG_WALK_WHOLE;

    if (walk->end == MG_WALK_AT_PYTHON)
        walk->depth +=
            mg_python_describe(walk->frames + walk->depth, MG_PATH_DEPTH - walk->depth, &is_whole);
    uint64_t path = mg_frames_add(walk->frames, walk->depth, is_whole);

    return path ? path : walk->depth ? walk->frames[0] : site;
}

MG_INLINE uint64_t key_of(const struct mg_caller *caller, const struct mg_frame *frame)
{
    return mg_place_key(frame->call, caller, frame->from_shim ? frame->site : 0);
}

static MG_NOINLINE uint64_t learn(struct mg_places *places, const uint64_t *record,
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
    bool is_known = mg_places_search(places, &key, &checked);

    mg_walk(&places->walker, &caller, frame->site, &walk);
    size_t count = walk.check_count > checked ? walk.check_count - checked : 0;
    const struct mg_check *checks = walk.checks + walk.check_count - count;

    if (walk.end == MG_WALK_AT_PYTHON) {
        if (!is_known)
            add(places, frame->call, key, 0, checks, count);
        key = mg_place_branch(key, mg_python_fingerprint());
        count = 0;
    }
    uint64_t path = enter_path(&walk, frame->site);

    add(places, frame->call, key, path, checks, count);
    return path;
}

MG_HOT uint64_t mg_places_find_path(struct mg_places *places, const uint64_t *record,
                                    uint64_t return_address, uint64_t sp,
                                    const struct mg_frame *frame)
{
    uint64_t key = key_of(&(struct mg_caller){ record, return_address, sp }, frame);
    const struct mg_place *place = NULL;
    size_t checked = 0;

    if (MG_LIKELY(places->loads == __atomic_load_n(&loads, __ATOMIC_RELAXED)))
        place = mg_places_search(places, &key, &checked);
    if (place && !place->site)
        place = mg_places_look_up(places, mg_place_branch(key, mg_python_fingerprint()));
    return MG_LIKELY(place) ? place->site : learn(places, record, return_address, sp, frame);
}
