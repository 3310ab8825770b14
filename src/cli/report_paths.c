/* Works out which job `mpiguard report` is asked about. Offline. */
#include "cli/report_paths.h"

#include "archive/jobs.h"
#include "archive/round.h"
#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define EXPECTED                                                                                   \
    "expected a report folder, " MG_FOLDER_PREFIX "<job>, or the directory that holds one; "       \
    "a job leaves one only if something went wrong"

struct candidate {
    const char *path;
    const char *job_id;
    struct timespec changed;
};

struct search {
    struct mg_arena *arena;
    MG_LIST(struct candidate) found;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *join(struct mg_arena *arena, const char *folder, const char *name)
{
    if (strcmp(folder, ".") == 0)
        return mg_arena_printf(arena, "%s", name);
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    return mg_arena_printf(arena, "%s%s%s", folder, has_slash ? "" : "/", name);
}

static const char *name_of(struct mg_arena *arena, const char *path)
{
    return basename(mg_arena_printf(arena, "%s", path));
}

static const char *parent_of(struct mg_arena *arena, const char *path)
{
    return dirname(mg_arena_printf(arena, "%s", path));
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool mg_report_paths_is_in(struct mg_arena *arena, const char *folder, const char *directory)
{
    return is_same_file(parent_of(arena, folder), directory);
}

/* Goes by the contents, since a copy may have been renamed. A report.json alone is not enough:
   other programs use that name too. */
static bool is_report_folder(struct mg_arena *arena, const char *path)
{
    const char *name = name_of(arena, path);
    if (access(join(arena, path, MG_FINDING_LOG_FILE), F_OK) == 0)
        return true;
    return starts_with(name, MG_FOLDER_PREFIX) && !starts_with(name, MG_FOLDER_PREFIX "status-") &&
           (access(join(arena, path, "report.json"), F_OK) == 0 ||
            access(join(arena, path, MG_ROUND_LAST), F_OK) == 0 ||
            access(join(arena, path, MG_ROUND_SUMMARY), F_OK) == 0);
}

/* The id is in the first lines of report.json. The whole file may be too large to parse. */
static const char *job_id_of(struct mg_arena *arena, const char *folder)
{
    static const char key[] = "\"id\": \"";
    char head[512] = "";
    mg_proc_read(head, sizeof head, "%s/report.json", folder);
    const char *id = strstr(head, key), *name = name_of(arena, folder);
    if (!id)
        return starts_with(name, MG_FOLDER_PREFIX) ? name + strlen(MG_FOLDER_PREFIX) : name;
    id += strlen(key);
    return mg_arena_printf(arena, "%.*s", (int)strcspn(id, "\""), id);
}

static void add_candidate(struct search *search, const char *path, const char *job_id)
{
    struct stat status = { 0 };
    if (stat(join(search->arena, path, "report.json"), &status) != 0)
        stat(path, &status);
    *MG_PUSH(search->arena, search->found) = (struct candidate){ path, job_id, status.st_mtim };
}

/* Looks `levels` deep. Returns 0 or an errno value. */
static int scan(struct search *search, const char *folder, int levels)
{
    MG_FOLDER listing = opendir(folder);
    if (!listing)
        return errno;
    MG_EACH_ENTRY (entry, listing) {
        if (entry->d_type == DT_REG)
            continue;
        const char *path = join(search->arena, folder, entry->d_name);
        if (is_report_folder(search->arena, path))
            add_candidate(search, path, job_id_of(search->arena, path));
        else if (levels > 1)
            scan(search, path, levels - 1);
    }
    return 0;
}

static int newest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->changed.tv_sec != b->changed.tv_sec)
        return a->changed.tv_sec < b->changed.tv_sec ? 1 : -1;
    if (a->changed.tv_nsec != b->changed.tv_nsec)
        return a->changed.tv_nsec < b->changed.tv_nsec ? 1 : -1;
    return strcmp(a->path, b->path);
}

static void take_newest_job(struct search *search, struct mg_report_paths *paths)
{
    qsort(search->found.items, search->found.count, sizeof *search->found.items, newest_first);
    const struct candidate *newest = search->found.items;
    size_t others = 0;
    MG_EACH (candidate, search->found) {
        if (strcmp(candidate->job_id, newest->job_id) == 0)
            *MG_PUSH(search->arena, paths->all) = candidate->path;
        else
            others++;
    }
    if (others > 0)
        mg_message("showing %s, the newest of %zu reports", newest->path, search->found.count);
}

/* Records in shared memory do not last, so the job is saved to its report folder. Returns where it
   can be read now. */
static const char *recover(const struct mg_job_entry *entry)
{
    struct mg_report report = { 0 };
    struct mg_archive_source source = { .paths = &entry->path, .path_count = 1 };

    /* With no finding the ranks may be alive and well, and a healthy job gets no folder. */
    bool worth_keeping = mg_archive_load(&report, &source) && report.findings.all.count > 0;
    int error = worth_keeping ? mg_archive_save(&report, entry->folder) : 0;
    mg_report_free(&report);
    if (!worth_keeping)
        return entry->path;
    if (error != 0) {
        mg_message("recovered job %s from its records, but cannot save it in %s: %s", entry->id,
                   entry->folder, strerror(error));
        return entry->path;
    }
    mg_message("recovered job %s from its records into %s", entry->id, entry->folder);
    return entry->folder;
}

