/* Loads a snapshot file, trusting nothing in it. Monitor or offline.

   A file is unpacked beside the job and joins it only when all of it has passed. An array that
   repeats the previous one of its tag shares that one's memory. */
#include "snapshot/file/format.h"

#include "base/options.h"
#include "snapshot/file/channels.h"

#include <inttypes.h>

enum { LEAST_SHELVED_RANKS = 4096 };

static const char impossible[] = "is damaged: it holds an impossible value";
static const char misplaced[] = "is damaged: its sections are out of order";

struct loading {
    struct mg_job *job; /* whose arena takes what lasts */
    struct mg_section_reader reader;
    struct mg_section section;
    const char *refusal;
    size_t loaded_bytes;
    void *latest[MG_STORED_TAGS]; /* what each tag's previous array became */
    int32_t latest_peer_base;
    MG_LIST(struct mg_channel) channels; /* scratch, in the reader's arena */

    /* The file's contents. These lists and all of the locations are in the reader's arena. */
    bool has_job;
    struct mg_stored_job stored_job;
    const char *id, *mpi_library;
    MG_LIST(struct mg_host) hosts;
    MG_LIST(struct mg_rank) ranks;
    MG_LIST(struct mg_location) locations;
};

static bool require(struct loading *loading, bool holds, const char *refusal)
{
    if (!holds && !loading->refusal)
        loading->refusal = refusal;
    return holds;
}

/* Called before each allocation, so that a small file cannot claim a lot of memory. */
static bool afford(struct loading *loading, size_t count, size_t item_bytes)
{
    loading->loaded_bytes += count * item_bytes;
    return require(loading, loading->loaded_bytes <= MG_SNAPSHOT_MOST_LOADED_BYTES,
                   "is refused: it would unpack to more than 1 GiB");
}

