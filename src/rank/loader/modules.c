/* Writes the table of loaded modules. Runs in the rank, on an application thread. */
#include "rank/loader/modules.h"

#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Positions are kept here, because the rank takes no index from its record. */
struct rewrite {
    struct mg_modules *table;
    uint32_t count;
    size_t path_bytes;
};

/* Returns the first loadable segment, or null if there is none. */
static const ElfW(Phdr) * read_segments(const struct dl_phdr_info *info, struct mg_module *module)
{
    const ElfW(Phdr) *first = NULL;

    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t address = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_NOTE)
            mg_modules_take_build_id(module, (const void *)address, segment->p_filesz,
                                     segment->p_align);
        if (segment->p_type != PT_LOAD)
            continue;
        if (!first) {
            first = segment;
            module->start = address;
        }
        module->end = address + segment->p_memsz;
    }
    return first;
}

/* The loader has no name for the program, and a relative one goes stale with chdir. The kernel
   knows better, and answers without a descriptor. */
static ssize_t ask_kernel_for_path(uint64_t start, uint64_t file_bytes, char *path, size_t room)
{
    size_t page_bytes = (size_t)getpagesize();
    char link[64];

    snprintf(link, sizeof link, "/proc/self/map_files/%zx-%zx", (size_t)start & ~(page_bytes - 1),
             (size_t)(start + file_bytes + page_bytes - 1) & ~(page_bytes - 1));
    return readlink(link, path, room);
}

/* Returns the bytes used, with the terminator, or 0 if the path does not fit. */
static size_t write_path(const char *loader_name, const struct mg_module *module,
                         uint64_t first_segment_bytes, char *path, size_t room)
{
    ssize_t length = -1;

    if (loader_name[0] != '/' || module->build_id_bytes == 0)
        length = ask_kernel_for_path(module->start, first_segment_bytes, path, room);
    if (length < 0 && loader_name[0] == '\0')
        length = readlink("/proc/self/exe", path, room);
    if (length < 0 && (size_t)(length = (ssize_t)strlen(loader_name)) < room)
        memcpy(path, loader_name, (size_t)length);
    if ((size_t)length >= room)
        return 0;
    path[length] = '\0';
    return (size_t)length + 1;
}

static int add_module(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct rewrite *rewrite = context;
    struct mg_module module = { .bias = info->dlpi_addr, .path_at = (uint32_t)rewrite->path_bytes };
    const ElfW(Phdr) *first = read_segments(info, &module);
    char *path = rewrite->table->paths + rewrite->path_bytes;
    struct stat file;

    (void)info_bytes;
    if (!first)
        return 0;
    size_t path_bytes = write_path(info->dlpi_name ? info->dlpi_name : "", &module, first->p_filesz,
                                   path, MG_MODULES_PATH_BYTES - rewrite->path_bytes);
    if (path_bytes == 0)
        return 1;

    /* The name of a replaced file ends in " (deleted)", so its successor is never stamped. */
    if (module.build_id_bytes == 0 && stat(path, &file) == 0)
        module.file_stamp = mg_modules_file_stamp(&file);
    rewrite->path_bytes += path_bytes;
    rewrite->table->entries[rewrite->count++] = module;
    return rewrite->count == MG_MODULES_MOST;
}

/* The loader holds its recursive lock around this callback, which is all the locking needed. */
static int rewrite_if_stale(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    static const struct mg_modules *written;
    static unsigned long long written_changes;
    static uint32_t version;
    struct rewrite rewrite = { .table = context };
    unsigned long long changes = info->dlpi_adds + info->dlpi_subs;

    (void)info_bytes;
    if (written == rewrite.table && written_changes == changes)
        return 1;
    written = rewrite.table;
    written_changes = changes;

    __atomic_store_n(&rewrite.table->version, ++version, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    dl_iterate_phdr(add_module, &rewrite);
    rewrite.table->count = rewrite.count;
    __atomic_store_n(&rewrite.table->version, ++version, __ATOMIC_RELEASE);
    return 1;
}

void mg_modules_update(struct mg_modules *modules)
{
    int saved_errno = errno;

    dl_iterate_phdr(rewrite_if_stale, modules);
    errno = saved_errno;
}
