/* The table of sections, and what makes their items safe to use. Monitor or offline.

   Tags are stored in files: append rows, and never renumber or remove one. */
#include "snapshot/file/sections.h"

#include "snapshot/file/channels.h"

static bool check_op(void *item)
{
    return mg_check_op(item);
}

static bool check_run(void *item)
{
    return mg_check_run(item);
}

static bool check_origin(void *item)
{
    return mg_check_origin(item);
}

static bool check_death(void *item)
{
    mg_death_sanitize(item);
    return true;
}

static bool check_memory(void *item)
{
    mg_memory_sanitize(item);
    return true;
}

static bool check_usage(void *item)
{
    mg_usage_sanitize(item);
    return true;
}

static bool check_clue(void *item)
{
    mg_clue_sanitize(item);
    return true;
}

/* Each takes the owner, as in "rank" for struct mg_rank, and the field of that struct. */
#define FIELD(owner, field) (((struct mg_##owner *)0)->field)
#define ROW(owner, field, shape, item)                                                             \
    OWNER_##owner, shape, offsetof(struct mg_##owner, field), .item_bytes = sizeof(item)
#define TEXT(owner, field) ROW(owner, field, MG_SHAPE_TEXT, *FIELD(owner, field))
#define STRUCT(owner, field) ROW(owner, field, MG_SHAPE_STRUCT, *FIELD(owner, field))
#define LIST(owner, field) ROW(owner, field, MG_SHAPE_LIST, *FIELD(owner, field).items)
#define TEXTS(owner, field) ROW(owner, field, MG_SHAPE_TEXTS, *FIELD(owner, field).items)
#define OBJECTS(owner, field) ROW(owner, field, MG_SHAPE_OBJECTS, *FIELD(owner, field).items)

#define OWNER_job MG_STORED_JOB
#define OWNER_host MG_STORED_HOST
#define OWNER_rank MG_STORED_RANK
#define OWNER_thread MG_STORED_THREAD
#define OWNER_location MG_STORED_LOCATION
#define OWNER_source MG_STORED_SOURCE

/* clang-format off */
const struct mg_section_type mg_sections[] = {
    [1]  = { .shape = MG_SHAPE_OBJECTS, .codec = &mg_job_codec },
    [2]  = { TEXT(job, id) },
    [3]  = { TEXT(job, mpi_library) },

    [4]  = { OBJECTS(job, hosts), .codec = &mg_host_codec, .flags = MG_SECTION_COPIED },
    [5]  = { TEXT(host, name) },
    [6]  = { TEXTS(host, remarks) },

    [7]  = { OBJECTS(job, ranks), .codec = &mg_rank_codec, .flags = MG_SECTION_COPIED },
    [8]  = { TEXT(rank, process.program) },
    [9]  = { LIST(rank, process.samples), .flags = MG_SECTION_LATEST_ONLY },
    [10] = { LIST(rank, comms), .flags = MG_SECTION_OWN_ARENA },
    [11] = { LIST(rank, runs), .check = check_run },
    [12] = { LIST(rank, site_totals) },
    [13] = { LIST(rank, channels), .write = mg_channels_write, .load = mg_channels_load },
    [14] = { LIST(rank, requests), .flags = MG_SECTION_OWN_ARENA },
    [15] = { LIST(rank, origins), .check = check_origin },
    [16] = { STRUCT(rank, death), .check = check_death },
    [17] = { STRUCT(rank, memory), .check = check_memory, .flags = MG_SECTION_HISTORY },
    [18] = { STRUCT(rank, usage), .check = check_usage },

    [19] = { OBJECTS(rank, threads), .codec = &mg_thread_codec,
             .flags = MG_SECTION_OWN_ARENA | MG_SECTION_COUNTED },
    [20] = { LIST(thread, missed), .check = check_op },
    [21] = { LIST(thread, recent), .check = check_op, .flags = MG_SECTION_HISTORY },
    [22] = { TEXT(thread, doing) },
    [23] = { LIST(thread, stack.frames) },

    [24] = { OBJECTS(job, locations.all), .codec = &mg_location_codec, .flags = MG_SECTION_COPIED },
    [25] = { TEXT(location, module), .flags = MG_SECTION_COPIED },
    [26] = { TEXT(location, build_id), .flags = MG_SECTION_COPIED },

    [27] = { OBJECTS(location, sources), .codec = &mg_source_codec, .flags = MG_SECTION_COPIED },
    [28] = { TEXT(source, function), .flags = MG_SECTION_COPIED },
    [29] = { TEXT(source, file), .flags = MG_SECTION_COPIED },

    [30] = { LIST(location, callers.frames), .flags = MG_SECTION_COPIED },

    [31] = { LIST(rank, clues), .check = check_clue },
    [40] = { LIST(rank, trail), .flags = MG_SECTION_HISTORY },

    [60] = { LIST(host, intervals) },
    [61] = { STRUCT(rank, process.pace) },
    [62] = { LIST(rank, process.shares) },
    [63] = { STRUCT(rank, process.sightings), .check = mg_sightings_sanitize },

    [85] = { TEXT(host, time) },
    [86] = { TEXT(host, user) },
    [87] = { TEXT(host, executable) },
};
/* clang-format on */

const unsigned mg_section_count = MG_LENGTH(mg_sections);
_Static_assert(MG_LENGTH(mg_sections) <= MG_SNAPSHOT_MOST_TAGS, "raise MG_SNAPSHOT_MOST_TAGS");

bool mg_sections_check_indices(const struct mg_job *file)
{
    bool sound = true;

    MG_EACH (rank, file->ranks) {
        sound &= rank->world_rank < file->world_size && rank->host < file->hosts.count &&
                 rank->threads.count == rank->threads.capacity;
        MG_EACH (comm, rank->comms)
            sound &= mg_check_comm(comm, rank->runs.count);
        MG_EACH (request, rank->requests)
            sound &= mg_check_op(&request->op) && request->awaited_by >= -1 &&
                     request->awaited_by < (int64_t)rank->threads.count;
    }
    return sound;
}
