/* Chooses the frames to show for each place in a list. Monitor or offline. */
#include "report/spots.h"

static bool is_program_code(const struct mg_job *job, uint64_t id)
{
    const struct mg_location *location = mg_locations_find(&job->locations, id);

    return location && location->owner <= MG_OWNER_LIBRARY;
}

/* Takes the path from a stack that holds the site. One rank's stack says nothing of the callers on
   other ranks, so for several ranks it adds only the function that the site has called. */
static bool read_from_stack(const struct mg_job *job, const struct mg_site *site,
                            const uint64_t *frames, size_t count, struct mg_path *path)
{
    bool alone = mg_rankset_count(&site->ranks) == 1;
    size_t at = 0;

    while (at < count && frames[at] != site->location)
        at++;
    if (at == count)
        return false;

    size_t first = at, reach = alone ? MG_PATH_MOST_FRAMES / 4 : 1;
    while (first > 0 && at - first < reach && is_program_code(job, frames[first - 1]))
        first--;
    mg_path_read_stack(&job->locations, frames + first, (alone ? count : at + 1) - first,
                       site->location, path);
    return true;
}

/* A place that is no MPI call has no recorded callers, but a stack may have them. */
static void read_site(const struct mg_job *job, const struct mg_finding *finding,
                      const struct mg_site *site, struct mg_path *path)
{
    const struct mg_location *location = mg_locations_find(&job->locations, site->location);

    mg_path_read(&job->locations, site->location, path);
    if (!location || location->callers.frames.count || site->role >= MG_SITE_ORIGIN ||
        !site->ranks.spans.count)
        return;
    if (site->role == MG_SITE_FAILED) {
        if (finding)
            read_from_stack(job, site, finding->backtrace.items, finding->backtrace.count, path);
        return;
    }
    const struct mg_rank *rank = mg_job_rank(job, site->ranks.spans.items[0].first);
    for (size_t i = 0; rank && i < rank->threads.count; i++) {
        const struct mg_stack *stack = &rank->threads.items[i].stack;
        if (read_from_stack(job, site, stack->frames.items, stack->frames.count, path))
            return;
    }
}

static void show(struct mg_arena *arena, struct mg_spot *spot, size_t base, size_t shown)
{
    static const struct mg_source blank;
    const struct mg_path_level *frame = spot->path.count ? &spot->path.frames[shown] : NULL;

    spot->base = base;
    spot->shown = shown;
    spot->source = frame ? frame->source : &blank;
    spot->place = frame ? mg_path_place(arena, frame->location, frame->source) : NULL;
}

/* The path that is most like the spot's, and yet differs. It must have `least` frames in common. */
static const struct mg_path *find_rival(const struct mg_spot *spots, size_t count,
                                        const struct mg_spot *spot, size_t least)
{
    const struct mg_path *rival = NULL;

    for (const struct mg_spot *other = spots; other < spots + count; other++) {
        size_t common = mg_path_common(&spot->path, &other->path);
        if (common >= least && common < spot->path.count && common < other->path.count) {
            rival = &other->path;
            least = common + 1;
        }
    }
    return rival;
}

static void show_site(struct mg_arena *arena, const struct mg_job *job,
                      const struct mg_finding *finding, const struct mg_site *site,
                      struct mg_spot *spot)
{
    read_site(job, finding, site, &spot->path);
    if (site->frame && site->frame <= spot->path.count)
        show(arena, spot, site->frame - 1U, site->frame - 1U);
    else
        show(arena, spot, spot->path.home, mg_path_shown(&spot->path));
}

static void route_site(struct mg_arena *arena, const struct mg_spot *spots, size_t count,
                       struct mg_spot *spot)
{
    spot->route = mg_path_route(arena, &spot->path, spot->shown, find_rival(spots, count, spot, 0));
}

struct mg_spot *mg_spots_of_finding(struct mg_arena *arena, const struct mg_job *job,
                                    const struct mg_finding *finding)
{
    size_t count = finding->sites.count;
    struct mg_spot *spots = MG_NEW(arena, struct mg_spot, count);

    for (size_t i = 0; i < count; i++)
        show_site(arena, job, finding, &finding->sites.items[i], &spots[i]);
    for (size_t i = 0; i < count; i++) {
        const struct mg_site *site = &finding->sites.items[i];

        if (site->frame)
            spots[i].route = mg_path_route_inwards(arena, &spots[i].path, spots[i].shown);
        else if (site->role != MG_SITE_FAILED || !finding->backtrace.count || finding->check)
            route_site(arena, spots, count, &spots[i]); /* or else the backtrace has the callers */
    }
    return spots;
}

struct mg_spot *mg_spots_of_groups(struct mg_arena *arena, const struct mg_report *report)
{
    size_t count = report->findings.groups.count;
    struct mg_spot *spots = MG_NEW(arena, struct mg_spot, count);

    for (size_t i = 0; i < count; i++)
        show_site(arena, &report->job, NULL, &report->findings.groups.items[i].site, &spots[i]);
    for (size_t i = 0; i < count; i++)
        route_site(arena, spots, count, &spots[i]);
    return spots;
}

static void show_call(struct mg_arena *arena, const struct mg_job *job, uint64_t location,
                      struct mg_spot *spot)
{
    mg_path_read(&job->locations, location, &spot->path);
    show(arena, spot, 0, mg_path_shown(&spot->path));
}

/* In a long list, only the calls that share a line with another get a route. */
static struct mg_spot *route_calls(struct mg_arena *arena, struct mg_spot *spots, size_t count)
{
    for (struct mg_spot *spot = spots; spot < spots + count; spot++) {
        const struct mg_path *rival = find_rival(spots, count, spot, spot->shown + 1);
        if (rival)
            spot->route = mg_path_route(arena, &spot->path, spot->shown, rival);
    }
    return spots;
}

struct mg_spot *mg_spots_of_histories(struct mg_arena *arena, const struct mg_report *report)
{
    size_t count = 0;

    MG_EACH (history, report->findings.histories)
        count += history->calls.count;
    struct mg_spot *spots = MG_NEW(arena, struct mg_spot, count), *next = spots;
    MG_EACH (history, report->findings.histories)
        MG_EACH (call, history->calls)
            show_call(arena, &report->job, call->location, next++);
    return route_calls(arena, spots, count);
}

struct mg_spot *mg_spots_of_messages(struct mg_arena *arena, const struct mg_report *report)
{
    size_t count = report->findings.messages.count;
    struct mg_spot *spots = MG_NEW(arena, struct mg_spot, count);

    for (size_t i = 0; i < count; i++)
        show_call(arena, &report->job, report->findings.messages.items[i].location, &spots[i]);
    return route_calls(arena, spots, count);
}

const char *mg_spot_phrase(struct mg_arena *arena, const struct mg_spot *spot)
{
    if (!spot->place)
        return NULL;
    const char *place = mg_path_level_phrase(arena, &spot->path.frames[spot->shown]);
    return spot->route ? mg_arena_printf(arena, "%s %s", place, spot->route) : place;
}
