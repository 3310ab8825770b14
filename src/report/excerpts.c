/* Reads the source lines around a report's sites, for the HTML page. Offline.

   A wrong line is worse than none. So a file is quoted only if it is no newer than the binary that
   ran, or, if that binary cannot be identified, no newer than the end of the job. */
#include "report/document.h"

#include "base/text.h"
#include "report/plain.h"
#include "report/spots.h"
#include "snapshot/reader/address_map.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINES_AROUND = 2,
    WIDEST_LINE = 200,
    TAB_WIDTH = 4,
    MOST_EXCERPTS = 64,
    LARGEST_FILE_BYTES = 32 << 20,
};

/* A snapshot may come from somebody else, and must not be able to pull any file into the page. */
static bool is_named_like_source(const char *path)
{
    const char *dot = strrchr(path, '.');
    return path[0] == '/' && dot &&
           mg_text_is_one_of(mg_text_of(dot + 1),
                             "c h cc hh cpp hpp cxx hxx c++ h++ ipp tpp tcc inl inc cu cuh hip "
                             "f for ftn fpp f77 f90 f95 f03 f08 f18 cuf py pyx jl rs");
}

/* Returns -1 for anything but a regular file, without blocking on a pipe. */
static int open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool has_build_id(struct mg_arena *arena, int binary, const char *build_id)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(binary, ELF_C_READ, NULL);
    const void *bits = NULL;
    ssize_t bytes = elf ? dwelf_elf_gnu_build_id(elf, &bits) : 0;
    bool same = bytes > 0 &&
                strcmp(build_id, mg_address_map_format_build_id(arena, bits, (size_t)bytes)) == 0;
    elf_end(elf);
    return same;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Why the file may differ from the one that was compiled; null if there is no such doubt. */
static const char *doubt_about(struct mg_arena *arena, const struct mg_report *report,
                               const struct mg_location *location, struct timespec edited)
{
    struct stat built;
    int binary = location->module ? open_regular(location->module, &built) : -1;
    if (binary >= 0) {
        bool rebuilt = location->build_id && !has_build_id(arena, binary, location->build_id);
        close(binary);
        if (rebuilt)
            return "the program has been rebuilt since the job";
        if (is_later(edited, built.st_mtim))
            return "the file has changed since the program was built";
        if (location->build_id)
            return NULL;
    }
    if (report->left_at.tv_sec == 0)
        return "there is no telling whether the file has changed since the job";
    return is_later(edited, report->left_at) ? "the file has changed since the job" : NULL;
}

static json_t *line_value(struct mg_arena *arena, const char *line)
{
    char *spaced = mg_arena_alloc(arena, strlen(line) + 1, TAB_WIDTH), *end = spaced;
    for (; *line && *line != '\n' && *line != '\r'; line++) {
        if (*line != '\t')
            *end++ = *line;
        else
            end = mempcpy(end, "    ", TAB_WIDTH - (size_t)(end - spaced) % TAB_WIDTH);
    }
    return json_string(mg_plain_shorten(arena, spaced, WIDEST_LINE));
}

static json_t *refusal(const char *reason)
{
    return json_pack("{s:s}", "refused", reason);
}

static json_t *quote(struct mg_arena *arena, FILE *file, uint64_t wanted)
{
    uint64_t first = wanted > LINES_AROUND ? wanted - LINES_AROUND : 1, number = 0;
    json_t *lines = json_array();
    char *line = NULL;
    size_t room = 0;
    while (number < wanted + LINES_AROUND && getline(&line, &room, file) >= 0) {
        if (++number >= first)
            json_array_append_new(lines, line_value(arena, line));
    }
    free(line);
    if (number >= wanted)
        return json_pack("{s:I, s:o}", "first_line", (json_int_t)first, "lines", lines);
    json_decref(lines);
    return refusal("the file has no such line");
}

static json_t *read_excerpt(struct mg_arena *arena, const struct mg_report *report,
                            const struct mg_location *location, const struct mg_source *source)
{
    struct stat status;
    int descriptor = is_named_like_source(source->file) ? open_regular(source->file, &status) : -1;
    if (descriptor < 0)
        return NULL;
    FILE *file = status.st_size <= LARGEST_FILE_BYTES ? fdopen(descriptor, "r") : NULL;
    if (!file) {
        close(descriptor);
        return NULL;
    }
    const char *doubt = doubt_about(arena, report, location, status.st_mtim);
    json_t *excerpt = doubt ? refusal(doubt) : quote(arena, file, source->line);
    fclose(file);
    return excerpt;
}

static void add_excerpt(json_t *excerpts, const struct mg_report *report,
                        const struct mg_path_level *frame)
{
    const struct mg_location *location = frame->location;
    const struct mg_source *source = frame->source;
    if (!source->file || source->line == 0 || json_object_size(excerpts) >= MOST_EXCERPTS)
        return;

    struct mg_arena arena = { 0 };
    const char *key =
        mg_arena_printf(&arena, "%s:%" PRIu32, mg_plain_text(&arena, source->file), source->line);
    json_t *excerpt =
        json_object_get(excerpts, key) ? NULL : read_excerpt(&arena, report, location, source);
    if (excerpt)
        json_object_set_new(excerpts, key, excerpt);
    mg_arena_free(&arena);
}

json_t *mg_excerpts_collect(const struct mg_report *report)
{
    json_t *excerpts = json_object();
    struct mg_arena arena = { 0 };
    MG_EACH (finding, report->findings.all) {
        const struct mg_spot *spots = mg_spots_of_finding(&arena, &report->job, finding);
        for (const struct mg_spot *spot = spots; spot < spots + finding->sites.count; spot++)
            if (spot->path.count)
                add_excerpt(excerpts, report, &spot->path.frames[spot->base]);
    }
    mg_arena_free(&arena);
    return excerpts;
}
