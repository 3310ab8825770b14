/* A private folder on a file system that may be shared, slow or stalled. Monitor or offline.

   A call to a dead file server never returns. So each operation is a task that runs on a thread of
   its own, with copies of its arguments, and the caller waits for a limited time. */
#include "archive/store.h"

#include "archive/thread.h"
#include "base/folder.h"
#include "record/identity.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BYTES_PER_EXTRA_S = 4 << 20, MOST_FILE_BYTES = 1 << 30 };

struct mg_store_task {
    struct mg_store store;
    int (*work)(struct mg_store_task *task, int folder_fd, const char *name);
    char path[2 * (NAME_MAX + 1)];
    unsigned flags;
    time_t limit;
    struct mg_bytes bytes; /* in or out */
    int error;
    pthread_t thread;
    struct mg_store_task *next;
};

static struct mg_store_task *stalled_tasks; /* those that have timed out and not been joined */

struct mg_store mg_store_at(const char *directory, const char *name)
{
    struct mg_store store = { 0 };
    snprintf(store.directory, sizeof store.directory, "%s", directory);
    snprintf(store.name, sizeof store.name, "%s", name);
    return store;
}

struct mg_store mg_store_of(const char *folder)
{
    const char *slash = strrchr(folder, '/');
    struct mg_store store = mg_store_at(".", slash ? slash + 1 : folder);
    if (slash)
        snprintf(store.directory, sizeof store.directory, "%.*s", (int)(slash + 1 - folder),
                 folder);
    return store;
}

struct mg_store mg_store_offline(const char *path)
{
    struct mg_store store = mg_store_at(path, ".");
    store.offline = true;
    return store;
}

const char *mg_store_path(struct mg_arena *arena, const struct mg_store *store, const char *path)
{
    size_t length = strlen(store->directory);
    return mg_arena_printf(arena, "%.*s%s%s%s%s",
                           (int)(length - (length && store->directory[length - 1] == '/')),
                           store->directory, store->offline ? "" : "/",
                           store->offline ? "" : store->name, *path ? "/" : "", path);
}

static void make_directory(char *path, mode_t mode)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    mkdir(path, mode);
}

/* Opening a directory for reading makes an NFS client drop what it has cached of it, such as that
   a name did not exist a moment ago. */
