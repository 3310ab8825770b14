/* How a rank's memory grew, and which lines hold it. Monitor or offline. */
#include "postmortem/memory_parts.h"

#include "base/units.h"
#include "calls/calls.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MIB = 1 << 20,
    CURVE_POINTS = 6,
    SHORT_LIFE_MS = 10000,
    LEAST_GROWTH_BYTES = 4 * MIB,
    MOST_HOLDERS = 3,
    LEAST_HOLDER_BYTES = 4 * MIB, /* a stray sample or two says nothing */
};

/* A process that has just died reads as empty. */
static size_t count_living_samples(const struct mg_process *process)
{
    const struct mg_memory_sample *samples = process->samples.items;
    size_t count = process->samples.count;
    while (count && !samples[count - 1].resident_bytes)
        count--;
    return count;
}

/* Growth is measured from the middle of the rank's life, which leaves out its start-up. */
static const struct mg_memory_sample *middle_of(const struct mg_memory_sample *samples,
                                                size_t count)
{
    const struct mg_memory_sample *last = &samples[count - 1], *middle = last - 1;
    while (middle > samples && middle->at_ms > samples->at_ms / 2 + last->at_ms / 2)
        middle--;
    return middle;
}

uint64_t mg_memory_late_growth_bytes(const struct mg_rank *rank)
{
    const struct mg_memory_sample *samples = rank->process.samples.items;
    size_t count = count_living_samples(&rank->process);
    if (count < 2)
        return 0;
    uint64_t from_bytes = middle_of(samples, count)->resident_bytes;
    uint64_t last_bytes = samples[count - 1].resident_bytes;
    return last_bytes > from_bytes + from_bytes / 4 ? last_bytes - from_bytes : 0;
}

static const char *rate_phrase(struct mg_arena *arena, const struct mg_memory_sample *samples,
                               size_t count)
{
    const struct mg_memory_sample *last = &samples[count - 1], *from = middle_of(samples, count);
    if (last->at_ms <= from->at_ms)
        return "";

    const char *span = mg_units_duration(arena, last->at_ms - from->at_ms);
    if (last->resident_bytes < from->resident_bytes + LEAST_GROWTH_BYTES)
        return mg_arena_printf(arena, ", and had not grown in the last %s", span);
    double mib_per_s = (double)(last->resident_bytes - from->resident_bytes) / MIB * 1000 /
                       (double)(last->at_ms - from->at_ms);
    bool slow = mib_per_s < 1;
    return mg_arena_printf(arena, ", growing by %.1f MiB/%s over the last %s",
                           slow ? mib_per_s * 3600 : mib_per_s, slow ? "h" : "s", span);
}

void mg_memory_note_growth(const struct mg_memory_case *failure)
{
    const struct mg_memory_sample *samples = failure->rank->process.samples.items;
    size_t count = count_living_samples(&failure->rank->process);
    struct mg_arena *arena = failure->arena;
    if (count)
        MG_MEMORY_NOTE(failure, "rank %" PRId32 "'s resident size was %s when last seen%s",
                       failure->rank->world_rank,
                       mg_units_bytes(arena, samples[count - 1].resident_bytes),
                       count > 1 ? rate_phrase(arena, samples, count) : "");
}

void mg_memory_note_curve(const struct mg_memory_case *failure)
{
    const struct mg_memory_sample *samples = failure->rank->process.samples.items;
    size_t count = count_living_samples(&failure->rank->process);
    size_t points = count < CURVE_POINTS ? count : CURVE_POINTS;
    struct mg_arena *arena = failure->arena;
    const char *text = "";
    if (count < 2)
        return;
    for (size_t i = 0; i < points; i++) {
        const struct mg_memory_sample *sample = &samples[i * (count - 1) / (points - 1)];
        const char *time = sample->at_ms < SHORT_LIFE_MS
                               ? mg_arena_printf(arena, "%.1f s", (double)sample->at_ms / 1000)
                               : mg_units_duration(arena, sample->at_ms);
        text = mg_arena_printf(arena, "%s%s%" PRIu64 " MiB at %s", text, i ? ", " : "",
                               sample->resident_bytes / MIB, time);
    }
    MG_MEMORY_NOTE(failure, "resident size over time: %s", text);
}

/* The holders that share a line of the program. */
struct line {
    uint64_t location;
    uint64_t caller;        /* the next frame of its largest holder, for a line in a wrapper */
    uint64_t largest_bytes; /* of that holder */
    struct mg_holder totals;
};

