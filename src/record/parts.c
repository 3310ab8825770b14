/* The files that hold a record. Any context; async-signal-safe. */
#include "record/parts.h"

#include "base/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

_Static_assert(sizeof(struct mg_record) > MG_PART_MOST_BYTES &&
                   sizeof(struct mg_record) <= (size_t)MG_RECORD_PARTS * MG_PART_MOST_BYTES,
               "the record needs another number of files");

void mg_parts_name(char name[MG_SEGMENT_NAME_BYTES], int32_t pid, uint64_t start_ticks)
{
    snprintf(name, MG_SEGMENT_NAME_BYTES, MG_SEGMENT_RECORD "%llu-%d-%llu",
             (unsigned long long)mg_proc_pid_namespace(), pid, (unsigned long long)start_ticks);
}

struct mg_part mg_part_of(const char *name, int index)
{
    struct mg_part part = { .offset = (size_t)index * MG_PART_MOST_BYTES };

    part.bytes = index ? sizeof(struct mg_record) - part.offset : MG_PART_MOST_BYTES;
    snprintf(part.name, sizeof part.name, "%s%s", index ? MG_SEGMENT_TAIL : MG_SEGMENT_RECORD,
             name + strlen(MG_SEGMENT_RECORD));
    return part;
}

static int open_part(int folder_fd, struct mg_part part, int access, ino_t *inode)
{
    int fd = openat(folder_fd, part.name, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return -1;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size == part.bytes) {
        if (!part.offset)
            *inode = status.st_ino;
        return fd;
    }
    close(fd);
    errno = EINVAL;
    return -1;
}

bool mg_parts_map(int folder_fd, const char *name, int access, struct mg_record *record,
                  ino_t *inode)
{
    int fds[MG_RECORD_PARTS], opened = 0;

    while (opened < MG_RECORD_PARTS &&
           (fds[opened] = open_part(folder_fd, mg_part_of(name, opened), access, inode)) >= 0)
        opened++;
    bool mapped = opened == MG_RECORD_PARTS;

    for (int i = 0; i < opened; i++) {
        struct mg_part part = mg_part_of(name, i);

        mapped = mapped && mmap((char *)record + part.offset, part.bytes,
                                PROT_READ | (access == O_RDWR ? PROT_WRITE : 0),
                                MAP_SHARED | MAP_FIXED, fds[i], 0) != MAP_FAILED;
        close(fds[i]);
    }
    return mapped;
}

void *mg_parts_reserve(size_t bytes)
{
    void *space = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return space == MAP_FAILED ? NULL : space;
}

/* MPI libraries replace libc's mremap, and some of them drop its last argument. */
struct mg_record *mg_parts_map_again(struct mg_record *record)
{
    char *again = mg_parts_reserve(sizeof *record);

    for (int i = 0; again && i < MG_RECORD_PARTS; i++) {
        struct mg_part part = mg_part_of(MG_SEGMENT_RECORD, i);

        if (syscall(SYS_mremap, (char *)record + part.offset, (size_t)0, part.bytes,
                    (long)(MREMAP_MAYMOVE | MREMAP_FIXED), again + part.offset) == -1) {
            munmap(again, sizeof *record);
            return NULL;
        }
    }
    return (void *)again;
}

/* The first file comes last, so that a monitor which finds it finds the whole record. */
bool mg_parts_move(int old_folder_fd, int new_folder_fd, const char *name)
{
    for (int i = MG_RECORD_PARTS; i-- > 0;) {
        struct mg_part part = mg_part_of(name, i);

        if (renameat(old_folder_fd, part.name, new_folder_fd, part.name) != 0)
            return false;
    }
    return true;
}

bool mg_parts_remove(int folder_fd, const char *name)
{
    bool was_there = false;

    for (int i = MG_RECORD_PARTS; i-- > 0;)
        was_there = unlinkat(folder_fd, mg_part_of(name, i).name, 0) == 0;
    return was_there;
}
