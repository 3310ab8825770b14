/* Puts a rank's record into files in its job's folder. Runs in the rank; async-signal-safe. */
#include "rank/record_file.h"

#include "base/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older headers lack */

/* Growing a file past `ulimit -f` would raise SIGXFSZ. */
static int allocate(int fd, size_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
        return EFBIG;
    int error;
    do
        error = posix_fallocate(fd, 0, (off_t)bytes);
    while (error == EINTR);
    return error;
}

static bool create_part(int folder_fd, struct mg_part part, const char *contents)
{
    int fd = openat(folder_fd, part.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    int error = allocate(fd, part.bytes);
    if (!error && contents &&
        pwrite(fd, contents + part.offset, part.bytes, 0) != (ssize_t)part.bytes)
        error = EIO;
    close(fd);
    errno = error;
    return !error;
}

/* `contents` is null for an empty record. */
static bool create_at(struct mg_record *record, struct mg_record_file *file, int folder_fd,
                      const void *contents)
{
    struct mg_proc_stat self = { 0 };
    mg_proc_stat(getpid(), 0, &self);
    mg_parts_name(file->name, getpid(), self.start_ticks);

    mg_parts_remove(folder_fd, file->name); /* from before an exec */
    bool created = true;
    for (int i = 0; created && i < MG_RECORD_PARTS; i++)
        created = create_part(folder_fd, mg_part_of(file->name, i), contents);
    if (created && mg_parts_map(folder_fd, file->name, O_RDWR, record, &file->inode))
        return true;
    int error = errno;
    mg_parts_remove(folder_fd, file->name);
    errno = error;
    return false;
}

struct mg_record *mg_record_file_create(struct mg_record_file *file, int folder_fd)
{
    size_t page_bytes = (size_t)getpagesize(), bytes = page_bytes + sizeof(struct mg_record);
    char *space = mg_parts_reserve(bytes);
    if (!space)
        return NULL;
    struct mg_record *record = (void *)(space + page_bytes);
    if (!create_at(record, file, folder_fd, NULL)) {
        munmap(space, bytes);
        return NULL;
    }

    /* So that no MPI call takes a page fault for it. Linux has this advice from 5.14 on. */
    if (syscall(SYS_madvise, record, sizeof *record, POPULATE_WRITE) != 0)
        for (size_t at = page_bytes; at < bytes; at += page_bytes)
            (void)*(volatile char *)(space + at);
    return record;
}

bool mg_record_file_is_linked(const struct mg_record_file *file, const char *segment)
{
    char path[MG_SEGMENT_PATH_BYTES + MG_SEGMENT_NAME_BYTES];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", segment, file->name);
    return lstat(path, &status) == 0 && status.st_ino == file->inode;
}

/* Adds what went into the old files after they were copied. If a word about MPI has changed in the
   new files too, its new value may have come from a stale one. */
static void catch_up(struct mg_record *record, const struct mg_record *old,
                     const struct mg_record *copy)
{
    typedef uint64_t __attribute__((may_alias)) word;
    bool is_doubtful = false;

    for (size_t at = offsetof(struct mg_record, mpi); at < sizeof *record; at += sizeof(word)) {
        size_t i = at / sizeof(word);
        word copied = ((const word *)copy)[i], latest = ((const word *)old)[i];
        if (latest != copied &&
            !__atomic_compare_exchange_n((word *)record + i, &copied, latest, false,
                                         __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            is_doubtful |= at < offsetof(struct mg_record, modules);
    }
    if (is_doubtful)
        __atomic_fetch_or(&record->mpi.gaps, MG_GAP_CALLS, __ATOMIC_RELAXED);
}

bool mg_record_file_renew(struct mg_record_file *file, int folder_fd, struct mg_record *record)
{
    struct mg_record *copy =
        mmap(NULL, sizeof *copy, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    struct mg_record *old = mg_parts_map_again(record);
    bool renewed = false;
    if (old) {
        memcpy(copy, old, sizeof *copy);
        copy->header.magic = 0;
        renewed = create_at(record, file, folder_fd, copy);
        if (renewed)
            catch_up(record, old, copy);
        munmap(old, sizeof *old);
    }
    munmap(copy, sizeof *copy);
    return renewed;
}
