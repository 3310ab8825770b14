/* Folds stacks so that the application's frames stand out. Monitor or offline. */
#include "report/frames.h"

#include "base/hash.h"
#include "calls/calls.h"
#include "snapshot/model/path.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* Stacks are stored innermost first and walked from the outside, so `end` counts down: the frames
   still to do are those below it. */
struct folding {
    struct mg_arena *arena;
    const struct mg_locations *table;
    uint64_t *ids;
    size_t end;
    struct mg_frames frames;
};

static enum mg_owner owner_at(const struct folding *folding, size_t index)
{
    const struct mg_location *location = mg_locations_find(folding->table, folding->ids[index]);
    return location ? location->owner : MG_OWNER_LIBRARY;
}

/* The function that was really called, rather than one inlined into it; or null. */
static const char *function_at(const struct folding *folding, size_t index)
{
    const struct mg_location *location = mg_locations_find(folding->table, folding->ids[index]);
    if (!location || location->sources.count == 0)
        return NULL;
    return location->sources.items[location->sources.count - 1].function;
}

static struct mg_shown_frame *last_frame(const struct folding *folding)
{
    size_t count = folding->frames.all.count;
    return count > 0 ? &folding->frames.all.items[count - 1] : NULL;
}

static void push(struct folding *folding, struct mg_shown_frame frame)
{
    struct mg_shown_frame *last = last_frame(folding);
    if (last && last->location && last->location == frame.location &&
        frame.location->sources.count <= 1) {
        last->repeats++;
        return;
    }
    frame.repeats = 1;
    *MG_PUSH(folding->arena, folding->frames.all) = frame;
}

static void push_unfolded(struct folding *folding)
{
    size_t index = --folding->end;
    struct mg_shown_frame frame = { .location =
                                        mg_locations_find(folding->table, folding->ids[index]),
                                    .owner = owner_at(folding, index) };
    if (!frame.location || frame.location->sources.count == 0) {
        push(folding, frame);
        return;
    }
    for (size_t i = frame.location->sources.count; i-- > 0; frame.inlined = true) {
        frame.source = frame.location->sources.items[i];
        push(folding, frame);
    }
}

static void push_fold(struct folding *folding, size_t start, enum mg_owner owner, const char *name)
{
    struct mg_shown_frame frame = { .source.function = name, .owner = owner };
    frame.folded.frames.items = folding->ids + start;
    frame.folded.frames.count = folding->end - start;
    push(folding, frame);
    folding->end = start;
}

static void fold_runtime(struct folding *folding)
{
    size_t start = folding->end;
    const char *name = NULL;
    for (; start > 0 && owner_at(folding, start - 1) == MG_OWNER_RUNTIME; start--)
        name = name ? name : function_at(folding, start - 1);
    push_fold(folding, start, MG_OWNER_RUNTIME, name);
}

/* The C name of an MPI function in any binding: "PMPI_Send", "MPI_SEND", "mpi_send_f08_". */
static const char *as_mpi_name(struct mg_arena *arena, const char *function)
{
    static const char prefix[] = "MPI_";
    if (function && (function[0] == 'P' || function[0] == 'p'))
        function++;
    if (!function || strncasecmp(function, prefix, strlen(prefix)) != 0)
        return NULL;

    char *name = mg_arena_printf(arena, "%s%s", prefix, function + strlen(prefix));
    char *first = name + strlen(prefix);
    for (char *letter = first; *letter; letter++)
        *letter = (char)(letter == first ? toupper((unsigned char)*letter)
                                         : tolower((unsigned char)*letter));
    char *end = strstr(first, "_f08");
    for (end = end ? end : strchr(first, '\0'); end > first && end[-1] == '_';)
        end--;
    *end = '\0';
    return name;
}

/* Takes back a runtime's fold that has just been pushed, so that the next fold includes it. */
static const struct mg_shown_frame *take_back_runtime(struct folding *folding)
{
    const struct mg_shown_frame *last = last_frame(folding);
    if (!last || last->owner != MG_OWNER_RUNTIME)
        return NULL;
    folding->frames.all.count--;
    folding->end += last->folded.frames.count;
    return last;
}

