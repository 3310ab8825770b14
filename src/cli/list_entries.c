/* Finds stored reports for `mpiguard list`, and reads the head of each. Offline.

   Root may run this on any user's files. So it follows no link below the path that it is given,
   reads only regular files, and reads a bounded amount of each. */
#include "cli/list_entries.h"

#include "archive/archive.h"
#include "base/folder.h"
#include "report/plain.h"

#include <errno.h>
#include <jansson.h>
#include <sys/stat.h>

enum { MOST_DEPTH = 6, MOST_BYTES = 16 << 20, MOST_TEXTS = 64 };

/* The job and the findings come first in a report, and the rest is far larger. */
static const char end_of_findings[] = "\n  ],";

struct source {
    int fd;
    bool wants_all, is_cut;
    size_t bytes, matched;
};

/* Gives jansson the file up to the end of the findings, and closes the object there. */
static size_t read_head(void *buffer, size_t room, void *context)
{
    struct source *source = context;
    char *text = buffer;
    ssize_t count = source->is_cut || source->bytes > MOST_BYTES ? 0 : read(source->fd, text, room);

    for (ssize_t i = 0; i < count && !source->wants_all; i++) {
        source->matched =
            text[i] == end_of_findings[source->matched] ? source->matched + 1 : text[i] == '\n';
        if (source->matched == strlen(end_of_findings)) {
            text[i] = '}';
            source->is_cut = true;
            return (size_t)i + 1;
        }
    }
    source->bytes += count > 0 ? (size_t)count : 0;
    return (size_t)count;
}

static bool ends_an_object(int fd, off_t bytes)
{
    char tail[4];

    return pread(fd, tail, sizeof tail, bytes - (off_t)sizeof tail) == sizeof tail &&
           memmem(tail, sizeof tail, "\n}", 2);
}

static json_t *load(int fd, off_t bytes)
{
    struct source source = { .fd = fd };
    json_t *root = json_load_callback(read_head, &source, 0, NULL);

    /* Another program may have reordered the file, and a truncated one must be noticed. */
    if (source.is_cut && !(json_object_get(root, "job") && json_object_get(root, "findings") &&
                           ends_an_object(fd, bytes))) {
        json_decref(root);
        lseek(fd, 0, SEEK_SET);
        return json_load_callback(read_head, &(struct source){ fd, .wants_all = true }, 0, NULL);
    }
    return root;
}

static const char *text_of(struct mg_arena *arena, const json_t *value)
{
    const char *text = json_string_value(value);

    return text ? mg_plain_text(arena, mg_arena_text(arena, text)) : NULL;
}

static void add_once(struct mg_arena *arena, struct mg_list_texts *texts, const json_t *value)
{
    const char *text = text_of(arena, value);

    MG_EACH (earlier, texts->all)
        if (text && strcmp(*earlier, text) == 0)
            return;
    if (text && texts->all.count < MOST_TEXTS)
        *MG_PUSH(arena, texts->all) = text;
}

static void read_cause(struct mg_arena *arena, const json_t *cause, struct mg_list_entry *entry)
{
    const json_t *hosts = json_object_get(cause, "culprit_hosts"), *value;
    size_t i;

    entry->summary = text_of(arena, json_object_get(cause, "summary"));
    entry->resolved = json_is_true(json_object_get(cause, "resolved"));
    json_array_foreach(hosts, i, value) add_once(arena, &entry->hosts, value);

    /* A report without that field has the host at a single culprit's site. */
    json_array_foreach(
        hosts ? NULL : json_object_get(cause, "sites"), i,
        value) if (json_equal(json_object_get(value, "ranks"), json_object_get(cause, "culprits")))
        add_once(arena, &entry->hosts, json_object_get(value, "host"));
}

static const char *read_entry(struct mg_arena *arena, const json_t *root,
                              struct mg_list_entry *entry)
{
    const json_t *job = json_object_get(root, "job"), *findings = json_object_get(root, "findings"),
                 *finding;
    const char *time = json_string_value(json_object_get(job, "time"));
    struct tm parts = { 0 };
    size_t i;

    if (!json_is_string(json_object_get(job, "id")) || !json_is_array(findings))
        return "report.json is damaged";
    if (time && strptime(time, "%Y-%m-%dT%H:%M:%SZ", &parts))
        entry->time = timegm(&parts);
    entry->job_id = text_of(arena, json_object_get(job, "id"));
    entry->user = text_of(arena, json_object_get(job, "user"));
    entry->program = text_of(arena, json_object_get(job, "program"));
    entry->ranks = json_integer_value(json_object_get(job, "ranks"));
    json_array_foreach(findings, i, finding)
        add_once(arena, &entry->kinds, json_object_get(finding, "kind"));
    read_cause(arena, json_array_get(findings, 0), entry);
    return NULL;
}

static bool is_named_as_report(const char *path)
{
    const char *slash = strrchr(path, '/');

    return strncmp(slash ? slash + 1 : path, MG_FOLDER_PREFIX, strlen(MG_FOLDER_PREFIX)) == 0;
}

static void add_damaged(struct mg_arena *arena, const char *path, const char *damage,
                        struct mg_list_entries *entries)
{
    struct stat status = { 0 };

    lstat(path, &status);
    *MG_PUSH(arena, entries->all) =
        (struct mg_list_entry){ mg_plain_text(arena, path), damage, .time = status.st_mtime };
}

/* Returns whether the folder is a report. A copy may have been renamed, so the contents count too.
 */
static bool add_report(struct mg_arena *arena, int folder_fd, const char *path,
                       struct mg_list_entries *entries)
{
    bool has_log = faccessat(folder_fd, MG_FINDING_LOG_FILE, F_OK, 0) == 0;

    if (!has_log && !is_named_as_report(path))
        return false;
    int fd = openat(folder_fd, "report.json", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        int error = errno;

        /* A healthy job on several hosts has a folder too, while it runs. */
        if (error == ENOENT && !has_log)
            return false;
        add_damaged(arena, path,
                    mg_arena_printf(arena, "cannot read report.json: %s", strerror(error)),
                    entries);
        return true;
    }
    struct stat status = { 0 };
    json_t *root =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? load(fd, status.st_size) : NULL;
    struct mg_list_entry *entry = MG_PUSH(arena, entries->all);
    *entry = (struct mg_list_entry){ mg_plain_text(arena, path), .time = status.st_mtime };
    entry->damage = read_entry(arena, root, entry);
    json_decref(root);
    close(fd);
    return true;
}

static int search(struct mg_arena *arena, int parent_fd, const char *name, const char *path,
                  int depth, struct mg_list_entries *entries)
{
    MG_FOLDER folder = mg_folder_of(
        openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (depth ? O_NOFOLLOW : 0)));

    if (!folder)
        return errno;
    if (add_report(arena, dirfd(folder), path, entries) || depth == MOST_DEPTH)
        return 0;
    MG_EACH_ENTRY (entry, folder) {
        if (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN)
            continue;
        const char *below = mg_arena_printf(arena, "%s/%s", path, entry->d_name);
        int error = search(arena, dirfd(folder), entry->d_name, below, depth + 1, entries);

        if (error == EACCES && is_named_as_report(below))
            add_damaged(arena, below, "cannot be read: Permission denied", entries);
    }
    return 0;
}

int mg_list_find(struct mg_arena *arena, const char *path, struct mg_list_entries *entries)
{
    char *trimmed = mg_arena_text(arena, path);

    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/'; length--)
        trimmed[length - 1] = '\0';
    return search(arena, AT_FDCWD, path, trimmed, 0, entries);
}