static int open_directory(struct mg_store_task *task)
{
    char *path = task->store.directory;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && (task->flags & MG_STORE_MAKE_FOLDERS))
        make_directory(path, task->store.offline ? 0700 : 0777);
    return fd >= 0 ? fd : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_folder(const struct mg_store_task *task, int parent_fd, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (task->store.offline ? 0 : O_NOFOLLOW);
    int fd = openat(parent_fd, name, flags);
    if (fd < 0 && errno == ENOENT && (task->flags & MG_STORE_MAKE_FOLDERS) &&
        (mkdirat(parent_fd, name, 0700) == 0 || errno == EEXIST))
        fd = openat(parent_fd, name, flags);
    struct stat status;
    if (fd < 0 || task->store.offline ||
        (fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
         (!(status.st_mode & 077) || fchmod(fd, 0700) == 0)))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

static int descend(const struct mg_store_task *task, int parent_fd, const char *name)
{
    if (parent_fd < 0)
        return -1;
    int fd = open_folder(task, parent_fd, name), error = errno;
    close(parent_fd);
    errno = error;
    return fd;
}

static int attempt(struct mg_store_task *task)
{
    int fd = open_directory(task);
    const char *name = task->store.name;
    char path[sizeof task->path], *rest = path;
    memcpy(path, task->path, sizeof path);
    for (const char *part; (part = strsep(&rest, "/")) && *part; name = part)
        fd = descend(task, fd, name);
    if (fd < 0)
        return errno;
    int error = task->work(task, fd, name);
    close(fd);
    return error;
}

static void *run_task(void *argument)
{
    /* Another host may prune a folder between its making and its use. */
    struct mg_store_task *task = argument;
    for (int tries = task->flags & MG_STORE_MAKE_FOLDERS ? 4 : 1; tries > 0; tries--)
        if ((task->error = attempt(task)) != ENOENT && task->error != ESTALE)
            break;
    return NULL;
}

static void free_task(struct mg_store_task *task)
{
    free(task->bytes.data);
    free(task);
}

/* Returns false if the task has not finished in time. Without a thread, it is run directly. */
static bool run_with_timeout(struct mg_store_task *task)
{
    if (task->store.offline || !mg_thread_start(&task->thread, run_task, task)) {
        run_task(task);
        return true;
    }
    return mg_thread_join_within(task->thread, MG_FILE_SYSTEM_PATIENCE_S +
                                                   (time_t)(task->bytes.count / BYTES_PER_EXTRA_S));
}

static size_t length_without_end_slashes(const char *path)
{
    size_t length = strlen(path);
    while (length && path[length - 1] == '/')
        length--;
    return length;
}

static bool is_stalled(const char *directory)
{
    size_t length = length_without_end_slashes(directory);
    for (struct mg_store_task **link = &stalled_tasks, *task; (task = *link);) {
        if (pthread_tryjoin_np(task->thread, NULL) == 0) {
            *link = task->next;
            free_task(task);
        } else if (length_without_end_slashes(task->store.directory) == length &&
                   !memcmp(task->store.directory, directory, length)) {
            return true;
        } else {
            link = &task->next;
        }
    }
    return false;
}

/* `wanted` holds the work and its arguments. Its output goes to `result`, unless that is null. */
static int dispatch(struct mg_store *store, const char *path, const struct mg_store_task *wanted,
                    struct mg_bytes *result)
{
    if (!store->offline && is_stalled(store->directory))
        return ETIMEDOUT;

    struct mg_store_task *task = malloc(sizeof *task);
    char *copy = wanted->bytes.count ? malloc(wanted->bytes.count) : NULL;
    if (!task || (wanted->bytes.count && !copy)) {
        free(task);
        free(copy);
        return ENOMEM;
    }
    *task = *wanted;
    task->store = *store;
    task->bytes.data = copy ? memcpy(copy, wanted->bytes.data, wanted->bytes.count) : NULL;
    snprintf(task->path, sizeof task->path, "%s", path);
    if (!run_with_timeout(task)) {
        task->next = stalled_tasks;
        stalled_tasks = task;
        return ETIMEDOUT;
    }
    int error = task->error;
    if (result && !error) {
        *result = task->bytes;
        task->bytes.data = NULL;
    }
    free_task(task);
    return error;
}

static int read_contents(int fd, struct mg_bytes *bytes)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (status.st_size > MOST_FILE_BYTES)
        return EFBIG;
    if (!(bytes->data = malloc((size_t)status.st_size + 1)))
        return ENOMEM;
    ssize_t got = 1;
    while (bytes->count < (size_t)status.st_size &&
           (got = read(fd, bytes->data + bytes->count, (size_t)status.st_size - bytes->count)) > 0)
        bytes->count += (size_t)got;
    bytes->data[bytes->count] = '\0';
    return got < 0 ? errno : 0;
}

