/* Stores a job in the snapshot format. Monitor or offline. */
#include "snapshot/file/format.h"

#include "base/hash.h"
#include "snapshot/file/channels.h"

enum { MOST_STATES = 64 };

#define PUT_ONE(writer, tag, item) mg_section_write(writer, tag, item, 1, sizeof *(item))
#define PUT_LIST(writer, tag, list)                                                                \
    mg_section_write(writer, tag, (list).items, (list).count, sizeof *(list).items)

/* With its terminator, so that an empty text differs from none. */
static void put_text(struct mg_section_writer *writer, enum mg_tag tag, const char *text)
{
    if (text)
        mg_section_write(writer, tag, text, strlen(text) + 1, 1);
}

static void put_host(struct mg_section_writer *writer, const struct mg_host *host)
{
    struct mg_stored_host stored = { .taken_at_ms = host->taken_at_ms,
                                     .oom_kills = host->oom_kills,
                                     .cgroup_limit_bytes = host->cgroup_limit_bytes,
                                     .ending_signal = host->ending_signal,
                                     .silent = host->silent,
                                     .recovered = host->recovered };

    PUT_ONE(writer, MG_STORED_HOST, &stored);
    put_text(writer, MG_STORED_HOST_NAME, host->name);
    MG_EACH (remark, host->remarks)
        put_text(writer, MG_STORED_REMARK, *remark);
}

static void put_thread(struct mg_section_writer *writer, struct mg_thread thread, bool thinned)
{
    struct mg_stored_thread stored = { .call = thread.call,
                                       .second = thread.second,
                                       .progress = thread.progress,
                                       .still_ms = thread.still_ms,
                                       .tid = thread.tid,
                                       .activity = (uint8_t)thread.activity,
                                       .sched = (uint8_t)thread.sched };

    PUT_ONE(writer, MG_STORED_THREAD, &stored);
    PUT_LIST(writer, MG_STORED_MISSED, thread.missed);
    if (!thinned)
        PUT_LIST(writer, MG_STORED_RECENT, thread.recent);
    put_text(writer, MG_STORED_DOING, thread.doing);
    PUT_LIST(writer, MG_STORED_STACK, thread.stack.frames);
}

static struct mg_stored_rank stored_rank(const struct mg_rank *rank)
{
    const struct mg_process *process = &rank->process;

    return (struct mg_stored_rank){ .still_ms = rank->still_ms,
                                    .gone_at_ms = process->gone_at_ms,
                                    .calls_per_s = process->calls_per_s,
                                    .address_limit_bytes = process->address_limit_bytes,
                                    .data_limit_bytes = process->data_limit_bytes,
                                    .stack_limit_bytes = process->stack_limit_bytes,
                                    .world_rank = rank->world_rank,
                                    .host = rank->host,
                                    .pid = process->pid,
                                    .wait_status = process->wait_status,
                                    .gaps = rank->gaps,
                                    .thread_count = (uint32_t)rank->threads.count,
                                    .life = (uint8_t)rank->life,
                                    .phase = (uint8_t)rank->phase,
                                    .thread_level = (uint8_t)rank->thread_level,
                                    .steady = rank->steady,
                                    .uses_sessions = rank->uses_sessions };
}

static void put_rank(struct mg_section_writer *writer, struct mg_rank rank, bool thinned)
{
    struct mg_stored_rank stored = stored_rank(&rank);
    struct mg_arena scratch = { 0 };

    if (thinned && rank.process.samples.count > 1) {
        rank.process.samples.items += rank.process.samples.count - 1;
        rank.process.samples.count = 1;
    }
    if (rank.peer_base) {
        rank.channels.items = mg_arena_copy(&scratch, rank.channels.items,
                                            rank.channels.count * sizeof *rank.channels.items);
        mg_channels_shift(rank.channels.items, rank.channels.count, rank.peer_base);
    }
    PUT_ONE(writer, MG_STORED_RANK, &stored);
    put_text(writer, MG_STORED_PROGRAM, rank.process.program);
    PUT_LIST(writer, MG_STORED_SAMPLES, rank.process.samples);
    PUT_LIST(writer, MG_STORED_COMMS, rank.comms);
    PUT_LIST(writer, MG_STORED_RUNS, rank.runs);
    PUT_LIST(writer, MG_STORED_SITE_TOTALS, rank.site_totals);
    PUT_LIST(writer, MG_STORED_CHANNELS, rank.channels);
    PUT_LIST(writer, MG_STORED_REQUESTS, rank.requests);
    PUT_LIST(writer, MG_STORED_ORIGINS, rank.origins);
    if (rank.death)
        PUT_ONE(writer, MG_STORED_DEATH, rank.death);
    if (rank.memory && !thinned)
        PUT_ONE(writer, MG_STORED_MEMORY, rank.memory);
    if (rank.usage)
        PUT_ONE(writer, MG_STORED_USAGE, rank.usage);
    MG_EACH (thread, rank.threads)
        put_thread(writer, *thread, thinned);
    mg_arena_free(&scratch);
}