/* Items from another release may be longer or shorter than ours. `items` is zeroed. */
static void copy_items(const struct mg_section *section, void *items, size_t count,
                       size_t item_bytes)
{
    size_t common = item_bytes < section->item_bytes ? item_bytes : section->item_bytes;

    if (item_bytes == section->item_bytes) {
        memcpy(items, section->items, count * item_bytes);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy((char *)items + i * item_bytes,
               (const char *)section->items + i * section->item_bytes, common);
}

/* The analyses go through all ranks many times, and mostly want one part of each. So in a large job
   each of the common parts has an arena of its own, where it lies next to the next rank's. */
static struct mg_arena *arena_for(struct loading *loading, unsigned tag)
{
    static const unsigned shelved[] = { MG_STORED_THREAD, MG_STORED_COMMS, MG_STORED_REQUESTS };
    struct mg_job *job = loading->job;

    if (tag >= MG_STORED_LOCATION && tag <= MG_STORED_FILE)
        return &loading->reader.arena;
    if (!job->shelves && loading->stored_job.world_size > LEAST_SHELVED_RANKS) {
        job->arena.dependent = job->shelves =
            MG_NEW(&job->arena, struct mg_arena, MG_LENGTH(shelved));
        for (size_t i = 1; i < MG_LENGTH(shelved); i++)
            job->shelves[i - 1].dependent = &job->shelves[i];
    }
    for (size_t i = 0; job->shelves && i < MG_LENGTH(shelved); i++)
        if (shelved[i] == tag)
            return &job->shelves[i];
    return &job->arena;
}

/* Returns the section's items, followed by `spare` zeroed ones, or null if they are too many. */
static void *take_items(struct loading *loading, size_t item_bytes, size_t spare)
{
    const struct mg_section *section = &loading->section;

    if (section->repeated)
        return loading->latest[section->tag];
    if (!afford(loading, section->count, item_bytes))
        return NULL;

    void *items =
        mg_arena_alloc(arena_for(loading, section->tag), section->count + spare, item_bytes);
    copy_items(section, items, section->count, item_bytes);
    return loading->latest[section->tag] = items;
}

static const char *take_text(struct loading *loading)
{
    return take_items(loading, 1, 1);
}

#define TAKE_ONE(loading, item) copy_items(&(loading)->section, item, 1, sizeof *(item))

#define TAKE_LIST(loading, list)                                                                   \
    ((list).items = take_items(loading, sizeof *(list).items, 0),                                  \
     (list).count = (list).items ? (loading)->section.count : 0)

#define TAKE_PART(loading, rank, part)                                                             \
    do {                                                                                           \
        (rank)->part = take_items(loading, sizeof *(rank)->part, 0);                               \
        if ((rank)->part && !(loading)->section.repeated)                                          \
            mg_##part##_sanitize((rank)->part);                                                    \
    } while (0)

#define LAST(list) ((list).count > 0 ? &(list).items[(list).count - 1] : NULL)

/* Doubling a list in an arena takes up to four times its size. */
#define AFFORD_PUSH(loading, list) afford(loading, 4, sizeof *(list).items)

static void open_job(struct loading *loading)
{
    struct mg_stored_job *stored = &loading->stored_job;

    require(loading, !loading->has_job, misplaced);
    loading->has_job = true;
    TAKE_ONE(loading, stored);
    require(loading, mg_check_rank_count(stored->world_size) && stored->check <= MG_CHECK_OFF,
            impossible);
}

static void open_host(struct loading *loading)
{
    struct mg_stored_host stored = { 0 };

    TAKE_ONE(loading, &stored);
    if (AFFORD_PUSH(loading, loading->hosts))
        *MG_PUSH(&loading->reader.arena, loading->hosts) =
            (struct mg_host){ .name = "",
                              .silent = stored.silent,
                              .recovered = stored.recovered,
                              .ending_signal = stored.ending_signal,
                              .taken_at_ms = stored.taken_at_ms,
                              .oom_kills = stored.oom_kills,
                              .cgroup_limit_bytes = stored.cgroup_limit_bytes };
}

static void load_into_host(struct loading *loading, struct mg_host *host)
{
    if (!require(loading, host, misplaced))
        return;
    if (loading->section.tag == MG_STORED_HOST_NAME)
        host->name = take_text(loading);
    else if (AFFORD_PUSH(loading, host->remarks))
        *MG_PUSH(&loading->job->arena, host->remarks) = take_text(loading);
}

static void open_rank(struct loading *loading)
{
    struct mg_stored_rank stored = { 0 };

    TAKE_ONE(loading, &stored);
    bool sound = stored.world_rank >= 0 && stored.world_rank < loading->stored_job.world_size &&
                 stored.host < loading->hosts.count && stored.life < MG_LIVES &&
                 stored.phase < MG_PHASES && stored.thread_level <= MG_THREAD_MULTIPLE &&
                 stored.thread_count <= MG_SNAPSHOT_MOST_ITEMS;
    if (!require(loading, sound, impossible) || !AFFORD_PUSH(loading, loading->ranks) ||
        !afford(loading, stored.thread_count, sizeof(struct mg_thread)))
        return;

    struct mg_rank *rank = MG_PUSH(&loading->reader.arena, loading->ranks);
    rank->world_rank = stored.world_rank;
    rank->host = stored.host;
    rank->life = stored.life;
    rank->steady = stored.steady;
    rank->still_ms = stored.still_ms;
    rank->phase = stored.phase;
    rank->thread_level = stored.thread_level;
    rank->gaps = stored.gaps;
    rank->uses_sessions = stored.uses_sessions;
    rank->threads.items =
        MG_NEW(arena_for(loading, MG_STORED_THREAD), struct mg_thread, stored.thread_count);
    rank->threads.capacity = stored.thread_count;
    rank->process = (struct mg_process){ .pid = stored.pid,
                                         .wait_status = stored.wait_status,
                                         .gone_at_ms = stored.gone_at_ms,
                                         .calls_per_s = stored.calls_per_s,
                                         .address_limit_bytes = stored.address_limit_bytes,
                                         .data_limit_bytes = stored.data_limit_bytes,
                                         .stack_limit_bytes = stored.stack_limit_bytes };
}

static void open_thread(struct loading *loading, struct mg_rank *rank)
{
    struct mg_stored_thread stored = { 0 };

    TAKE_ONE(loading, &stored);
    bool sound = stored.activity < MG_ACTIVITIES && stored.sched < MG_SCHEDS &&
                 mg_check_op(&stored.call) && mg_check_op(&stored.second) &&
                 rank->threads.count < rank->threads.capacity;
    if (!require(loading, sound, impossible))
        return;

    struct mg_thread *thread = &rank->threads.items[rank->threads.count++];
    thread->tid = stored.tid;
    thread->activity = stored.activity;
    thread->progress = stored.progress;
    thread->still_ms = stored.still_ms;
    thread->call = stored.call;
    thread->second = stored.second;
    thread->sched = stored.sched;

    /* Unless a history follows, the call is all of it. */
    thread->recent.items = &thread->call;
    thread->recent.count = thread->call.kind != MG_OP_NONE;
}

static void take_channels(struct loading *loading, struct mg_rank *rank)
{
    const struct mg_section *section = &loading->section;
    size_t count = section->count;

    if (!section->repeated) {
        if (!afford(loading, count, sizeof(struct mg_channel)))
            return;
        if (count > loading->channels.capacity) {
            loading->channels.capacity = 2 * count;
            loading->channels.items = MG_NEW(&loading->reader.arena, struct mg_channel, 2 * count);
        }
        struct mg_channel *channels = loading->channels.items;
        memset(channels, 0, count * sizeof *channels);
        copy_items(section, channels, count, sizeof *channels);
        mg_channels_shift(channels, count, -rank->world_rank);
        loading->latest_peer_base = rank->world_rank;
        loading->latest[section->tag] =
            mg_channels_keep(loading->job, loading->stored_job.world_size, channels, count);
    }
    rank->peer_base = loading->latest_peer_base;
    rank->channels.items = loading->latest[section->tag];
    rank->channels.count = count;
}

static void load_into_rank(struct loading *loading, struct mg_rank *rank)
{
    if (!require(loading, rank, misplaced))
        return;
    /* clang-format off */
    switch (loading->section.tag) {
    case MG_STORED_PROGRAM:  rank->process.program = take_text(loading); break;
    case MG_STORED_SAMPLES:  TAKE_LIST(loading, rank->process.samples); break;
    case MG_STORED_COMMS:    TAKE_LIST(loading, rank->comms); break;
    case MG_STORED_RUNS:     TAKE_LIST(loading, rank->runs); break;
    case MG_STORED_SITE_TOTALS:  TAKE_LIST(loading, rank->site_totals); break;
    case MG_STORED_CHANNELS: take_channels(loading, rank); break;
    case MG_STORED_REQUESTS: TAKE_LIST(loading, rank->requests); break;
    case MG_STORED_ORIGINS:  TAKE_LIST(loading, rank->origins); break;
    case MG_STORED_DEATH:    TAKE_PART(loading, rank, death); break;
    case MG_STORED_MEMORY:   TAKE_PART(loading, rank, memory); break;
    case MG_STORED_USAGE:    TAKE_PART(loading, rank, usage); break;
    default:                 open_thread(loading, rank);
    }
    /* clang-format on */
}

static void load_into_thread(struct loading *loading, struct mg_rank *rank)
{
    struct mg_thread *thread = rank ? LAST(rank->threads) : NULL;

    if (!require(loading, thread, misplaced))
        return;
    /* clang-format off */
    switch (loading->section.tag) {
    case MG_STORED_MISSED: TAKE_LIST(loading, thread->missed); break;
    case MG_STORED_RECENT: TAKE_LIST(loading, thread->recent); break;
    case MG_STORED_DOING:  thread->doing = take_text(loading); break;
    default:               TAKE_LIST(loading, thread->stack.frames);
    }
    /* clang-format on */
}

static void open_location(struct loading *loading)
{
    struct mg_stored_location stored = { 0 };

    TAKE_ONE(loading, &stored);
    if (require(loading, stored.owner < MG_OWNERS, impossible) &&
        AFFORD_PUSH(loading, loading->locations))
        *MG_PUSH(&loading->reader.arena, loading->locations) =
            (struct mg_location){ .id = stored.id,
                                  .file_stamp = stored.file_stamp,
                                  .offset = stored.offset,
                                  .callee = stored.callee,
                                  .owner = stored.owner };
}

static void load_into_location(struct loading *loading, struct mg_location *location)
{
    unsigned tag = loading->section.tag;
    struct mg_stored_source stored = { 0 };

    if (!require(loading, location && (tag <= MG_STORED_SOURCE || location->sources.count > 0),
                 misplaced))
        return;

    /* Each location gets its own copy of these texts when it joins the job. */
    if (loading->section.repeated && !afford(loading, loading->section.count, 1))
        return;
    if (tag == MG_STORED_MODULE) {
        location->module = take_text(loading);
    } else if (tag == MG_STORED_BUILD_ID) {
        location->build_id = take_text(loading);
    } else if (tag == MG_STORED_FUNCTION) {
        location->sources.items[location->sources.count - 1].function = take_text(loading);
    } else if (tag == MG_STORED_FILE) {
        location->sources.items[location->sources.count - 1].file = take_text(loading);
    } else if (AFFORD_PUSH(loading, location->sources)) {
        TAKE_ONE(loading, &stored);
        MG_PUSH(&loading->reader.arena, location->sources)->line = stored.line;
    }
}

/* The tags of format 1 run in the order of their objects. A later one needs a case up front. */
static void load_section(struct loading *loading)
{
    unsigned tag = loading->section.tag;

    if (tag == MG_STORED_JOB)
        open_job(loading);
    else if (tag == 0 || !require(loading, loading->has_job, misplaced))
        return;
    else if (tag == MG_STORED_JOB_ID)
        loading->id = take_text(loading);
    else if (tag == MG_STORED_MPI_LIBRARY)
        loading->mpi_library = take_text(loading);
    else if (tag == MG_STORED_HOST)
        open_host(loading);
    else if (tag < MG_STORED_RANK)
        load_into_host(loading, LAST(loading->hosts));
    else if (tag == MG_STORED_RANK)
        open_rank(loading);
    else if (tag <= MG_STORED_THREAD)
        load_into_rank(loading, LAST(loading->ranks));
    else if (tag < MG_STORED_LOCATION)
        load_into_thread(loading, LAST(loading->ranks));
    else if (tag == MG_STORED_LOCATION)
        open_location(loading);
    else
        load_into_location(loading, LAST(loading->locations));
}

static bool is_sound(const struct mg_rank *rank)
{
    bool sound = rank->threads.count == rank->threads.capacity;

    MG_EACH (thread, rank->threads) {
        MG_EACH (op, thread->missed)
            sound &= mg_check_op(op);
        MG_EACH (op, thread->recent)
            sound &= mg_check_op(op);
    }
    MG_EACH (comm, rank->comms)
        sound &= mg_check_comm(comm, rank->runs.count);
    MG_EACH (run, rank->runs)
        sound &= mg_check_run(run);
    MG_EACH (channel, rank->channels)
        sound &= mg_check_channel(channel);
    MG_EACH (origin, rank->origins)
        sound &= mg_check_origin(origin);
    MG_EACH (request, rank->requests)
        sound &= mg_check_op(&request->op) && request->awaited_by >= -1 &&
                 request->awaited_by < (int64_t)rank->threads.count;
    return sound;
}

static const char *check_header(struct mg_arena *arena, const void *contents, size_t bytes)
{
    struct mg_stored_header header = { 0 };
    size_t magic_bytes = bytes < sizeof header.magic ? bytes : sizeof header.magic;

    if (bytes == 0)
        return "is empty";
    memcpy(&header, contents, bytes < sizeof header ? bytes : sizeof header);
    if (memcmp(header.magic, MG_SNAPSHOT_MAGIC, magic_bytes) != 0)
        return "is not an mpiguard snapshot";
    if (header.format > MG_SNAPSHOT_FORMAT)
        return mg_arena_printf(arena,
                               "has snapshot format %" PRIu32 ", from a newer mpiguard; "
                               "this one reads up to format %d",
                               header.format, MG_SNAPSHOT_FORMAT);
    if (bytes > MG_SNAPSHOT_MOST_FILE_BYTES)
        return "is larger than the 1 GiB that a snapshot may have";
    if (bytes < sizeof header || header.body_bytes > bytes - sizeof header)
        return "is truncated";
    if (header.format == 0 || header.reserved != 0 || header.body_bytes != bytes - sizeof header ||
        header.checksum !=
            mg_snapshot_checksum((const char *)contents + sizeof header, header.body_bytes))
        return "is damaged: its checksum does not match";
    return NULL;
}

static const char *check_same_job(const struct loading *loading)
{
    struct mg_job *job = loading->job;
    int32_t world_size = loading->stored_job.world_size;

    if (job->id && loading->id && strcmp(job->id, loading->id) != 0)
        return mg_arena_printf(&job->arena, "belongs to job %s", loading->id);

    /* A host whose ranks never learned the size has none to disagree with. */
    if (job->world_size > 0 && world_size > 0 && job->world_size != world_size)
        return mg_arena_printf(&job->arena, "belongs to a job of %" PRId32 " ranks, not %" PRId32,
                               world_size, job->world_size);
    return NULL;
}

/* The arena keeps every outgrown array, so grow in long steps, and go to the job's full size early.
   Not at once, since that size is only the file's word. */
static void reserve_ranks(struct mg_job *job, size_t more)
{
    enum { GROWTH = 8 };
    size_t needed = job->ranks.count + more, capacity = GROWTH * needed;
    size_t world_size = (size_t)job->world_size;

    if (needed <= job->ranks.capacity || more == 0)
        return;
    if (GROWTH * capacity > world_size)
        capacity = needed <= world_size ? world_size : needed + needed / 4;

    struct mg_rank *ranks = MG_NEW(&job->arena, struct mg_rank, capacity);
    if (job->ranks.count > 0)
        memcpy(ranks, job->ranks.items, job->ranks.count * sizeof *ranks);
    job->ranks.items = ranks;
    job->ranks.capacity = capacity;
}

static void join_job(const struct loading *loading)
{
    struct mg_job *job = loading->job;
    uint32_t first_host = (uint32_t)job->hosts.count;

    if (first_host == 0) {
        job->timeout_ms = loading->stored_job.timeout_ms;
        job->check = loading->stored_job.check;
    }
    if (job->world_size <= 0)
        job->world_size = loading->stored_job.world_size;
    if (!job->id)
        job->id = loading->id ? loading->id : "";
    if (!job->mpi_library)
        job->mpi_library = loading->mpi_library;

    MG_EACH (host, loading->hosts)
        *MG_PUSH(&job->arena, job->hosts) = *host;
    reserve_ranks(job, loading->ranks.count);
    MG_EACH (rank, loading->ranks) {
        job->ranks.items[job->ranks.count] = *rank;
        job->ranks.items[job->ranks.count++].host += first_host;
    }
    MG_EACH (location, loading->locations)
        if (location->id != 0)
            mg_locations_merge(&job->arena, &job->locations, location);
}

const char *mg_snapshot_merge(struct mg_job *job, const void *contents, size_t bytes)
{
    struct loading loading = { .job = job, .refusal = check_header(&job->arena, contents, bytes) };

    if (loading.refusal)
        return loading.refusal;
    loading.reader.at = (const uint8_t *)contents + sizeof(struct mg_stored_header);
    loading.reader.end = (const uint8_t *)contents + bytes;
    while (!loading.refusal && loading.reader.at < loading.reader.end) {
        loading.refusal = mg_section_read(&loading.reader, &loading.section);
        if (!loading.refusal)
            load_section(&loading);
    }
    require(&loading, loading.has_job, misplaced);
    MG_EACH (rank, loading.ranks)
        require(&loading, is_sound(rank), impossible);
    if (!loading.refusal)
        loading.refusal = check_same_job(&loading);
    if (!loading.refusal)
        join_job(&loading);
    mg_arena_free(&loading.reader.arena);
    return loading.refusal;
}