/* The folder of a job that was killed outright need not exist yet. */
static bool is_folder_of(struct mg_arena *arena, const char *path, const struct mg_job_entry *entry)
{
    return is_same_file(path, entry->folder) ||
           (strcmp(name_of(arena, path), name_of(arena, entry->folder)) == 0 &&
            mg_report_paths_is_in(arena, entry->folder, parent_of(arena, path)));
}

static bool add_abandoned(struct mg_arena *arena, struct mg_report_paths *paths,
                          const struct mg_job_entries *jobs, const char *operand)
{
    MG_EACH (entry, jobs->all) {
        if (entry->abandoned &&
            (strcmp(operand, entry->id) == 0 || is_folder_of(arena, operand, entry))) {
            *MG_PUSH(arena, paths->all) = recover(entry);
            return true;
        }
    }
    return false;
}

static void explain_nothing_in(const char *folder, const struct mg_job_entries *jobs)
{
    mg_message("no report in %s: " EXPECTED, strcmp(folder, ".") ? folder : "this directory");
    MG_EACH (entry, jobs->all) {
        if (entry->abandoned)
            mg_message("job %s has left records on this host: see 'mpiguard report %s'", entry->id,
                       entry->id);
        else
            mg_message("job %s is still running: see 'mpiguard status %s'", entry->id, entry->id);
    }
}

/* Adds the user's reports that went to a local directory because their own could not be written.
   `wanted` is that directory, or a job's id. */
static void scan_fallbacks(struct search *search, const char *wanted)
{
    const char *const directories[] = { MG_FALLBACK_DIRECTORIES };
    for (size_t i = 0; i < MG_LENGTH(directories) && search->found.count == 0; i++) {
        struct search there = { .arena = search->arena };
        if (directories[i] && directories[i][0] == '/')
            scan(&there, directories[i], 1);
        MG_EACH (candidate, there.found) {
            struct stat status;
            char meant[PATH_MAX];
            if (stat(candidate->path, &status) == 0 && status.st_uid == geteuid() &&
                mg_proc_read(meant, sizeof meant, "%s/" MG_FALLBACK_MARK, candidate->path) &&
                (strcmp(candidate->job_id, wanted) == 0 || strcmp(meant, wanted) == 0 ||
                 is_same_file(meant, wanted)))
                *MG_PUSH(search->arena, search->found) = *candidate;
        }
    }
}

/* A folder that was not named may be a home directory, which is not searched deeply. */
static bool add_from_parent(struct mg_arena *arena, struct mg_report_paths *paths,
                            const struct mg_job_entries *jobs, const char *parent, bool was_named)
{
    struct search search = { .arena = arena };
    MG_EACH (entry, jobs->all) {
        if (entry->abandoned && mg_report_paths_is_in(arena, entry->folder, parent) &&
            recover(entry) == entry->path)
            add_candidate(&search, entry->path, entry->id);
    }
    int error = scan(&search, parent, 1);
    if (search.found.count == 0 && was_named)
        scan(&search, parent, 2);
    if (search.found.count == 0)
        scan_fallbacks(&search, parent);
    if (search.found.count > 0) {
        take_newest_job(&search, paths);
        return true;
    }

    /* With no report folder here, take the youngest job that was killed with its monitor. */
    MG_EACH (entry, jobs->all) {
        if (entry->abandoned && !was_named) {
            *MG_PUSH(arena, paths->all) = recover(entry);
            return true;
        }
    }
    if (error != 0)
        mg_message("cannot read %s: %s; " EXPECTED, parent, strerror(error));
    else
        explain_nothing_in(parent, jobs);
    return false;
}

static bool holds_snapshots(const char *folder)
{
    MG_FOLDER listing = opendir(folder);
    MG_EACH_ENTRY (entry, listing)
        if (mg_round_is_snapshot(entry->d_name))
            return true;
    return false;
}

static bool is_leftover(const struct mg_job_entries *jobs, const char *path)
{
    MG_EACH (entry, jobs->all) {
        if (entry->path && is_same_file(entry->path, path))
            return true;
    }
    return false;
}

bool mg_report_paths_add(struct mg_arena *arena, struct mg_report_paths *paths, const char *operand,
                         const char *directory)
{
    struct mg_job_entries jobs = { 0 };
    mg_jobs_list(arena, NULL, &jobs);
    const char *path = operand ? operand : directory;
    if (add_abandoned(arena, paths, &jobs, path))
        return true;

    struct stat status;
    if (operand && stat(path, &status) != 0) {
        const char *by_id =
            join(arena, directory, mg_arena_printf(arena, MG_FOLDER_PREFIX "%s", path));
        path = access(by_id, F_OK) == 0 ? by_id : path;
    }
    bool is_file = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
    if (is_file && starts_with(name_of(arena, path), "report."))
        path = parent_of(arena, path);
    else if (!is_file && !is_report_folder(arena, path) && !holds_snapshots(path) &&
             !is_leftover(&jobs, path))
        return add_from_parent(arena, paths, &jobs, path, operand != NULL);
    *MG_PUSH(arena, paths->all) = path;
    return true;
}