static int read_file(struct mg_store_task *task, int folder_fd, const char *name)
{
    int fd = openat(folder_fd, name,
                    O_RDONLY | O_NONBLOCK | O_CLOEXEC | (task->store.offline ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return errno;
    int error = read_contents(fd, &task->bytes);
    close(fd);
    return error;
}

int mg_store_read(struct mg_store *store, const char *path, struct mg_bytes *contents)
{
    *contents = (struct mg_bytes){ 0 };
    return dispatch(store, path, &(struct mg_store_task){ .work = read_file }, contents);
}

static int write_and_close(const struct mg_store_task *task, int fd)
{
    int error = 0;
    for (size_t done = 0; done < task->bytes.count && !error;) {
        ssize_t put = write(fd, task->bytes.data + done, task->bytes.count - done);
        error = put > 0 ? 0 : put < 0 ? errno : EIO;
        done += (size_t)put;
    }
    if (!error && (task->flags & MG_STORE_DURABLE) && fsync(fd) != 0 && errno != EINVAL)
        error = errno;
    return close(fd) != 0 && !error ? errno : error;
}

static int create_file(const struct mg_store_task *task, int folder_fd, const char *name)
{
    int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int error = write_and_close(task, fd);
    if (error)
        unlinkat(folder_fd, name, 0);
    return error;
}

static int write_file(struct mg_store_task *task, int folder_fd, const char *name)
{
    if (task->flags & MG_STORE_EXCLUSIVE)
        return create_file(task, folder_fd, name);
    char draft[32];
    snprintf(draft, sizeof draft, ".draft-%llx", (unsigned long long)mg_identity_token());
    int error = create_file(task, folder_fd, draft);
    if (!error && renameat(folder_fd, draft, folder_fd, name) != 0) {
        error = errno;
        unlinkat(folder_fd, draft, 0);
    }
    return error;
}

int mg_store_write(struct mg_store *store, const char *path, struct mg_bytes contents,
                   unsigned flags)
{
    return dispatch(
        store, path,
        &(struct mg_store_task){ .work = write_file, .flags = flags, .bytes = contents }, NULL);
}

static int append_to_file(struct mg_store_task *task, int folder_fd, const char *name)
{
    int fd = openat(folder_fd, name,
                    O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    return fd < 0 ? errno : write_and_close(task, fd);
}

int mg_store_append(struct mg_store *store, const char *path, struct mg_bytes contents)
{
    return dispatch(store, path,
                    &(struct mg_store_task){ .work = append_to_file, .bytes = contents }, NULL);
}

static int check_writable(struct mg_store_task *task, int directory_fd, const char *name)
{
    (void)task;
    return faccessat(directory_fd, name, W_OK | X_OK, 0) == 0 ? 0 : errno;
}

int mg_store_probe(const char *directory)
{
    struct mg_store store = mg_store_at(directory, ".");
    return dispatch(&store, "", &(struct mg_store_task){ .work = check_writable }, NULL);
}

/* The names come back one after another, each with its null. */
static int list_folder(struct mg_store_task *task, int parent_fd, const char *name)
{
    MG_FOLDER folder = mg_folder_of(open_folder(task, parent_fd, name));
    if (!folder)
        return errno;
    FILE *names = open_memstream(&task->bytes.data, &task->bytes.count);
    if (!names)
        return ENOMEM;
    MG_EACH_ENTRY (entry, folder)
        fwrite(entry->d_name, 1, strlen(entry->d_name) + 1, names);
    return fclose(names) == 0 ? 0 : ENOMEM;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool mg_names_have(const struct mg_names *names, const char *name)
{
    return names->all.count &&
           bsearch(&name, names->all.items, names->all.count, sizeof name, compare_names);
}

int mg_store_list(struct mg_store *store, const char *path, struct mg_arena *arena,
                  struct mg_names *names)
{
    *names = (struct mg_names){ 0 };
    struct mg_bytes listing = { 0 };
    int error = dispatch(store, path, &(struct mg_store_task){ .work = list_folder }, &listing);
    for (size_t at = 0; at < listing.count; at += strlen(listing.data + at) + 1)
        *MG_PUSH(arena, names->all) = mg_arena_printf(arena, "%s", listing.data + at);
    free(listing.data);
    if (names->all.count)
        qsort(names->all.items, names->all.count, sizeof *names->all.items, compare_names);
    return error;
}

static int make_folder(struct mg_store_task *task, int parent_fd, const char *name)
{
    int fd = open_folder(task, parent_fd, name);
    return fd < 0 || close(fd) != 0 ? errno : 0;
}

int mg_store_make(struct mg_store *store, const char *path)
{
    return dispatch(store, path,
                    &(struct mg_store_task){ .work = make_folder, .flags = MG_STORE_MAKE_FOLDERS },
                    NULL);
}

static int prune_folder(struct mg_store_task *task, int parent_fd, const char *name)
{
    struct stat status;
    if (!task->store.offline && fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid != geteuid())
        return EACCES;
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 ? 0 : errno;
}

int mg_store_prune(struct mg_store *store, const char *path)
{
    return dispatch(store, path, &(struct mg_store_task){ .work = prune_folder }, NULL);
}

static int remove_entry(struct mg_store_task *task, int parent_fd, const char *name)
{
    if (unlinkat(parent_fd, name, 0) == 0)
        return 0;
    MG_FOLDER folder = mg_folder_of(open_folder(task, parent_fd, name));
    if (!folder)
        return errno;
    int error = ENOTEMPTY; /* as when a late answer has just come in */
    for (int tries = 3; tries > 0 && error == ENOTEMPTY; tries--) {
        rewinddir(folder);
        for (const struct dirent *entry; (entry = readdir(folder));)
            unlinkat(dirfd(folder), entry->d_name, 0);
        error = prune_folder(task, parent_fd, name);
    }
    return error;
}

int mg_store_remove(struct mg_store *store, const char *path)
{
    return dispatch(store, path, &(struct mg_store_task){ .work = remove_entry }, NULL);
}

/* The new name depends only on the old file. So if several hosts try at once, only the first
   succeeds, and none of them moves the new folder that has taken the old name. */
static int rename_folder(struct mg_store_task *task, int folder_fd, const char *name)
{
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno;
    if (status.st_mtime >= task->limit)
        return 0;
    char aside[NAME_MAX + 32];
    snprintf(aside, sizeof aside, "%s.%lld", task->store.name, (long long)status.st_mtime);
    int parent_fd = open_directory(task);
    int error = renameat(parent_fd, task->store.name, parent_fd, aside) == 0 ? 0 : errno;
    if (parent_fd >= 0)
        close(parent_fd);
    return error;
}

int mg_store_set_aside(struct mg_store *store, const char *path, time_t limit)
{
    return dispatch(store, path, &(struct mg_store_task){ .work = rename_folder, .limit = limit },
                    NULL);
}