/* MPI calls libraries of all kinds, so only a callback into the application ends the fold. */
static void fold_mpi(struct folding *folding, uint16_t call)
{
    size_t start = folding->end;
    const char *name = NULL, *entry = function_at(folding, folding->end - 1);
    bool entered_mpi = false;
    for (; start > 0 && owner_at(folding, start - 1) != MG_OWNER_APPLICATION; start--) {
        entered_mpi |= owner_at(folding, start - 1) == MG_OWNER_MPI;
        name = name ? name : as_mpi_name(folding->arena, function_at(folding, start - 1));
    }
    if (call != 0 && start == 0)
        name = mg_call_name(call);

    /* Runtime frames just before belong to this fold: an interpreter's call, exit or a signal. */
    const struct mg_shown_frame *runtime = take_back_runtime(folding);
    if (name || entered_mpi)
        push_fold(folding, start, MG_OWNER_MPI, name);
    else if (runtime && runtime->source.function && !strstr(runtime->source.function, "restore_rt"))
        push_fold(folding, start, MG_OWNER_RUNTIME, runtime->source.function);
    else
        push_fold(folding, start, MG_OWNER_GUARD, runtime ? "signal handler" : entry);
}

static void drop_fortran_main(struct mg_frames *frames)
{
    if (frames->all.count < 2)
        return;
    const struct mg_source *outer = &frames->all.items[0].source;
    const struct mg_source *inner = &frames->all.items[1].source;
    if (!mg_source_is_fortran_main(outer) || !inner->file || strcmp(inner->file, outer->file) != 0)
        return;
    *frames = (struct mg_frames){ { frames->all.items + 1, frames->all.count - 1, 0 } };
    frames->all.items[0].inlined = false;
}

/* A stack that holds nothing else keeps its start-up code. */
static void drop_start_up(struct folding *folding)
{
    for (size_t end = folding->end; end > 0; end--) {
        enum mg_owner owner = owner_at(folding, end - 1);
        if (owner != MG_OWNER_RUNTIME && owner != MG_OWNER_GUARD) {
            folding->end = end;
            return;
        }
    }
}

struct mg_frames mg_frames_fold(struct mg_arena *arena, const struct mg_locations *table,
                                struct mg_stack stack, uint16_t call)
{
    struct folding folding = {
        .arena = arena, .table = table, .ids = stack.frames.items, .end = stack.frames.count
    };
    drop_start_up(&folding);
    while (folding.end > 0) {
        enum mg_owner owner = owner_at(&folding, folding.end - 1);
        if (owner == MG_OWNER_MPI || owner == MG_OWNER_GUARD)
            fold_mpi(&folding, call);
        else if (owner == MG_OWNER_RUNTIME)
            fold_runtime(&folding);
        else
            push_unfolded(&folding);
    }
    drop_fortran_main(&folding.frames);
    return folding.frames;
}

struct mg_frames mg_frames_of_finding(struct mg_arena *arena, const struct mg_job *job,
                                      const struct mg_finding *finding)
{
    struct mg_stack stack = { .frames = { finding->backtrace.items, finding->backtrace.count, 0 } };
    struct mg_frames frames = mg_frames_fold(arena, &job->locations, stack, 0);

    /* The rank unwound itself inside a wrapper or a handler of mpiguard's. */
    while (frames.all.count > 0 && frames.all.items[frames.all.count - 1].owner == MG_OWNER_GUARD)
        frames.all.count--;
    return frames;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return mg_hash_extend(text ? mg_hash_bytes(hash, text, strlen(text)) : hash, 0);
}

uint64_t mg_frame_key(const struct mg_shown_frame *frame)
{
    uint64_t key = mg_hash_extend(frame->owner, frame->repeats);
    if (frame->location && frame->source.line == 0)
        return mg_hash_extend(key, frame->location->id);
    key = hash_text(hash_text(key, frame->source.function), frame->source.file);
    return mg_hash_extend(key, frame->source.line);
}

static const char *bare_place(struct mg_arena *arena, const struct mg_shown_frame *frame)
{
    if (frame->folded.frames.count > 0) {
        return frame->owner == MG_OWNER_MPI     ? "(inside MPI)"
               : frame->owner == MG_OWNER_GUARD ? "(inside mpiguard)"
                                                : "(inside the runtime)";
    }
    return mg_path_place(arena, frame->location, &frame->source);
}

const char *mg_frame_place(struct mg_arena *arena, const struct mg_shown_frame *frame)
{
    const char *place = bare_place(arena, frame);
    if (frame->repeats > 1)
        return mg_arena_printf(arena, "%s (%" PRIu32 " calls deep)", place, frame->repeats);
    return frame->inlined ? mg_arena_printf(arena, "%s (inlined)", place) : place;
}