static uint64_t caller_of(const struct mg_job *job, const struct mg_holder *holder,
                          uint64_t location)
{
    for (size_t i = 0; i + 1 < MG_MEMORY_FRAMES; i++)
        if (holder->frames[i] == location && mg_memory_is_own_frame(job, holder->frames[i + 1]))
            return holder->frames[i + 1];
    return 0;
}

static size_t gather_lines(const struct mg_job *job, const struct mg_memory *memory,
                           struct line lines[MG_MEMORY_HOLDERS])
{
    size_t count = 0;
    for (size_t i = 0; i < MG_MEMORY_HOLDERS; i++) {
        const struct mg_holder *holder = &memory->holders[i];
        uint64_t location = mg_memory_pick_frame(job, holder->frames);
        if (!mg_memory_held_bytes(holder))
            continue;

        struct line *line = lines;
        while (line < lines + count && line->location != location)
            line++;
        if (line == lines + count)
            lines[count++] = (struct line){ .location = location, .totals.call = holder->call };
        line->totals.large_bytes += holder->large_bytes;
        line->totals.large_blocks += holder->large_blocks;
        line->totals.small_bytes += holder->small_bytes;
        if (mg_memory_held_bytes(holder) > line->largest_bytes) {
            line->largest_bytes = mg_memory_held_bytes(holder);
            line->caller = caller_of(job, holder, location);
        }
    }
    return count;
}

static int by_size_descending(const void *a, const void *b)
{
    uint64_t a_bytes = mg_memory_held_bytes(&((const struct line *)a)->totals);
    uint64_t b_bytes = mg_memory_held_bytes(&((const struct line *)b)->totals);
    return (a_bytes < b_bytes) - (a_bytes > b_bytes);
}

static const char *amount_phrase(struct mg_arena *arena, const struct mg_holder *totals)
{
    const char *large = mg_arena_printf(arena, "%s in %" PRIu64 " block%s",
                                        mg_units_bytes(arena, totals->large_bytes),
                                        totals->large_blocks, totals->large_blocks == 1 ? "" : "s");
    const char *small =
        mg_arena_printf(arena, "about %" PRIu64 " MiB in small blocks", totals->small_bytes / MIB);
    if (totals->large_bytes && totals->small_bytes)
        return mg_arena_printf(arena, "%s and %s", large, small);
    return totals->large_bytes ? large : small;
}

static void note_line(const struct mg_memory_case *failure, const struct line *line)
{
    struct mg_arena *arena = failure->arena;
    const struct mg_locations *table = &failure->job->locations;
    const char *call = line->totals.call ? mg_call_name(line->totals.call) : NULL;
    const char *caller = "";

    if (line->caller)
        caller = mg_arena_printf(
            arena, ", %scalled from %s",
            line->largest_bytes < mg_memory_held_bytes(&line->totals) ? "above all when " : "",
            mg_locations_phrase(arena, table, line->caller));
    MG_MEMORY_NOTE(failure, "%s%s%s holds %s%s", call ? call : "", call ? " at " : "",
                   mg_locations_phrase(arena, table, line->location),
                   amount_phrase(arena, &line->totals), caller);
    mg_memory_add_origin(
        failure, failure->rank->world_rank, line->totals.call, line->location,
        mg_arena_printf(arena, "holds %" PRIu64 " MiB", mg_memory_held_bytes(&line->totals) / MIB));
}

void mg_memory_note_holders(const struct mg_memory_case *failure, uint64_t least_bytes)
{
    const struct mg_memory *memory = failure->rank->memory;
    struct line lines[MG_MEMORY_HOLDERS];
    if (!memory)
        return;

    size_t count = gather_lines(failure->job, memory, lines);
    qsort(lines, count, sizeof *lines, by_size_descending);
    for (size_t i = 0; i < count && i < MOST_HOLDERS; i++) {
        /* The largest holder is named even if the heap is spread over many lines. */
        uint64_t bytes = mg_memory_held_bytes(&lines[i].totals);
        if (bytes >= LEAST_HOLDER_BYTES && (i ? bytes : memory->heap_bytes) >= least_bytes)
            note_line(failure, &lines[i]);
    }
    if (memory->missed_blocks)
        MG_MEMORY_NOTE(failure,
                       "the table of live blocks was full, so it missed %" PRIu64 " of them",
                       memory->missed_blocks);
}
