/* A round: a subfolder with one snapshot from each host. Monitor or offline. */
#include "archive/round.h"

#include "snapshot/file/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct mg_bytes mg_round_encode(const struct mg_job *job)
{
    struct mg_bytes contents = { 0 };
    FILE *out = open_memstream(&contents.data, &contents.count);
    bool written = out && mg_snapshot_write(out, job);
    if (out && fclose(out) == 0 && written)
        return contents;
    free(contents.data);
    return (struct mg_bytes){ 0 };
}

const char *mg_round_author(struct mg_arena *arena, const char *host_name, const char *mark)
{
    char *author = mg_arena_printf(arena, "%.72s@%s", host_name, mark);
    for (char *letter = author; *letter; letter++)
        if (*letter == '/' || (*letter == '.' && letter == author))
            *letter = '_';
    return author;
}

int mg_round_write(struct mg_store *store, const char *round, const char *author,
                   const struct mg_job *job, unsigned store_flags)
{
    struct mg_bytes contents = mg_round_encode(job);
    char path[2 * NAME_MAX];
    snprintf(path, sizeof path, "%s/%s" MG_SNAPSHOT_SUFFIX, round, author);
    int error = contents.data ? mg_store_write(store, path, contents, store_flags) : ENOMEM;
    free(contents.data);
    return error;
}

bool mg_round_merge_file(struct mg_job *job, struct mg_store *store, const char *path,
                         const struct mg_archive_source *source)
{
    struct mg_arena scratch = { 0 };
    struct mg_bytes contents;
    int error = mg_store_read(store, path, &contents);
    const char *refusal = error ? mg_arena_printf(&scratch, "cannot be read: %s", strerror(error))
                                : mg_snapshot_merge(job, contents.data, contents.count);
    free(contents.data);
    if (refusal && source && source->refused)
        source->refused(mg_store_path(&scratch, store, path), refusal, source->context);
    mg_arena_free(&scratch);
    return !refusal;
}

bool mg_round_is_snapshot(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && !strcmp(suffix, MG_SNAPSHOT_SUFFIX);
}

size_t mg_round_merge(struct mg_job *job, struct mg_store *store, const char *round,
                      const struct mg_archive_source *source)
{
    struct mg_arena scratch = { 0 };
    struct mg_names names;
    mg_store_list(store, round, &scratch, &names);
    size_t merged = 0, done = 0;
    MG_EACH (name, names.all) {
        const char *path = mg_arena_printf(&scratch, "%s%s%s", round, *round ? "/" : "", *name);
        merged += mg_round_is_snapshot(*name) && mg_round_merge_file(job, store, path, source);
        if (source && source->progress)
            source->progress(++done, names.all.count, source->context);
    }
    mg_arena_free(&scratch);
    return merged;
}

bool mg_round_has_answer(const struct mg_names *answers, const char *author)
{
    char name[NAME_MAX + sizeof MG_SNAPSHOT_SUFFIX];
    snprintf(name, sizeof name, "%s" MG_SNAPSHOT_SUFFIX, author);
    return mg_names_have(answers, name);
}

bool mg_round_is_complete(const struct mg_names *host_list, const struct mg_names *answers)
{
    MG_EACH (author, host_list->all)
        if (!mg_round_has_answer(answers, *author))
            return false;
    return answers->all.count > 0;
}

void mg_round_add_silent(struct mg_job *job, const struct mg_names *host_list,
                         const struct mg_names *answers)
{
    MG_EACH (author, host_list->all)
        if (!mg_round_has_answer(answers, *author))
            *MG_PUSH(&job->arena, job->hosts) = (struct mg_host){
                .name = mg_arena_printf(&job->arena, "%.*s", (int)strcspn(*author, "@"), *author),
                .silent = true,
            };
}