/* Equal for ranks that are at the same calls and have made the same collectives. */
static uint64_t state_of(const struct mg_rank *rank)
{
    uint64_t state = mg_hash_extend(rank->life, rank->phase);

    MG_EACH (thread, rank->threads)
        state = mg_hash_extend(mg_hash_extend(state, thread->activity), thread->call.site);
    MG_EACH (comm, rank->comms) {
        const struct mg_digest *digest = &comm->digest;
        state += mg_hash_extend(digest->seq, digest->operation + digest->size + digest->type);
    }
    return state;
}

static bool has_own_story(const struct mg_rank *rank)
{
    return rank->life != MG_LIFE_ALIVE || rank->death || (rank->memory && rank->memory->refused);
}

/* A million histories would take gigabytes to load, and a report shows one for each state. */
static void put_ranks(struct mg_section_writer *writer, const struct mg_job *job)
{
    uint64_t states[MOST_STATES];
    size_t state_count = 0;

    MG_EACH (rank, job->ranks) {
        bool thinned = false;

        if (job->world_size > MG_SNAPSHOT_FULL_RANKS && !has_own_story(rank)) {
            uint64_t state = state_of(rank);
            for (size_t i = 0; i < state_count && !thinned; i++)
                thinned = states[i] == state;
            if (!thinned && state_count < MOST_STATES)
                states[state_count++] = state;
        }
        put_rank(writer, *rank, thinned);
    }
}

static void put_location(struct mg_section_writer *writer, const struct mg_location *location)
{
    struct mg_stored_location stored = { .id = location->id,
                                         .offset = location->offset,
                                         .file_stamp = location->file_stamp,
                                         .callee = location->callee,
                                         .owner = (uint8_t)location->owner };

    PUT_ONE(writer, MG_STORED_LOCATION, &stored);
    put_text(writer, MG_STORED_MODULE, location->module);
    put_text(writer, MG_STORED_BUILD_ID, location->build_id);
    MG_EACH (source, location->sources) {
        struct mg_stored_source stored_source = { source->line };

        PUT_ONE(writer, MG_STORED_SOURCE, &stored_source);
        put_text(writer, MG_STORED_FUNCTION, source->function);
        put_text(writer, MG_STORED_FILE, source->file);
    }
}

bool mg_snapshot_write(FILE *out, const struct mg_job *job)
{
    struct mg_section_writer writer = { 0 };
    struct mg_stored_job stored = { job->timeout_ms, job->world_size, job->check };

    PUT_ONE(&writer, MG_STORED_JOB, &stored);
    put_text(&writer, MG_STORED_JOB_ID, job->id);
    put_text(&writer, MG_STORED_MPI_LIBRARY, job->mpi_library);
    MG_EACH (host, job->hosts)
        put_host(&writer, host);
    put_ranks(&writer, job);
    MG_EACH (location, job->locations.all)
        put_location(&writer, location);

    struct mg_stored_header header = {
        .format = MG_SNAPSHOT_FORMAT,
        .body_bytes = writer.body.count,
        .checksum = mg_snapshot_checksum(writer.body.items, writer.body.count),
    };
    memcpy(header.magic, MG_SNAPSHOT_MAGIC, sizeof header.magic);
    bool written = fwrite(&header, sizeof header, 1, out) == 1 &&
                   fwrite(writer.body.items, writer.body.count, 1, out) == 1 && fflush(out) == 0;
    mg_arena_free(&writer.arena);
    return written;
}
